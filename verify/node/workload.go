package node

import (
	"fmt"
	"iter"
	"math/bits"
	"slices"
)

// The engine's limits, which the workload stays within unless its [extent] raises them.
const (
	contextLength = 640
	cacheRows     = 2048
	maxRequests   = 256
)

// A phase is the kind of a batch.
type phase string

const (
	prefill phase = "prefill"
	decode  phase = "decode"
)

// A batch is one forward pass. A decode batch continues the last requests of the prefill before it.
type batch struct {
	Name     string    `json:"name"`
	Phase    phase     `json:"phase"`
	Requests []request `json:"requests"`
	// Clear frees the whole cache first, which leaves its contents in place.
	Clear bool `json:"clear,omitempty"`
	// unaudited keeps the batch out of the audit's windows, where one repeated row would stand for hundreds.
	unaudited bool
}

// A request is one sequence's part of a batch.
type request struct {
	Tokens []int `json:"tokens"`
	// Cached, if set, is how many tokens of the request numbered After come before
	// Tokens. Requests are numbered from 0 at each Clear.
	Cached int `json:"cached,omitempty"`
	After  int `json:"after"`
	// Stale means that the cached tokens get rows of their own, which keep what they hold. Only recurrent state then comes from After.
	Stale bool `json:"stale,omitempty"`
}

func (b batch) tokens() (n int) {
	for _, r := range b.Requests {
		n += len(r.Tokens)
	}
	return n
}

func (b batch) String() string {
	return fmt.Sprintf("%s batch %s (%s, %s)", b.Phase, b.Name, count(b.tokens(), "token"), count(len(b.Requests), "request"))
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// A workload draws batches from a seed. Tokens are drawn and never sampled, so
// that both workers serve the same ones whatever the bundle answers.
type workload struct {
	scribe
	batches []batch
}

func drawing(seed int64, stream uint64, vocabulary int) *workload {
	return &workload{scribe: newScribe(seed, stream, vocabulary)}
}

// newWorkload returns the batches that every bundle serves. Small ones come
// first, so that a bundle shows that it fits the model before sizes can break it.
func newWorkload(seed int64, vocabulary int, e extent) *workload {
	w := drawing(seed, 0x6e6f6465, vocabulary)
	w.prefill("short", true, w.fresh(16))
	w.decode("short", 1, 1)

	first := w.between(97, 140)
	w.prefill("ragged", false, w.fresh(first, 1, w.between(20, 60), 64, 2, w.between(90, 120)))
	w.decode("ragged", 6, 6, 5, 3, 2)

	// Two requests share one prefix, one adds a single token, and one has nothing cached.
	cached := w.fresh(w.between(17, 40), 1, w.between(3, 15), w.between(5, 12))
	for i, length := range []int{first - 1, w.between(33, 63), w.between(33, 63)} {
		cached[i].Cached, cached[i].After = length, 1
	}
	w.prefill("cached-prefix", false, cached)
	w.decode("cached-prefix", 4, 4)

	w.prefill("one-token", true, w.fresh(1))
	w.decode("one-token", 1)
	w.prefill("long", false, w.fresh(w.between(513, 560)))
	w.decode("long", 1, 1)

	w.degenerate()

	// These steps fill a window of the audit by themselves, and repeat sizes with other contents.
	lengths := make([]int, w.between(33, 37))
	for i := range lengths {
		lengths[i] = w.between(1, 12)
	}
	w.prefill("many", true, w.fresh(lengths...))
	w.decode("many", len(lengths), len(lengths), 32, 32, 32, 32, 31, w.between(17, 30), 16, 16, 9, 8, 7)
	if e.far > 0 {
		// The first step fills each request's last tile, and the second begins a new one.
		w.prefill("tile-edges", true, w.fresh(15, 31, 63, 127, 255, 511))
		w.decode("tile-edges", 6, 6)
		w.far("far", e.far)
	}
	if e.crowd > 0 {
		w.prefill("crowded", true, []request{{Tokens: slices.Repeat(w.fresh(1)[0].Tokens, e.crowd)}})
		w.batches[len(w.batches)-1].unaudited = true
	}
	if e.bulk > 0 {
		w.bulk(e)
	}
	return w
}

// degenerate adds what random tokens never give: equal rows, which all go to the same
// experts, equal requests and the ends of the vocabulary. The same lengths then come in
// another order, which finds a plan that is kept by a batch's sizes.
func (w *workload) degenerate() {
	requests := w.fresh(w.between(17, 21), 5, 5, 2)
	requests[0].Tokens = slices.Repeat(requests[0].Tokens[:1], len(requests[0].Tokens))
	requests[2].Tokens, requests[3].Tokens = requests[1].Tokens, []int{0, w.vocabulary - 1}
	w.prefill("repeats", true, requests)
	w.decode("repeats", 4)
	w.prefill("reordered", false, w.fresh(5, 2, len(requests[0].Tokens), 5))
}

// far adds a request that continues a long prefix, beside a short one. The prefix is never
// computed, so a kernel meets many keys and high positions for the price of a few tokens.
func (w *workload) far(name string, cached int) {
	w.prefill(name+"-start", true, w.fresh(3))
	requests := w.fresh(w.between(3, 9), 2)
	requests[0].Cached, requests[0].Stale = cached, true
	w.prefill(name, false, requests)
	w.decode(name, 2, 2)
}

// bulk adds one prefill of a long request and as many others as fill it, and a step that continues them all.
func (w *workload) bulk(e extent) {
	lengths := []int{e.longest}
	for left := e.bulk - e.longest; left > 0; left -= lengths[len(lengths)-1] {
		lengths = append(lengths, min(left, w.between(200, 400)))
	}
	w.prefill("bulk", true, w.fresh(lengths...))
	w.decode("bulk", len(lengths))
}

// drawn returns n further runs of batches: a prefill, another that continues some of its requests, and a decode
// step. Counts and lengths spread over their orders of magnitude, and half lie at a power of two or beside it.
func drawn(seed int64, n int, m *model) iter.Seq[batch] {
	return func(yield func(batch) bool) {
		w := drawing(seed, 0x647261776e, int(m.Vocabulary))
		for i := range n {
			name := fmt.Sprint("drawn-", i)
			first, second := w.ragged(m.requests()/2), w.ragged(m.requests()/2)
			for j := range second {
				after := w.IntN(len(first))
				if room := contextLength - 8 - len(second[j].Tokens); w.IntN(2) == 0 {
					second[j].After, second[j].Cached = after, w.size(min(room, len(first[after].Tokens)))
				}
			}
			w.batches = nil
			w.prefill(name, true, first)
			w.prefill(name+"-cached", false, second)
			w.decode(name, len(second))
			for _, b := range w.batches {
				if !yield(b) {
					return
				}
			}
		}
	}
}

// ragged draws requests, as many as a graph serves at most, that fill less than half of the cache.
func (w *workload) ragged(most int) []request {
	lengths := make([]int, w.size(min(most, usualGraph)))
	left := cacheRows/2 - 64 - len(lengths)
	for i := range lengths {
		lengths[i] = w.size(min(1+left, contextLength-16))
		left -= lengths[i] - 1
	}
	return w.fresh(lengths...)
}

// size draws a number from 1 to most.
func (w *workload) size(most int) int {
	n := 1 << w.IntN(bits.Len(uint(most)))
	if w.IntN(2) == 0 {
		return max(1, min(most, n+w.between(-1, 1)))
	}
	return w.between(n, min(most, 2*n))
}

// warmUp returns what a worker serves while it waits for a bundle. Any vocabulary has its tokens.
func warmUp() []batch {
	w := drawing(0, 0, 2)
	w.prefill("warm-up", true, w.fresh(append(slices.Repeat([]int{2}, 31), 560)...))
	w.decode("warm-up", 32, 2, 1)
	return w.batches
}

// more returns a further batch, for a node that answers with one row for each request.
func (w *workload) more() batch {
	w.prefill(fmt.Sprintf("wide-%d", len(w.batches)), true, w.fresh(slices.Repeat([]int{1}, maxRequests)...))
	return w.batches[len(w.batches)-1]
}

func (w *workload) fresh(lengths ...int) []request {
	requests := make([]request, len(lengths))
	for i, length := range lengths {
		for range length {
			requests[i].Tokens = append(requests[i].Tokens, w.IntN(w.vocabulary))
		}
	}
	return requests
}

func (w *workload) prefill(name string, clear bool, requests []request) {
	w.batches = append(w.batches, batch{Name: name, Phase: prefill, Requests: requests, Clear: clear})
}

func (w *workload) decode(name string, sizes ...int) {
	for step, size := range sizes {
		w.batches = append(w.batches, batch{Name: fmt.Sprintf("%s+%d", name, step+1), Phase: decode, Requests: w.fresh(slices.Repeat([]int{1}, size)...)})
	}
}
