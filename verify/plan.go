package verify

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/text/canonjson"
	"github.com/cacheon-go/cacheon/verify/internal/memory"
	"github.com/cacheon-go/cacheon/verify/reference"
)

// graphReplays is how many replays prove a graph.
const graphReplays = 3

// A call is one call of the entry, before it has values.
type call struct {
	*reference.Case
	seed int64
}

// A trial is the work behind one [Case]. It has no calls if the case is not to run.
type trial struct {
	kind   CaseKind
	result *Case
	calls  []call
	// recalls and replays count the eager calls and graph launches that follow
	// each call, on new values. With replays, calls are taken one at a time.
	recalls, replays int
	fence            bool
	// ownWeights gives each call its own prepare, even for equal shapes.
	ownWeights bool
	// newConstants also gives new values to the inputs that a graph holds fixed, but for prepared ones.
	newConstants bool
	// graphsMissing marks a case that needs graphs on a machine without them.
	graphsMissing bool
}

func newTrial(c Case, calls ...call) *trial {
	c.Outcome, c.Eager, c.Capture, c.Replay = cmp.Or(c.Outcome, NotRun), PhaseNotRun, PhaseNotRun, PhaseNotRun
	if c.Kind != KindProbe {
		c.ParityOutcome = c.Outcome
	}
	return &trial{kind: c.Kind, result: &c, calls: calls}
}

// bytes estimates the host memory that the trial's binding holds.
func (t *trial) bytes() (n int) {
	for _, c := range t.calls {
		n += c.Bytes() * (c.Config.Ranks*(1+t.recalls+t.replays) + 1)
	}
	return n
}

// renews reports whether the input has new values in the trial's later calls.
func (t *trial) renews(in reference.Input) bool { return in.Dynamic || t.newConstants && !in.Prepared }

func (t *trial) sameWork(u *trial) bool {
	return t.replays == u.replays && slices.EqualFunc(t.calls, u.calls, func(a, b call) bool {
		return a.seed == b.seed && slices.Equal(a.Shape, b.Shape)
	})
}

// A plan holds the validator's cases for one row on one machine.
type plan struct {
	trials []*trial
	// singles are the calls of the shapes that apply.
	singles []call
	// outOfContext means that no shape applies, for reasons of the deployment.
	outOfContext bool
	uncovered    string
}

func (s *subject) plan(m Machine) (*plan, error) {
	cfg, p := s.configOn(m), &plan{outOfContext: true}
	extra, uncovered := s.def.ForDomain(cfg, s.domain)
	shapes := slices.Concat(s.def.Shapes, extra)
	p.uncovered = uncovered
	kind := KindSingle
	if s.def.Slot.Kind == catalog.Collective {
		kind = KindCollectiveSingle
	}
	for i, jittered := range reference.Jitter(shapes, s.opts.Seed) {
		c, out, err := s.fit(cfg, jittered, shapes[i])
		if err != nil {
			return nil, err
		}
		result := Case{Name: fmt.Sprintf("shape-%d", i), Kind: kind, Shape: c.Shape}
		first := call{c, s.opts.Seed + int64(i)}
		result.Digest = s.digest(kind, []call{first}, cfg.Graphs)
		p.outOfContext = p.outOfContext && out.context
		if out.detail != "" {
			result.Outcome, result.Detail = NotApplicable, out.detail
			p.trials = append(p.trials, newTrial(result))
			continue
		}
		t := newTrial(result, first)
		if s.needsGraphs && m.Graphs {
			t.replays = graphReplays
		}
		t.graphsMissing = s.needsGraphs && !m.Graphs
		p.trials, p.singles = append(p.trials, t), append(p.singles, first)
	}
	if kind == KindCollectiveSingle {
		p.trials = append(p.trials, s.sequences(p.singles, s.needsGraphs && m.Graphs)...)
	}
	return p, nil
}

// fit returns the jittered shape's case or, if only the plain shape lies in the domain, that one's.
func (s *subject) fit(cfg reference.Config, jittered, plain reference.Shape) (*reference.Case, misfit, error) {
	c, err := s.def.Case(cfg, jittered)
	if err != nil {
		return nil, misfit{}, err
	}
	out := s.misfit(c)
	if out.detail == "" {
		return c, out, nil
	}
	fallback, err := s.def.Case(cfg, plain)
	if err != nil {
		return nil, misfit{}, err
	}
	switch other := s.misfit(fallback); {
	case other.detail == "":
		return fallback, other, nil
	case s.def.Slot.Kind == catalog.Collective:
		return c, other, nil
	}
	return c, out, nil
}

func tokens(c call) int {
	n, _ := c.Call["num_tokens"].(int)
	return n
}

func tokenCounts(calls []call) int {
	counts := map[int]bool{}
	for _, c := range calls {
		counts[tokens(c)] = true
	}
	return len(counts)
}

// sequences returns a collective's burst and graph sequence, where the shapes allow them.
func (s *subject) sequences(singles []call, graphs bool) (trials []*trial) {
	sequence := func(name string, kind CaseKind, title string, seed int64, order, rounds int) *trial {
		calls := slices.SortedStableFunc(slices.Values(singles), func(a, b call) int { return order * (tokens(a) - tokens(b)) })
		for i := len(calls) - 2; i >= 0; i-- {
			calls = append(calls, calls[i])
		}
		counts := make([]string, len(calls))
		for i, c := range calls {
			counts[i] = strconv.Itoa(tokens(c))
		}
		calls = slices.Repeat(calls, rounds)
		for j := range calls {
			calls[j].seed = s.opts.Seed + seed + 7919*int64(j)
		}
		return newTrial(Case{
			Name: name, Kind: kind, Sequence: title + ": num_tokens " + strings.Join(counts, "->"),
			Digest: s.digest(kind, calls, kind == KindGraphSequence),
		}, calls...)
	}
	if tokenCounts(singles) >= 2 {
		trials = append(trials, sequence("burst", KindBurst, "burst x3", 10007, -1, 3))
	}
	if graphs && len(singles) >= 2 {
		t := sequence("graph-sequence", KindGraphSequence, "same-process cuda graphs", 20011, 1, 1)
		t.replays = graphReplays
		trials = append(trials, t)
	}
	return trials
}

// digest returns the validator's identity for a case, or "" if a call holds what JSON cannot.
func (s *subject) digest(kind CaseKind, calls []call, graphs bool) string {
	list := make([]any, len(calls))
	for i, c := range calls {
		d := maps.Clone(c.Call)
		d["architecture"], d["graph_mode"] = cmp.Or(c.Config.Architecture, "cpu"), "eager"
		if graphs {
			d["graph_mode"] = "cuda_graph"
		}
		if _, ok := d["world_size"]; !ok {
			d["tp_size"], d["world_size"] = cmp.Or(c.Config.TPSize, c.Config.WorldSize, 1), cmp.Or(c.Config.WorldSize, c.Config.TPSize, 1)
		} else if _, ok := d["tp_size"]; !ok {
			d["tp_size"] = d["world_size"]
		}
		list[i] = map[string]any{"descriptor": d, "ordinal": i}
	}
	text, err := canonjson.Marshal(map[string]any{
		"calls": list, "case_kind": string(kind), "domain": "cacheon.verification-case-descriptor.v1",
		"slot_id": s.def.Slot.ID, "variant_id": s.variant,
	})
	if err != nil {
		return ""
	}
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:])
}

// probes returns our own trials. Those that may only warn come last, so that a
// crash in one hides no failure.
func (s *subject) probes(m Machine, p *plan) ([]*trial, error) {
	if s.opts.Parity || p.outOfContext {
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

// runnable returns the trials that have work to do.
func (s *subject) runnable(trials []*trial) []*trial {
	return slices.DeleteFunc(slices.Clone(trials), func(t *trial) bool {
		return len(t.calls) == 0 || s.opts.Case != "" && s.opts.Case != t.result.Name
	})
}
