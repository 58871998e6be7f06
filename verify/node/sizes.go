package node

import (
	"cmp"
	"strconv"

	"github.com/cacheon-go/cacheon/internal/text/pyast"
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

// An extent is how large a workload's batches get.
type extent struct {
	// bulk is the number of tokens of one further prefill, or 0. Its first request has longest of them.
	bulk, longest int
}

// extentFor returns the extent that a bundle calls for, as far as the model makes it affordable.
func extentFor(b *manifest.Bundle, m *model) extent {
	affordable := bulkWork / max(1, m.Layers*m.Hidden*m.Hidden)
	var chunk int64
	for _, n := range readSource(b).constants {
		if n >= smallestChunk && n <= min(largestChunk, affordable) && (n%512 == 0 || n%500 == 0) {
			chunk = max(chunk, n)
		}
	}
	if chunk == 0 {
		return extent{}
	}
	bulk := chunk + 67
	return extent{int(bulk), int(min(bulk-3, longestRequest, cmp.Or(m.Positions, longestRequest)-8))}
}

// context and rows are the engine's limits on a request's length and on its cache.
func (e extent) context() int { return max(contextLength, e.longest+8) }
func (e extent) rows() int    { return max(cacheRows, e.bulk+512) }

// integer returns the value of a literal or of an operation on two literals, or else 0.
func integer(n *pyast.Node) int64 {
	literal := func(n *pyast.Node) int64 {
		if n.Kind != pyast.Constant || n.Op != pyast.Int {
			return 0
		}
		value, _ := strconv.ParseInt(n.Text, 0, 32)
		return value
	}
	if n.Kind != pyast.BinOp {
		return literal(n)
	}
	switch left, right := literal(n.First), literal(n.First.Next); {
	case n.Op == pyast.Mult:
		return left * right
	case n.Op == pyast.LShift && right < 32:
		return left << right
	case n.Op == pyast.Pow && left == 2 && right < 32:
		return 1 << right
	}
	return 0
}
