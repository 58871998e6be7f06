package verify

import (
	"context"
	"errors"
	"slices"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/verify/reference"
)

// A Harness keeps a kernel's session open, so that the caller can take steps of
// its own, such as timing, on inputs whose right answer is known. Where a method
// fails through the kernel's fault, its error is a problem.List. A Harness is
// not safe for concurrent use.
type Harness struct{ j *judge }

var errNotOpen = errors.New("verify: a Harness comes from OpenHarness, and a Binding from its Bind")

func (h *Harness) isOpen() bool { return h != nil && h.j != nil }

// OpenHarness starts a kernel, and returns without waiting for it. The session ends
// with ctx at the latest.
func OpenHarness(ctx context.Context, slot catalog.Slot, k Kernel, opts Options) (*Harness, error) {
	if k == nil {
		return nil, errors.New("verify: no kernel")
	}
	opts, err := opts.forSlot().complete()
	if err != nil {
		return nil, err
	}
	j, err := newJudge(slot, opts)
	if err != nil {
		return nil, err
	}
	if err := j.start(ctx, k, ""); err != nil {
		return nil, err
	}
	return &Harness{j}, nil
}

// Close ends the session and all its bindings.
func (h *Harness) Close() error {
	if !h.isOpen() {
		return errNotOpen
	}
	return h.j.session.Close()
}

func (h *Harness) machine(ctx context.Context) (Machine, error) {
	if !h.isOpen() {
		return Machine{}, errNotOpen
	}
	return h.j.session.Machine(ctx)
}

// Verify is [Run] in this session.
func (h *Harness) Verify(ctx context.Context) (*Report, error) {
	if !h.isOpen() {
		return nil, errNotOpen
	}
	h.j.resetRow()
	if err := h.j.verify(ctx); err != nil {
		return nil, err
	}
	return h.j.report()
}

// Shapes returns the slot's shapes, without jitter, that lie in the kernel's domain.
func (h *Harness) Shapes(ctx context.Context) ([]reference.Shape, error) {
	m, err := h.machine(ctx)
	if err != nil {
		return nil, err
	}
	calls, _, _, err := h.j.certain(m)
	shapes := make([]reference.Shape, len(calls))
	for i, c := range calls {
		shapes[i] = c.Shape
	}
	return shapes, err
}

// attempt lets f take part of a trial on a binding, and returns
// what it found as an error.
func (h *Harness) attempt(b *Binding, f func(*attempt) error) error {
	if !h.isOpen() {
		return errNotOpen
	}
	if h.j.ended {
		return errors.New("verify: an earlier failure ended the kernel's session")
	}
	t := newTrial(Case{Name: "harness", Kind: KindSingle})
	a := &attempt{judge: h.j, trial: t, result: t.result, phase: &t.result.Eager, unlisted: true}
	if a.calls = b.bound.calls; a.calls == nil {
		return errors.New("verify: the binding is closed")
	}
	switch err := f(a); {
	case err != nil && err != errStop:
		return err
	case a.result.Outcome == NoDecision:
		return errors.New(a.result.Detail)
	}
	return a.result.Problems.Err()
}

// A Binding is one call's arguments, ready on the device, with its expected outputs.
type Binding struct {
	// Case describes the call: its shape, layouts and bytes.
	Case *reference.Case

	h      *Harness
	bound  *binding
	timing *timing
}

// Bind draws a shape's inputs from the options' seed into buffers of their own,
// poisons the outputs, stages all and runs prepare. The shape need not be one
// of [Harness.Shapes], nor lie in the kernel's domain.
func (h *Harness) Bind(ctx context.Context, shape reference.Shape) (*Binding, error) {
	m, err := h.machine(ctx)
	if err != nil {
		return nil, err
	}
	j := h.j
	j.row.Machine = m
	c, err := j.def.Case(j.configOn(m), shape)
	if err != nil {
		return nil, err
	}
	b := &Binding{Case: c, h: h, bound: bindSafely(ctx, &j.binder, newTrial(Case{Kind: KindSingle}, call{c, j.opts.Seed}))}
	if err = b.bound.err; err == nil {
		err = h.attempt(b, func(a *attempt) error {
			if !j.loaded {
				if err := a.do(ctx, func(int) []Step { return []Step{{Op: OpLoad}} }); err != nil {
					return err
				}
				j.loaded = true
			}
			if err := a.prepare(ctx); err != nil {
				return err
			}
			return a.do(ctx, func(rank int) []Step { return []Step{{Op: OpStage, Regions: regions(a.tensors(rank))}} })
		})
	}
	if err != nil {
		j.binder.release(b.bound)
		return nil, err
	}
	return b, nil
}

// Do sends the same steps to every rank, and returns the replies. A step that
// calls the entry gets the rank's arguments, and one with no time limit gets the options'.
func (b *Binding) Do(ctx context.Context, steps ...Step) ([]Reply, error) {
	if !b.h.isOpen() {
		return nil, errNotOpen
	}
	err := b.h.attempt(b, func(a *attempt) error {
		return a.do(ctx, func(rank int) []Step {
			own := slices.Clone(steps)
			for i, s := range own {
				if s.Op == OpCall || s.Op == OpWarm || s.Op == OpCapture || s.Op == OpTime && s.Name == "" {
					own[i].Args = a.calls[0].ranks[rank].args
				}
			}
			return own
		})
	})
	return b.h.j.replies, err
}

// Poison poisons the outputs again, so that Check judges only the calls that follow.
func (b *Binding) Poison(ctx context.Context) error {
	return b.h.attempt(b, func(a *attempt) error {
		changed := a.calls[0].renew(nil, Poison)
		return a.do(ctx, func(rank int) []Step { return []Step{{Op: OpStage, Regions: regions(changed[rank])}} })
	})
}

// Check fetches every tensor, and judges the outputs, inputs and guards as [Run] does.
func (b *Binding) Check(ctx context.Context) error {
	return b.h.attempt(b, func(a *attempt) error {
		if err := a.issue(ctx, make([][]*placed, a.config.Ranks)); err != nil {
			return err
		}
		return a.grade()
	})
}

// Close gives the buffers back. Graphs captured over them must not be launched again.
func (b *Binding) Close(ctx context.Context) (err error) {
	if !b.h.isOpen() {
		return errNotOpen
	}
	if calls := b.bound.calls; calls != nil && calls[0].prepared != "" && !b.h.j.ended {
		_, err = b.Do(ctx, Step{Op: OpRelease, Name: calls[0].prepared})
	}
	b.h.j.binder.release(b.bound)
	return err
}
