package verify

import (
	"cmp"
	"context"
	"slices"

	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify/tensor"
)

func (t *trial) inWiderWorld() bool { return len(t.calls) > 0 && t.calls[0].FirstRank > 0 }

// tryInWiderWorld runs the probe whose group is only part of the world. It takes a
// session of its own, since a kernel may rightly remember where its ranks are.
func (j *judge) tryInWiderWorld(ctx context.Context, probes []*trial) (err error) {
	probes = j.runnable(probes)
	i := slices.IndexFunc(probes, (*trial).inWiderWorld)
	if i < 0 {
		return nil
	}
	t := probes[i]
	if j.ended {
		t.result.Detail = "an earlier failure ended the kernel's process"
		return nil
	}
	wide := &judge{subject: j.subject, comparator: j.comparator, timeout: j.timeout, row: j.row, saved: j.saved, firstRank: t.calls[0].FirstRank}
	if err := wide.start(ctx, j.kernel, j.opts.Arena.Architecture); err != nil {
		return j.unavailable(ctx, err)
	}
	defer func() {
		j.ran.Add(wide.ran)
		j.saved, err = wide.saved, cmp.Or(err, wide.session.Close())
	}()
	if _, err := wide.session.Machine(ctx); err != nil {
		return j.unavailable(ctx, err)
	}
	if err := wide.load(ctx); err != nil {
		return err
	}
	return wide.tryOne(ctx, t)
}

// agree checks that every rank of a collective has the same outputs. Each goes on to
// route tokens and sample by its own copy, so even the last bit must not differ.
func (a *attempt) agree(c *boundCall) bool {
	for rank := 1; rank < len(c.ranks); rank++ {
		for i, first := range c.ranks[0].outputs {
			got := c.ranks[rank].outputs[i].Tensor
			if bound := c.want[i].Bound; bound != nil {
				got = withRowsOf(got, first.Tensor, bound.Padding)
			}
			if miss := Mutation(got, first.Tensor); miss != nil {
				miss.Tensor = first.name
				a.failCall(c, rank, false, problem.Errorf("ranks_disagree", "'%s' is not what rank 0 has: %v", first.name, miss).
					WithFix("Add the ranks' values in the same order, and round them alike, on every rank."))
				return false
			}
		}
	}
	return true
}

// withRowsOf returns t, or a copy of it in which the marked rows are those of other.
func withRowsOf(t, other *tensor.Tensor, marked []bool) *tensor.Tensor {
	if marked == nil || t.Validate() != nil || other.Validate() != nil || t.Len() != other.Len() || len(marked) != t.Rows() {
		return t
	}
	t, row := t.Clone(), make([]float32, t.Width())
	for r, replace := range marked {
		if replace {
			other.Read(row, r*len(row))
			t.Write(row, r*len(row))
		}
	}
	return t
}
