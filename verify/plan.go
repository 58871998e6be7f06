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
	// newConstants also gives new values to the inputs that a graph holds fixed,
	// unless they are prepared weights.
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

// sameWork reports whether a binding made for t also serves u.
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
	// firstMisfit is why the first shape does not apply, if it does not.
	firstMisfit misfit
	// uncovered is why the validator cannot cover the declared domain, if it cannot.
	uncovered string
}

// plan lists the validator's cases, with its jitter and its seeds.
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
		if i == 0 {
			p.firstMisfit = out
		}
		if !out.fits() {
			result.Outcome, result.Detail = NotApplicable, out.String()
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
	given, err := s.given(m, p)
	p.trials = append(p.trials, given...)
	return p, err
}

// fit returns the jittered shape's case or, if only the plain shape lies in the domain, that one's.
func (s *subject) fit(cfg reference.Config, jittered, plain reference.Shape) (*reference.Case, misfit, error) {
	c, err := s.def.Case(cfg, jittered)
	if err != nil {
		return nil, misfit{}, err
	}
	out := s.misfit(c)
	if out.fits() {
		return c, out, nil
	}
	fallback, err := s.def.Case(cfg, plain)
	if err != nil {
		return nil, misfit{}, err
	}
	switch other := s.misfit(fallback); {
	case other.fits():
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

// tokenCounts returns how many different token counts the calls have.
func tokenCounts(calls []call) int {
	counts := map[int]bool{}
	for _, c := range calls {
		counts[tokens(c)] = true
	}
	return len(counts)
}

// sequences returns a collective's burst and graph sequence, where the shapes allow them.
func (s *subject) sequences(singles []call, graphs bool) (trials []*trial) {
	// A sequence visits the token counts in one direction and comes back. The
	// offsets of the seeds are the validator's.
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

// runnable returns the trials that have work to do.
func (s *subject) runnable(trials []*trial) []*trial {
	return slices.DeleteFunc(slices.Clone(trials), func(t *trial) bool {
		return len(t.calls) == 0 || s.opts.Case != "" && s.opts.Case != t.result.Name
	})
}
