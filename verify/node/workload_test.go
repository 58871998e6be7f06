package node

import (
	"slices"
	"testing"
)

func TestDrawnBatchesFitTheEngine(t *testing.T) {
	m := &model{}
	m.Vocabulary = 50
	var lengths []int // of the requests since the last clear
	var rows int
	counts := map[int]bool{}
	for b := range drawn(1, 2000, m) {
		if b.Clear {
			lengths, rows = nil, 0
		}
		if rows, counts[len(b.Requests)] = rows+b.tokens(), true; b.Phase == decode {
			continue
		}
		for _, r := range b.Requests {
			if r.Cached > 0 && r.Cached > lengths[r.After] || len(r.Tokens) == 0 {
				t.Fatalf("%v has a request of %d tokens on %d that are not cached", b, len(r.Tokens), r.Cached)
			}
			lengths = append(lengths, r.Cached+len(r.Tokens))
		}
		if rows+len(b.Requests) > cacheRows || slices.Max(lengths) >= contextLength {
			t.Fatalf("%v needs %d rows, and %d positions", b, rows, slices.Max(lengths))
		}
	}
	if most := slices.Max(graphSizes()); len(counts) != most || !counts[most] {
		t.Errorf("the batches have these numbers of requests: %v", counts)
	}
}
