package scan

import (
	"cmp"
	"slices"

	"github.com/cacheon-go/cacheon/internal/text/lines"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
)

// A Verdict sums up findings. A violation outranks a broken kernel, and warnings do not count.
type Verdict string

// The verdicts.
const (
	Clean    Verdict = "clean"
	Violated Verdict = "violation"
	Broken   Verdict = "broken_kernel"
)

// A Kind is a class of finding.
type Kind string

// The kinds of finding.
const (
	// Violation is something that a bundle may not hold.
	Violation Kind = "violation"
	// BrokenKernel is a Triton kernel that fails in the arena when it is first launched.
	BrokenKernel Kind = "broken_kernel"
	// Warning leaves the verdict as it is.
	Warning Kind = "warning"
)

// A Finding is one defect. Its severity is a warning for the kind [Warning], and otherwise an error.
type Finding struct {
	problem.Problem
	Kind Kind `json:"kind"`
	// Reachable says, for a broken kernel, whether the bundle may launch it.
	// When the source leaves that open, it is true. For any other kind it is false.
	Reachable bool `json:"reachable"`
}

// A Report is the result of a scan.
type Report struct {
	Verdict Verdict `json:"verdict"`
	// Findings are sorted by path, line and column.
	Findings []Finding `json:"findings"`
}

// Problems returns the findings as a gate should take them: a broken kernel
// that nothing can launch is only a warning.
func (r *Report) Problems() problem.List {
	list := make(problem.List, len(r.Findings))
	for i, f := range r.Findings {
		if list[i] = f.Problem; f.Kind == BrokenKernel && !f.Reachable {
			list[i].Severity = problem.Warning
		}
	}
	return list
}

func violation(p problem.Problem) Finding {
	p.Severity = problem.Error
	return Finding{Problem: p, Kind: Violation}
}

func warning(p problem.Problem) Finding {
	p.Severity, p.Extra = problem.Warning, !p.ValidatorRefuses
	return Finding{Problem: p, Kind: Warning}
}

func newReport(t *manifest.Tree, findings []Finding) *Report {
	tables := lines.Tables{Files: t}
	for i := range findings {
		tables.Complete(&findings[i].Problem)
	}
	slices.SortStableFunc(findings, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column),
			cmp.Compare(a.Code, b.Code), cmp.Compare(a.Message, b.Message))
	})
	r := &Report{Verdict: Clean, Findings: append([]Finding{}, slices.Compact(findings)...)}
	for _, f := range r.Findings {
		if f.Kind == Violation {
			r.Verdict = Violated
		} else if f.Kind == BrokenKernel && r.Verdict == Clean {
			r.Verdict = Broken
		}
	}
	return r
}
