package verify

import (
	"fmt"
	"strings"

	"github.com/cacheon-go/cacheon/problem"
)

// failCall records a finding about one rank's side of one call.
func (a *attempt) failCall(c *boundCall, rank int, validatorToo bool, p problem.Problem) {
	if a.result.Problems.Has(p.Code) {
		return
	}
	where := ""
	if len(c.ranks) > 1 {
		where = fmt.Sprintf("rank %d: ", rank)
	}
	if a.result.Sequence != "" {
		where += fmt.Sprintf("shape %v: ", c.Shape)
	}
	p.Message = where + a.stage + p.Message
	a.save(c)
	a.fail(p, validatorToo)
}

// fail records the candidate's failure. If the validator would not see it,
// only our own outcome changes.
func (a *attempt) fail(p problem.Problem, validatorToo bool) {
	r := a.result
	if validatorToo || a.trial.kind == KindProbe {
		*a.phase = PhaseCandidateFailed
	}
	if validatorToo && a.trial.kind != KindProbe {
		r.ParityOutcome, r.Detail = Fail, ""
	}
	if r.Open {
		p.Severity = problem.Warning
	}
	r.Outcome = Fail
	a.note(p)
}

// undecided records that the environment kept the case from a verdict. An open
// probe could only have warned, so it counts as not run.
func (a *attempt) undecided(p problem.Problem) {
	r := a.result
	if r.Open && r.Outcome != Fail {
		*a.phase, r.Outcome, r.Detail = PhaseInfrastructureFailed, NotRun, p.Message
		return
	}
	*a.phase, r.Outcome, r.Detail = PhaseInfrastructureFailed, worse(r.Outcome, NoDecision), ""
	if a.trial.kind != KindProbe {
		r.ParityOutcome = NoDecision
	}
	a.note(p)
}

// note adds a problem that names its case and says how to run it again.
func (a *attempt) note(p problem.Problem) {
	r := a.result
	if r.Detail == "" {
		r.Detail = p.Message
	}
	if p.Path == "" {
		p.Path = a.source
	}
	if len(a.replies) > 0 && a.replies[0].Tuned != "" {
		p.Fix = strings.TrimLeft(p.Fix+"\nAutotuned configurations take turns, and this call ran "+a.replies[0].Tuned+". Keep only that one to see this again.", "\n")
	}
	if a.unlisted {
		r.Problems = append(r.Problems, p)
		return
	}
	subject := "case " + r.Name
	if r.Kind == KindProbe {
		subject = fmt.Sprintf("probe %s (%s)", r.Name, r.Why)
		if refused := p.Code == string(FaultRaised) || p.Code == string(FaultCompile); refused && len(a.trial.calls) > 0 {
			p.Fix = strings.Trim(p.Fix+"\n"+a.refusalAdvice(a.trial.calls[0]), "\n")
		}
	}
	p.Message = fmt.Sprintf("%s [%s, %s]", p.Message, a.label(), subject)
	again := fmt.Sprintf("Run this case alone with --case %s --seed %d; --save DIR keeps its tensors.", r.Name, a.opts.Seed)
	if r.Saved != "" {
		again = "The call's tensors are in " + r.Saved + "."
	}
	p.Fix = strings.TrimLeft(p.Fix+"\n"+again, "\n")
	r.Problems = append(r.Problems, p)
}
