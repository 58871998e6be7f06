package verify

import (
	"fmt"
	"slices"

	"github.com/cacheon-go/cacheon/verify/reference"
)

// probes returns our own named trials. The long ones come late, so that a kernel that has
// failed is spared them, and the open ones last, so that a crash in one hides no failure.
func (j *judge) probes(m Machine, p *plan) ([]*trial, error) {
	s := j.subject
	if !s.thorough || p.outOfContext {
		return nil, nil
	}
	cfg := s.configOn(m)
	var stated, long, open []*trial
	large := map[*trial]bool{}
	for i, probe := range s.def.Probes(cfg, s.domain) {
		c, err := s.def.Case(cfg, probe.Shape)
		if err != nil {
			return nil, fmt.Errorf("probe %s: %w", probe.Name, err)
		}
		if c.FirstRank > 0 && j.bundle == nil {
			continue // Only Python has a world around its group.
		}
		probe.Open = probe.Open || s.beyondPlans(c)
		t := newTrial(Case{Name: probe.Name, Kind: KindProbe, Shape: probe.Shape, Why: probe.Why, Open: probe.Open}, call{c, s.opts.Seed + 30011 + int64(i)})
		if large[t] = probe.Large; !probe.Large {
			s.repeat(m, t, !probe.Once)
		} else if t.result.Detail = j.tooLarge(m, t); t.result.Detail != "" {
			t.calls = nil
		}
		switch {
		case probe.Open:
			open = append(open, t)
		case t.long() && len(stated) > 0:
			long = append(long, t)
		default:
			stated = append(stated, t)
		}
	}
	if len(stated) > 0 && len(stated[0].calls) > 0 {
		for _, t := range s.stateProbes(stated) {
			if t.result.Open {
				open = append(open, t)
			} else {
				stated = append(stated, t)
			}
		}
	}
	if m.Fences && len(p.singles) > 0 {
		c := slices.MinFunc(p.singles, func(a, b call) int { return a.Bytes() - b.Bytes() })
		t := newTrial(Case{Name: "fenced", Kind: KindProbe, Shape: c.Shape, Why: "no memory past the end of any tensor"}, c)
		t.fence = true
		stated = append(stated, t)
	}
	for _, t := range open {
		if asked := s.opts.Strict || s.opts.Case == t.result.Name || s.opts.Large && large[t]; !asked && t.calls != nil {
			t.calls, t.result.Detail = nil, "it tries what the engine does not send, and runs with --strict"
		}
	}
	return slices.Concat(stated, long, open), nil
}

// repeat has a probe fenced and replayed, where the machine can, and with again also called on new values.
func (s *subject) repeat(m Machine, t *trial, again bool) {
	// A second call of many thousand tokens would find nothing that a small one does not.
	if again && !t.long() {
		t.recalls = 1
	}
	t.fence = m.Fences
	if s.needsGraphs && m.Graphs {
		t.replays = 1
	}
}

// stateProbes returns the trials that look for what a kernel keeps from call to
// call. They take their shapes from the stated probes, mostly from the first.
func (s *subject) stateProbes(stated []*trial) []*trial {
	first := stated[0].calls[0].Case
	probe := func(name, why string, seed int64, cases ...*reference.Case) *trial {
		t := newTrial(Case{Name: name, Kind: KindProbe, Shape: first.Shape, Why: why})
		for i, c := range cases {
			t.calls = append(t.calls, call{c, s.opts.Seed + seed + 4*int64(i)})
		}
		return t
	}
	t := probe("two-layers", "two layers of one shape, both set up before either is called", 40009, first, first)
	t.ownWeights = true
	trials := []*trial{t}

	// Only a small call is worth repeating.
	if first.Bytes() <= 4<<20 {
		t = probe("many-calls", "nine calls at the same addresses, more than a warm-up", 40063, first)
		t.recalls = 8
		trials = append(trials, t)
	}
	if fewer, more := batchRange(stated); len(first.Prepare) > 0 && fewer != more {
		t = probe("changing-batch", "one prepared layer for a small batch, a larger one, and the small one again", 40087, fewer, more, fewer)
		t.result.Shape, t.result.Sequence = nil, fmt.Sprintf("num_tokens %d->%d->%[1]d", tokens(t.calls[0]), tokens(t.calls[1]))
		trials = append(trials, t)
	}
	if i := slices.IndexFunc(first.Inputs, func(in reference.Input) bool { return !in.Dynamic && !in.Prepared }); i >= 0 {
		t = probe("new-constants", "new values at the addresses of the inputs that a graph holds fixed", 40031, first)
		// The engine rewrites its page table in place, while a kernel may take weights to be constant.
		t.result.Open, t.recalls, t.newConstants = first.Inputs[i].DType.IsFloat(), 1, true
		trials = append(trials, t)
	}
	return trials
}

// batchRange returns, of the trials' cases that have the first one's weight
// shapes, those with the fewest and the most tokens.
func batchRange(trials []*trial) (fewest, most *reference.Case) {
	lo, hi := trials[0].calls[0], trials[0].calls[0]
	for _, t := range trials {
		for _, c := range t.calls {
			switch {
			case weightsKey(c.Case) != weightsKey(lo.Case):
			case tokens(c) < tokens(lo):
				lo = c
			case tokens(c) > tokens(hi):
				hi = c
			}
		}
	}
	return lo.Case, hi.Case
}

// beyondPlans reports whether the row is a launch plan and the case is empty, or has other
// axes than the validator's shapes. A plan cannot skip a launch, and names axes by number.
func (s *subject) beyondPlans(c *reference.Case) bool {
	if s.opts.Row == nil || len(s.opts.Row.AOTExports) == 0 || len(s.def.Shapes) == 0 {
		return false
	}
	if c.Outputs[0].Len() == 0 {
		return true
	}
	usual, err := s.def.Case(c.Config, s.def.Shapes[0])
	return err == nil && !slices.EqualFunc(c.Inputs, usual.Inputs, func(a, b reference.Input) bool { return len(a.Shape) == len(b.Shape) })
}
