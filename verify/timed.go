package verify

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/cacheon-go/cacheon/verify/reference"
	"github.com/cacheon-go/cacheon/verify/tensor"
)

const (
	// turns is how many samples pass before a supply starts again.
	turns = 256
	// slide is how many bytes a large input moves on by from one sample to the next.
	slide = 16
	// slidesFrom is the size from which drawing a float input for every sample costs too much.
	slidesFrom = 16 << 10
	// drawnBytes bounds a rank's draws of all the other inputs, unless two draws exceed it.
	drawnBytes = 16 << 20
)

// A supply holds values for one rank's input, new for each timed sample. They
// are whole draws side by side, or one draw along which a window slides.
type supply struct {
	into *placed
	// values is the judge's own copy of what the session holds in source.
	values []byte
	source Region
	// A sample's values start at a multiple of step, of which there are count. The first are those of Bind.
	step, count int
}

func (s *supply) offset(turn int) int { return turn % s.count * s.step }

// A timing is what a binding needs to give samples new inputs and check their outputs.
type timing struct {
	supplies [][]*supply // by rank
	// kept receives the outputs of the sample taken at keptTurn.
	kept           [][]*placed
	turn, keptTurn int
	// fixed holds the inputs of Bind, for the references. Only a checked binding draws them.
	fixed []reference.Values
}

// Time takes an [OpTime] step. Every sample gets new values in the inputs that
// change from call to call in an engine, so a kernel gains nothing by remembering
// its answers. The outputs of the sample numbered keep are set aside for
// [Binding.CheckKept]. Afterwards the inputs are those of [Harness.Bind] again.
func (b *Binding) Time(ctx context.Context, step Step, keep int) ([]Reply, error) {
	if step.Op != OpTime || keep < 0 || keep >= step.Count {
		return nil, errors.New("verify: Time takes an OpTime step, and the number of one of its samples")
	}
	err := b.h.attempt(b, func(a *attempt) error {
		if b.timing == nil {
			if err := b.stock(ctx, a); err != nil {
				return err
			}
		}
		t := b.timing
		first := t.turn + 1
		t.turn, t.keptTurn = t.turn+step.Count, first+keep
		return a.do(ctx, func(rank int) []Step {
			own, call := step, a.calls[0].ranks[rank]
			if own.Name == "" {
				own.Args = call.args
			}
			own.Copies = nil
			for i, out := range call.outputs {
				own.Copies = append(own.Copies, Copy{Before: keep + 1, From: out.buffer, FromOffset: guardBefore, To: t.kept[rank][i].buffer, ToOffset: guardBefore, Size: out.Bytes()})
			}
			for sample := range step.Count + 1 {
				turn := first + sample
				if sample == step.Count {
					turn = 0
				}
				for _, s := range t.supplies[rank] {
					own.Copies = append(own.Copies, Copy{Before: sample, From: s.source.Buffer, FromOffset: s.offset(turn), To: s.into.buffer, ToOffset: guardBefore, Size: s.into.Bytes()})
				}
			}
			return []Step{own}
		})
	})
	if err != nil {
		return nil, err
	}
	return b.h.j.replies, nil
}

// stock draws the supplies, and puts them on the device.
func (b *Binding) stock(ctx context.Context, a *attempt) error {
	call := a.calls[0]
	changes := func(in *reference.Input) bool { return in.Dynamic }
	if !slices.ContainsFunc(call.Inputs, func(in reference.Input) bool { return in.Dynamic }) {
		changes = func(in *reference.Input) bool { return !in.Prepared }
	}
	// The built-in slots draw floats one by one, so any window on them is a valid input.
	slides := func(in *reference.Input) bool {
		return in.DType.IsFloat() && in.Contiguous() && in.Bytes() >= slidesFrom && !slices.Contains(a.opts.Definitions, a.def)
	}
	// Drawn inputs share their seeds and their count, since indices must agree with each other.
	drawn := 1
	for _, p := range call.ranks[0].inputs {
		if changes(p.input) && !slides(p.input) {
			drawn += p.Bytes()
		}
	}
	draws := max(2, min(drawnBytes/drawn, turns))

	t := &timing{supplies: make([][]*supply, len(call.ranks)), kept: make([][]*placed, len(call.ranks))}
	for rank, side := range call.ranks {
		for _, p := range side.inputs {
			if !changes(p.input) {
				continue
			}
			s := &supply{into: p, values: p.original(rank).Data[:p.Bytes()], step: p.Bytes(), count: draws}
			if slides(p.input) {
				s.values, s.step, s.count = append(s.values, s.values[:slide*turns]...), slide, turns
			} else {
				next := p.input.New()
				for n := 1; n < draws; n++ {
					p.input.Draw(next, p.seed+104729*int64(n), rank)
					s.values = append(s.values, next.Data[:p.Bytes()]...)
				}
			}
			buf, err := a.binder.shared.Get(len(s.values))
			if err != nil {
				return err
			}
			b.bound.shared = append(b.bound.shared, buf)
			s.source = Region{Buffer: buf.Name, Size: copy(buf.Data, s.values)}
			t.supplies[rank] = append(t.supplies[rank], s)
		}
		for _, out := range side.outputs {
			buf, err := a.binder.shared.Get(GuardedSize(out.Layout))
			if err != nil {
				return err
			}
			b.bound.shared = append(b.bound.shared, buf)
			guarded, err := guardWith(buf.Data, out.Layout, outputGuard)
			if err != nil {
				return err
			}
			t.kept[rank] = append(t.kept[rank], &placed{Guarded: guarded, name: out.name, buffer: buf.Name})
		}
	}
	b.timing = t
	return a.do(ctx, func(rank int) []Step {
		stage := Step{Op: OpStage, Regions: regions(t.kept[rank])}
		for _, s := range t.supplies[rank] {
			stage.Regions = append(stage.Regions, s.source)
		}
		return []Step{stage}
	})
}

// CheckKept judges the outputs that the last [Binding.Time] set aside.
func (b *Binding) CheckKept(ctx context.Context) error {
	return b.h.attempt(b, func(a *attempt) error {
		t := b.timing
		if t == nil {
			return errors.New("verify: no sample has been timed")
		}
		if err := a.do(ctx, func(rank int) []Step { return []Step{{Op: OpFetch, Regions: regions(t.kept[rank])}} }); err != nil {
			return err
		}
		if t.fixed == nil {
			t.fixed = b.Case.Draw(a.opts.Seed)
		}
		sample := &boundCall{Case: b.Case, ranks: make([]rankCall, len(t.kept))}
		values := make([]reference.Values, len(t.kept))
		for rank := range values {
			values[rank], sample.ranks[rank].outputs = maps.Clone(t.fixed[rank]), t.kept[rank]
			for _, s := range t.supplies[rank] {
				input, err := tensor.Over(s.values[s.offset(t.keptTurn):], s.into.Layout)
				if err != nil {
					return err
				}
				values[rank][s.into.name] = input
			}
		}
		var err error
		if sample.want, err = b.Case.Expect(ctx, values); err != nil {
			return err
		}
		// A saved case is drawn again from its seed, which these inputs were not.
		a.calls, a.saved = []*boundCall{sample}, true
		return a.grade()
	})
}
