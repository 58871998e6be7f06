package node

import (
	"cmp"
	"slices"

	"github.com/cacheon-go/cacheon/internal/ordered"
	"github.com/cacheon-go/cacheon/manifest"
)

// Kernels split long batches into chunks, and go wrong in the second. A batch past
// every chunk size would make each verdict slow, so one is served only past the
// largest number in the bundle's source that could be such a size.
const (
	smallestChunk, largestChunk = 1000, 16384
	// longestRequest is past the sizes at which attention kernels split a request's keys.
	longestRequest = 4200
	// bulkWork bounds the bulk batch's tokens times the model's layers times its width squared.
	bulkWork = 1 << 32
)

// farPosition is past the integers that float16 holds, and past eight splits of 256 keys.
const farPosition = 2100

// An extent is how large a workload's batches get.
type extent struct {
	// bulk is the number of tokens of one further prefill, or 0. Its first request has longest of them.
	bulk, longest int
	// far, if set, is the length of the cached prefix of a further request. It also adds
	// requests whose lengths cross the ends of tiles while they decode.
	far int
	// crowd, if set, is the length of a further request whose tokens all go to the same experts.
	crowd int
	// moreGraphs are the sizes, in rising order, of the graphs that are captured beside the usual ones.
	moreGraphs []int
}

// extentFor returns the extent that a bundle calls for, as far as the model makes it affordable.
func extentFor(source *source, m *model) (e extent) {
	if source.mentions("positions", "seq_len") {
		e.far = int(min(farPosition, cmp.Or(m.Positions, longestRequest)-16))
	}
	if m.experts() > 0 && source.mentions("topk", "expert") {
		e.crowd = 300
	}
	affordable := bulkWork / max(1, m.Layers*m.Hidden*m.Hidden)
	var chunk int64
	for _, n := range source.constants {
		if n >= smallestChunk && n <= min(largestChunk, affordable) && (n%512 == 0 || n%500 == 0) {
			chunk = max(chunk, n)
		}
	}
	if chunk > 0 {
		bulk := chunk + 67
		e.bulk, e.longest = int(bulk), int(min(bulk-3, longestRequest, cmp.Or(m.Positions, longestRequest)-8))
	}
	// Prefills show a bundle every kind of size, unless it can tell them from captured decode steps.
	oneMode := func(row manifest.Row) bool { return inGraphs(row) != setting{}.admits(row) }
	if source.mentions("captur", "cuda_graph", "forward_mode") || slices.ContainsFunc(source.Rows(), oneMode) {
		// SGLang captures 12, and every multiple of 8 up to 256. One of these lies past each power of two.
		e.moreGraphs = slices.DeleteFunc([]int{12, 24, 32, 48, 72, 136}, func(n int) bool { return n > m.requests() })
	}
	return e
}

// usualGraph is the size of the largest graph that is captured for every bundle.
const usualGraph = 64

// graphs returns the numbers of requests for which a decode graph is captured, in rising order.
func (e extent) graphs() []int {
	return ordered.Set(append([]int{1, 2, 4, 8, 16, usualGraph}, e.moreGraphs...))
}

// graphFor returns the size of the graph that serves a number of requests. The other rows are padding.
func (e extent) graphFor(requests int) int {
	sizes := e.graphs()
	i, _ := slices.BinarySearch(sizes, requests)
	return sizes[i]
}

// context and rows are the engine's limits on a request's length and on its cache.
func (e extent) context() int { return max(contextLength, e.longest+8, e.far+16) }
func (e extent) rows() int    { return max(cacheRows, e.bulk+512, e.far+64) }
