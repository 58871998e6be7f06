package node

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/cacheon-go/cacheon/problem"
	"github.com/zeebo/xxh3"
)

// A ledger knows which bytes the engine computed for each prefix, a page at a time. It goes by
// content and not by slot, so a cache may share, move or restore pages as long as the bytes are right.
type ledger struct {
	page int
	// computed holds a hash of a prefix and of its last page's bytes, with the number of flushes before that page was written.
	computed map[uint64]int32
	flushes  int32
}

// A holding is what the ledger knows of one request.
type holding struct {
	// prefixes[i] is a hash of the request's namespace and of its tokens through position i.
	prefixes []uint64
	// slots are those of its positions so far. From own on they are the request's, and before that the cache's.
	slots []int
	own   int
	// open[i] is a hash of the bytes of its last page through token i, while that page is not full.
	open []uint64
}

func newHolding(t turn) *holding {
	h := &holding{prefixes: make([]uint64, 0, len(t.Prompt)+len(t.Reply))}
	hash := xxh3.HashString(t.Salt + "\x00" + t.ExtraKey)
	for _, token := range slices.Concat(t.Prompt, t.Reply) {
		hash = chain(hash, uint64(token))
		h.prefixes = append(h.prefixes, hash)
	}
	return h
}

func chain(hash, next uint64) uint64 {
	var b [16]byte
	binary.LittleEndian.PutUint64(b[:], hash)
	binary.LittleEndian.PutUint64(b[8:], next)
	return xxh3.Hash(b[:])
}

// A breach is a rule that the cache broke.
type breach = *problem.Problem

func breachOf(code, fix, format string, args ...any) breach {
	p := problem.Errorf(code, format, args...).WithFix("%s", fix)
	return &p
}

func (l *ledger) partialPage(what string, tokens int) breach {
	return breachOf("cache_partial_page", "Round every length down to a multiple of self.page_size.",
		"the cache %s %s, which is not whole pages of %d", what, count(tokens, "token"), l.page)
}

// matched checks the lengths in an answer of match_prefix.
func (l *ledger) matched(key, device, host int) breach {
	switch {
	case device+host > key:
		return breachOf("cache_match_too_long", "Count device_indices and host_hit_length together.",
			"match_prefix claimed %s of a key that has %d", count(device+host, "cached token"), key)
	case device%l.page != 0:
		return l.partialPage("matched", device)
	}
	return nil
}

// admit starts a request on the prefix that the cache served, of which read holds each token's digest.
func (l *ledger) admit(h *holding, read []int) breach {
	h.slots, h.own, h.open = make([]int, len(read)), len(read), nil
	if len(read)%l.page != 0 {
		return l.partialPage("served", len(read))
	}
	return l.read(h, read)
}

// wrote records the slots and digests of the tokens that a forward pass added to a request.
func (l *ledger) wrote(h *holding, slots, digests []int) {
	for i, digest := range digests {
		var content uint64
		if len(h.open) > 0 {
			content = h.open[len(h.open)-1]
		}
		content = chain(content, uint64(digest))
		if h.slots, h.open = append(h.slots, slots[i]), append(h.open, content); len(h.slots)%l.page == 0 {
			l.computed[chain(h.prefixes[len(h.slots)-1], content)], h.open = l.flushes, h.open[:0]
		}
	}
}

// read checks that a request's first tokens hold bytes that were computed for them since the last flush.
func (l *ledger) read(h *holding, digests []int) breach {
	for start := 0; start < len(digests); start += l.page {
		end := min(start+l.page, len(digests))
		var content uint64
		for _, digest := range digests[start:end] {
			content = chain(content, uint64(digest))
		}
		flushes, known := l.computed[chain(h.prefixes[end-1], content)]
		if known && flushes == l.flushes {
			continue
		}
		// A part of a page can be checked only if it is of the request's last.
		if n := end - start; n < l.page && (start+len(h.open) != len(h.slots) || h.open[n-1] == content) {
			continue
		}
		where := fmt.Sprintf("page %d (tokens %d to %d of %d)", start/l.page, start, end-1, len(digests))
		switch {
		case start >= h.own:
			b := breachOf("cache_wrong_bytes", "Free or write no slot of a running request.", "the request's own %s changed after it was computed", where)
			b.Extra = true // the validator hashes such a page only when it is handed over
			return b
		case known:
			return breachOf("cache_kept_across_flush", "Call super().reset(), and clear any tier or index of your own there.",
				"the cache served %s from before the last flush", where)
		}
		return breachOf("cache_wrong_bytes", "A match must compare every token, extra_key and cache_salt, and a page must stay locked while a request reads it.",
			"the served %s holds bytes that the engine did not compute for this prefix", where)
	}
	return nil
}

func moved(position, from, to int) breach {
	return breachOf("cache_slots_moved", "Only the prefix that the cache protects may be pointed at other slots.",
		"the request's own token %d moved from slot %d to slot %d", position, from, to)
}

// handedOver checks a request's slots and bytes as the cache is about to get them.
func (l *ledger) handedOver(h *holding, slots, digests []int) breach {
	for i := h.own; i < len(slots); i++ {
		if slots[i] != h.slots[i] {
			return moved(i, h.slots[i], slots[i])
		}
	}
	return l.read(h, digests)
}

// left checks what the cache left on a request that goes on: the slots that the next
// pass reads, the prefix that the scheduler sees, and how much of them the cache protects.
func (l *ledger) left(h *holding, slots, prefix []int, protected int) breach {
	switch {
	case protected < 0 || protected > len(slots):
		return breachOf("cache_match_too_long", "", "the cache protects %s of a request that has %d", count(protected, "token"), len(slots))
	case protected%l.page != 0:
		return l.partialPage("protects", protected)
	case !slices.Equal(slots, prefix):
		return breachOf("cache_slots_moved", "Write the same slots to req_to_token and to req.prefix_indices.",
			"cache_unfinished_req left %s in req.prefix_indices that are not the request's %d in req_to_token", count(len(prefix), "slot"), len(slots))
	}
	for i := max(protected, h.own); i < len(slots); i++ {
		if slots[i] != h.slots[i] {
			return moved(i, h.slots[i], slots[i])
		}
	}
	h.own = max(h.own, protected)
	return nil
}
