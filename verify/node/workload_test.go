package node

import (
	"slices"
	"testing"

	"github.com/cacheon-go/cacheon/internal/testing/casefile"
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
	if len(counts) != usualGraph || !counts[usualGraph] {
		t.Errorf("the batches have these numbers of requests: %v", counts)
	}
}

func TestEveryGraphIsReplayedFullAndPadded(t *testing.T) {
	b := casefile.Of("bundle_id = \"b\"\nabi_version = \"cacheon-op-abi-v0\"\n[[ops]]\nslot = \"model.norm\"\nsource = \"k.py\"\nentry = \"run\"\n", map[string]string{"k.py": "def run(m, x):\n    return is_capturing()\n"}).Bundle(t)
	e := extentFor(readSource(b), &model{})
	if len(e.moreGraphs) == 0 {
		t.Fatal("a bundle that asks about a capture gets only the usual graphs")
	}
	for seed := range int64(50) {
		full, padded, rows := map[int]bool{}, map[int]bool{}, 0
		for _, b := range graphWorkload(seed, 50, e) {
			if b.Clear {
				rows = 0
			}
			if rows += b.tokens(); rows > e.rows() {
				t.Fatalf("%v needs %d rows", b, rows)
			}
			if n := len(b.Requests); b.Phase == decode && n == e.graphFor(n) {
				full[n] = true
			} else if b.Phase == decode {
				padded[e.graphFor(n)] = true
			}
		}
		for _, size := range e.graphs() {
			if !full[size] || !padded[size] && slices.Contains(e.moreGraphs, size) {
				t.Errorf("seed %d: the graph for %d is replayed full: %v, and padded: %v", seed, size, full[size], padded[size])
			}
		}
	}
}
