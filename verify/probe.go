package verify

import (
	"fmt"
	"slices"

	"github.com/cacheon-go/cacheon/verify/internal/memory"
	"github.com/cacheon-go/cacheon/verify/reference"
)

// probes returns our own trials. Those that may only warn come last, so that a
// crash in one hides no failure.
func (s *subject) probes(m Machine, p *plan) ([]*trial, error) {
	if !s.thorough || p.outOfContext {
		return nil, nil
	}
	cfg := s.configOn(m)
	var stated, open []*trial
	for i, probe := range s.def.Probes(cfg, s.domain) {
		c, err := s.def.Case(cfg, probe.Shape)
		if err != nil {
			return nil, fmt.Errorf("probe %s: %w", probe.Name, err)
		}
		probe.Open = probe.Open || s.beyondPlans(c)
		t := newTrial(Case{Name: probe.Name, Kind: KindProbe, Shape: probe.Shape, Why: probe.Why, Open: probe.Open}, call{c, s.opts.Seed + 30011 + int64(i)})
		if probe.Large {
			if t.result.Detail = s.tooLarge(m, t); t.result.Detail != "" {
				t.calls = nil
			}
		} else {
			t.recalls, t.fence = 1, m.Fences
			if s.needsGraphs && m.Graphs {
				t.replays = 1
			}
		}
		if probe.Open {
			open = append(open, t)
		} else {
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
	return append(stated, open...), nil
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
	if slices.ContainsFunc(first.Inputs, func(in reference.Input) bool { return !in.Dynamic && !in.Prepared }) {
		t = probe("new-constants", "new values at the addresses of the inputs that a graph holds fixed", 40031, first)
		t.result.Open, t.recalls, t.newConstants = true, 1, true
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

// beyondPlans reports whether the row is a launch plan and the case has other
// axes than the validator's shapes. A plan names axes by number, so it cannot serve both.
func (s *subject) beyondPlans(c *reference.Case) bool {
	if s.opts.Row == nil || len(s.opts.Row.AOTExports) == 0 || len(s.def.Shapes) == 0 {
		return false
	}
	usual, err := s.def.Case(c.Config, s.def.Shapes[0])
	return err == nil && !slices.EqualFunc(c.Inputs, usual.Inputs, func(a, b reference.Input) bool { return len(a.Shape) == len(b.Shape) })
}

// tooLarge says why a probe of gigabytes is not to run, or is empty.
func (s *subject) tooLarge(m Machine, t *trial) string {
	switch {
	case m.Device != CUDA:
		return "it runs on CUDA only"
	case !s.opts.Large && !s.opts.Strict && s.opts.Case != t.result.Name:
		return "it takes seconds, and runs with --large or --strict"
	case 4*int64(t.calls[0].Bytes()) > m.Memory || 2*int64(t.bytes()) > memory.Available():
		return "there is not enough free memory"
	}
	return ""
}
