package verify_test

import (
	"errors"
	"slices"
	"sync"
	"testing"

	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/reference"
)

func allReduce(c *verify.Call) error {
	values := c.Tensor("x").Float32s()
	err := c.AllReduce(values)
	c.Tensor("out").Write(values, 0)
	return err
}

func runAllReduce(t *testing.T, k verify.Kernel, opts verify.Options) *verify.Report {
	t.Helper()
	slot := slotOf(t, "collective.all_reduce")
	def, err := reference.For(slot, "")
	if err != nil {
		t.Fatal(err)
	}
	// Exact token counts in the domain undo the jitter.
	def.Shapes, def.Extra = nil, nil
	for _, n := range []int{8, 400, 60} {
		def.Shapes = append(def.Shapes, reference.Shape{{Key: "num_tokens", Value: n}, {Key: "hidden", Value: 16}})
	}
	opts.Definitions = []*reference.Definition{def}
	if opts.Row == nil {
		opts.Row = rowWith(t, `{"graph_safe": true, "capabilities": {"num_tokens": [8, 60, 400]}}`)
	}
	r, err := verify.Run(t.Context(), slot, k, opts)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestCollectiveSequences(t *testing.T) {
	var (
		mu     sync.Mutex
		tokens []int
	)
	r := runAllReduce(t, simulatedGPU{f: func(c *verify.Call) error {
		if mu.Lock(); c.Rank == 0 {
			tokens = append(tokens, c.Tensor("x").Rows())
		}
		mu.Unlock()
		return allReduce(c)
	}}, verify.Options{WorldSize: 3})
	check(t, r, verdict{pass, pass, ""}, "")

	// A graph case is an eager call, a warm-up and three replays.
	var want []int
	for _, n := range []int{8, 400, 60} {
		want = append(want, n, n, n, n, n)
	}
	want = append(want, slices.Repeat([]int{400, 60, 8, 60, 400}, 3)...)
	for _, n := range []int{8, 60, 400, 60, 8} {
		want = append(want, n, n, n, n, n)
	}
	if !slices.Equal(tokens, want) {
		t.Errorf("got the calls %v, want %v", tokens, want)
	}
	cases := r.Rows[0].Cases
	if cases[3].Sequence != "burst x3: num_tokens 400->60->8->60->400" || cases[4].Sequence != "same-process cuda graphs: num_tokens 8->60->400->60->8" ||
		cases[3].Replays != 0 || r.Graphs.Decision != pass {
		t.Errorf("%v\n%+v", r.Rows[0], r.Graphs)
	}
}

func TestCollectiveFaults(t *testing.T) {
	var last [2]int
	tests := []struct {
		name    string
		f       verify.Func
		code    string
		message string
	}{
		{"a rank fails", func(c *verify.Call) error {
			if c.Rank == 1 {
				return errors.New("no")
			}
			return allReduce(c)
		}, "kernel_raised", "rank 1: kernel raised: no"},
		{"a rank stays out", func(c *verify.Call) error {
			if c.Rank == 0 {
				return nil
			}
			return allReduce(c)
		}, "rank_aborted", "rank 0 left the group"},
		{"stale after a shrink from 60 tokens", func(c *verify.Call) error {
			err, n := allReduce(c), c.Tensor("x").Rows()
			if last[c.Rank] == 60 && n == 8 {
				c.Tensor("out").Write(make([]float32, 16*n), 0)
			}
			last[c.Rank] = n
			return err
		}, "output_wrong", "case burst"},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			check(t, runAllReduce(t, test.f, verify.Options{}), verdict{fail, fail, test.code}, test.message)
		})
	}
}

func TestOneTokenCountIsIncompleteEvidence(t *testing.T) {
	r := runAllReduce(t, simulatedGPU{f: allReduce}, verify.Options{Row: rowWith(t, `{"graph_safe": true, "capabilities": {"num_tokens": 60}}`)})
	if r.Outcome != pass || r.Graphs.Code != "graph_evidence_incomplete" {
		t.Errorf("%v\n%+v", r.Rows[0], r.Graphs)
	}
}

func TestBadWorldSizes(t *testing.T) {
	for _, opts := range []verify.Options{{WorldSize: 1}, {WorldSize: 1, Device: verify.CUDA, Parity: true}, {WorldSize: 65}, {TPSize: 4}} {
		if _, err := verify.Run(t.Context(), slotOf(t, "collective.all_reduce"), verify.Func(allReduce), opts); err == nil {
			t.Errorf("%+v was accepted", opts)
		}
	}
}
