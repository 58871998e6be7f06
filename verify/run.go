package verify

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/problem"
)

// Run verifies one kernel for a slot, and reports it as a single row. A faulty
// kernel and a missing interpreter or GPU are outcomes. An error means bad
// options, a reference that failed, or the end of ctx.
func Run(ctx context.Context, slot catalog.Slot, k Kernel, opts Options) (*Report, error) {
	opts, err := opts.complete()
	if err != nil {
		return nil, err
	}
	if k == nil {
		return nil, errors.New("verify: no kernel")
	}
	j, err := newJudge(slot, opts)
	if err != nil {
		return nil, err
	}
	if err := j.verifyNew(ctx, func() (Kernel, error) { return k, nil }); err != nil {
		return nil, err
	}
	withhold([]*judge{j})
	return (&Report{Rows: []Row{*j.row}}).finish(opts)
}

func (r *Report) finish(opts Options) (*Report, error) {
	r.Seed, r.Graphs = opts.Seed, judgeGraphs(r.Rows)
	r.conclude(opts)
	if opts.Case != "" {
		r.Graphs = judgeGraphs(nil)
		if !slices.ContainsFunc(r.Rows, func(row Row) bool { return len(row.Cases)+len(row.Probes) > 0 || row.Outcome == NoDecision }) {
			return nil, fmt.Errorf("no case or probe is named %q: the names are shape-0, shape-1 and so on, burst, graph-sequence, and those in a report's probes", opts.Case)
		}
	}
	if r.Outcome == NotApplicable {
		p := problem.Errorf("not_applicable", "no bundle variant is applicable to the selected verify context")
		if len(r.Rows) > 0 && len(r.Rows[0].Cases) > 0 {
			_, reason, _ := strings.Cut(r.Rows[0].Cases[0].Detail, "): ")
			p.Fix = fmt.Sprintf("Choose a device, dtype, model and world size that a variant declares. The first says: %s.", reason)
		}
		r.Problems = slices.Insert(r.Problems, 0, p)
	}
	return r, nil
}
