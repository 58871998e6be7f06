package verify

import (
	"context"
	"errors"

	"github.com/cacheon-go/cacheon/catalog"
)

// Run verifies one kernel for a slot, and reports it as a single row. A faulty
// kernel and a missing interpreter or GPU are outcomes. An error means bad
// options, a reference that failed, or the end of ctx.
func Run(ctx context.Context, slot catalog.Slot, k Kernel, opts Options) (*Report, error) {
	opts, err := opts.forSlot().complete()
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
	return j.report()
}
