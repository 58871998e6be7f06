package intake

import (
	"cmp"
	"slices"

	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify"
)

// A GateStatus says how a bundle fared at a gate.
type GateStatus string

// The statuses of a gate. One that could not be run is never passed.
const (
	GatePassed GateStatus = "passed"
	GateFailed GateStatus = "failed"
	GateNotRun GateStatus = "not_run"
)

// A Gate is one step of the checklist.
type Gate struct {
	// Name is package, resolve, arena, scan, replay, copy, compile, verify or graphs.
	Name   string     `json:"name"`
	Status GateStatus `json:"status"`
	// Note says in a line what was found, or why the gate was not run.
	Note string `json:"note,omitempty"`
	// Next is the step to take if the gate did not pass.
	Next     string       `json:"next,omitempty"`
	Problems problem.List `json:"problems"`
}

// A Report is the answer of [Check].
type Report struct {
	// OK says that no gate failed and that the numerics were verified, unless
	// the check was Static and so left them out.
	OK     bool `json:"ok"`
	Static bool `json:"static,omitempty"`
	// Decision is [Fail] if a gate failed, [NoDecision] if the numerics could not
	// be verified at all, and otherwise [Pass]. It says nothing of speed.
	Decision problem.Verdict `json:"decision"`
	Hash     string          `json:"hash,omitempty"`
	Target   string          `json:"target,omitempty"`
	// Rules and Notice are as in a resolve.Resolution.
	Rules  string `json:"rules"`
	Notice string `json:"notice,omitempty"`
	// ArenaDigest identifies the arena for which the bundle was checked.
	ArenaDigest string `json:"arena_digest,omitempty"`
	Gates       []Gate `json:"gates"`
	// Verify is the whole report behind the verify and graphs gates, if they ran.
	Verify *verify.Report `json:"verify,omitempty"`
}

// Gate returns the gate with the name; a name that is unknown has not run.
func (r *Report) Gate(name string) Gate {
	if i := slices.IndexFunc(r.Gates, func(g Gate) bool { return g.Name == name }); i >= 0 {
		return r.Gates[i]
	}
	return Gate{Name: name, Status: GateNotRun}
}

// ScreenResult returns the report as the result of a screen, for [Rules.Record].
// Its reason is the first error, or why the numerics were not verified. It names
// the bundle, so that no other submission takes it; if no bundle could be read, none does.
func (r *Report) ScreenResult() Result {
	res := Result{Stage: Screen, Decision: r.Decision, Hash: cmp.Or(r.Hash, "unknown"), Arena: r.ArenaDigest}
	for _, g := range r.Gates {
		if failures := g.Problems.Errors(); g.Status == GateFailed && len(failures) > 0 {
			res.Reason = failures[0].String()
			return res
		}
	}
	if r.Decision == NoDecision {
		res.Reason = r.Gate("verify").Note
	}
	return res
}

func (r *Report) conclude() {
	switch {
	case slices.ContainsFunc(r.Gates, func(g Gate) bool { return g.Status == GateFailed }):
		r.Decision = Fail
	case r.Gate("verify").Status != GatePassed:
		r.OK, r.Decision = r.Static, NoDecision
	default:
		r.OK, r.Decision = true, Pass
	}
}

// judged returns a gate that has run: failed if a problem is an error.
func judged(note string, problems problem.List) Gate {
	if problems.Err() != nil {
		return Gate{Status: GateFailed, Note: note, Problems: problems}
	}
	return Gate{Status: GatePassed, Note: note, Problems: problems}
}

func notRun(why, next string) Gate { return Gate{Status: GateNotRun, Note: why, Next: next} }
