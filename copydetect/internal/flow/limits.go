package flow

import (
	"context"
	"sync/atomic"

	"github.com/cacheon-go/cacheon/internal/parallel"
	"github.com/cacheon-go/cacheon/internal/text/cutoken"
	"golang.org/x/sync/semaphore"
)

// These bound the memory that reading one file takes. The largest header of
// CUTLASS has 560,000 tokens.
const (
	maxTokens = 2_000_000 // of a CUDA file, before or after its macros are expanded
	maxNodes  = 1_000_000 // in the graph of one function
)

// MaxWeight bounds the bytes that are kept of one bundle's functions and macros.
// The 13 MB of CUTLASS headers that a bundle may vendor weigh 32 MiB.
const MaxWeight = 160 << 20

// tooLarge is the panic that ends the reading of a file past a limit.
type tooLarge struct{}

// bounded recovers from a tooLarge panic and marks f. Every function that reads a file into f
// defers it.
func bounded(f *File) {
	switch r := recover().(type) {
	case nil:
	case tooLarge:
		*f = File{TooLarge: true}
	default:
		panic(r)
	}
}

func require(withinLimit bool) {
	if !withinLimit {
		panic(tooLarge{})
	}
}

func tokenize(src []byte) []cutoken.Token {
	tokens := cutoken.Leading(src, maxTokens+1)
	require(len(tokens) <= maxTokens)
	return tokens
}

// charge adds to the bytes that f is counted as holding. Callers pass fixed sizes, so that the
// verdict is the same on every platform.
func (f *File) charge(bytes int) {
	f.weight += bytes
	require(f.weight <= MaxWeight/2)
}

func (r *routine) weight() int {
	return 512 + len(r.head.Name) + 48*(len(r.nodes)+len(r.sites)) + 16*len(r.params) + 4*len(r.operands) + 16*len(r.normal)
}

// A Budget sums what the files of one bundle keep in memory. A nil one is never spent.
type Budget struct{ weight atomic.Int64 }

// Spent reports whether the files have passed a limit. That does not depend on their order.
func (b *Budget) Spent() bool { return b != nil && b.weight.Load() > MaxWeight }

// Each calls read for files 0 to n-1 on all cores, until the budget is spent on
// the results. Reading takes many times a file's size, so a large file is
// read alone.
func (b *Budget) Each(n int, size func(i int) int, read func(i int) *File) {
	const large = 512 << 10
	ctx, room := context.Background(), semaphore.NewWeighted(large)
	parallel.For(ctx, n, 1, func(i, _ int) {
		share := int64(min(size(i), large))
		if b.Spent() || room.Acquire(ctx, share) != nil {
			return
		}
		defer room.Release(share)
		b.spend(read(i))
	})
}

func (b *Budget) spend(f *File) {
	if b != nil && f.TooLarge {
		b.weight.Add(MaxWeight + 1)
	} else if b != nil {
		b.weight.Add(int64(f.weight))
	}
}
