package verify

import (
	"fmt"
	"slices"

	"github.com/cacheon-go/cacheon/problem"
)

// conclude gathers the trials' results and decides the row twice: ours counts
// every trial, and theirs only the validator's.
func (j *judge) conclude(p *plan, probes []*trial) {
	row := j.row
	j.firstMisfit = p.firstMisfit
	chosen := func(t *trial) bool { return j.opts.Case == "" || j.opts.Case == t.result.Name }
	ours, theirs := row.Outcome, row.ParityOutcome
	for _, t := range slices.Concat(p.trials, probes) {
		switch c := *t.result; {
		case !chosen(t):
		case t.kind != KindProbe:
			row.Cases = append(row.Cases, c)
			ours, theirs = worse(ours, c.Outcome), worse(theirs, c.ParityOutcome)
		case c.Open && c.Outcome == Fail && j.opts.Case == "":
			row.Probes = append(row.Probes, c) // The contract leaves this open, so it only warns.
		default:
			row.Probes = append(row.Probes, c)
			ours = worse(ours, c.Outcome)
		}
	}
	if p.outOfContext || j.opts.Case != "" && len(row.Cases)+len(row.Probes) == 0 {
		row.Outcome, row.ParityOutcome = NotApplicable, NotApplicable
		return
	}

	// With none of the validator's shapes to go by, the probes are the proof.
	proof := p.trials
	if len(p.singles) == 0 || len(row.Cases) == 0 {
		proof = probes
	}
	if j.needsGraphs && row.Machine.Graphs && ours != NotRun && !slices.ContainsFunc(j.runnable(proof), func(t *trial) bool {
		return t.replays > 0 && t.result.Replay != PhasePassed && !t.result.Open
	}) {
		row.Graph = GraphsVerified
	}
	if row.Graph == GraphsNotVerified {
		if ours == Pass {
			ours = NumericalPass
		}
		if theirs == Pass {
			theirs = NumericalPass
		}
	}
	if j.opts.Case == "" {
		if refusal, refused := j.domainRefusal(p, ours); refused {
			row.Uncovered, row.Problems, theirs = p.uncovered, append(row.Problems, refusal), Fail
			if refusal.Severity == problem.Error {
				ours = Fail
			}
		}
	}
	if len(j.problems) > 0 {
		ours = Fail
	}
	if m := row.Machine; m.Device == CUDA && j.needsGraphs && !m.Graphs {
		row.Problems = append(row.Problems, problem.Warnf("graphs_not_verified", "%d ranks share %d GPU(s) over %s, so graphs were not verified", row.Ranks, m.GPUs, m.Backend).
			WithFix("Verify with a GPU for each rank."))
	}
	undecided := func(o Outcome) Outcome {
		if o == NotRun {
			return NoDecision
		}
		return o
	}
	row.Outcome, row.ParityOutcome = undecided(ours), undecided(theirs)
}

// domainRefusal returns the problem of a domain that the validator's shapes cannot
// cover. It is only a warning if probes have tested the kernel instead.
func (j *judge) domainRefusal(p *plan, ours Outcome) (problem.Problem, bool) {
	var refusal problem.Problem
	switch {
	case p.uncovered != "":
		refusal = problem.Errorf("domain_uncovered", "the validator fails %s: %s", j.label(), p.uncovered).
			WithFix("Give each range a maximum, and declare fewer or smaller sizes.")
	case len(p.singles) == 0:
		refusal = problem.Errorf("no_applicable_shape", "the validator fails %s, since none of its shapes lies in the declared domain (%s)", j.label(), p.firstMisfit.why).
			WithFix("%s", p.firstMisfit.advice())
	default:
		return refusal, false
	}
	if ours != NotRun && ours != NotApplicable {
		refusal.Severity, refusal.ValidatorRefuses = problem.Warning, true
	}
	return refusal.At(j.metadata, 0), true
}

// report returns the report of this judge's row alone.
func (j *judge) report() (*Report, error) {
	r := &Report{Seed: j.opts.Seed}
	if err := r.gather([]*judge{j}, j.opts); err != nil {
		return nil, err
	}
	return r, nil
}

// gather completes the report with the judges' rows.
func (r *Report) gather(judges []*judge, opts Options) error {
	withhold(judges)
	for _, j := range judges {
		r.Rows = append(r.Rows, *j.row)
	}
	r.Graphs = judgeGraphs(r.Rows)
	r.conclude(opts)
	if opts.Case != "" {
		r.Graphs = judgeGraphs(nil)
		if !slices.ContainsFunc(r.Rows, func(row Row) bool { return len(row.Cases)+len(row.Probes) > 0 || row.Outcome == NoDecision }) {
			return fmt.Errorf("no case or probe is named %q: the names are shape-0, shape-1 and so on, burst, graph-sequence, and those of the probes, which a JSON report lists", opts.Case)
		}
	}
	if r.Outcome == NotApplicable {
		p := problem.Errorf("not_applicable", "no bundle variant is applicable to the selected verify context")
		if len(judges) > 0 && len(judges[0].row.Cases) > 0 {
			p.Fix = fmt.Sprintf("Choose a device, dtype, model and world size that a variant declares. The first says: %s.", judges[0].firstMisfit.why)
		}
		r.Problems = slices.Insert(r.Problems, 0, p)
	}
	return nil
}

// undecided records why some of the bundle cannot be judged here.
func (r *Report) undecided(why ...problem.Problem) {
	r.Outcome, r.ParityOutcome, r.Problems = NoDecision, worse(r.ParityOutcome, NoDecision), append(r.Problems, why...)
}

// conclude derives the report's outcomes and problems from its rows and its own problems.
func (r *Report) conclude(opts Options) {
	r.Outcome, r.ParityOutcome = worse(r.Outcome, NotApplicable), worse(r.ParityOutcome, NotApplicable)
	for i := range r.Rows {
		row := &r.Rows[i]
		opts.viewRow(row)
		found := slices.Clone(row.Problems)
		for _, c := range slices.Concat(row.Cases, row.Probes) {
			for _, p := range c.Problems {
				if !found.Has(p.Code) {
					found = append(found, p)
				}
			}
		}
		if opts.Strict && row.Outcome.Passed() && len(found.Warnings()) > 0 {
			row.Outcome = Fail
		}
		for _, p := range found {
			if !slices.Contains(r.Problems, p) {
				r.Problems = append(r.Problems, p)
			}
		}
		r.Outcome, r.ParityOutcome = worse(r.Outcome, row.Outcome), worse(r.ParityOutcome, row.ParityOutcome)
	}
	if opts.Strict && len(r.Problems.Warnings()) > 0 {
		r.Problems = r.Problems.Strict()
		if r.Outcome.Passed() {
			r.Outcome = Fail
		}
	}
	r.Problems = slices.Concat(r.Problems.Errors(), r.Problems.Warnings())
	if r.Rows == nil {
		r.Rows = []Row{}
	}
}
