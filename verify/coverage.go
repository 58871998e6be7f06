package verify

import (
	"cmp"
	"context"
	"slices"

	"github.com/cacheon-go/cacheon/internal/unrun"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
)

// A Coverage says which of a bundle's code ran. Its fields Lines, Entered (functions)
// and Launched (Triton kernels) each map a path in the bundle to line numbers.
type Coverage = unrun.Record

// bundleOf returns the bundle whose Python a kernel runs, or nil.
func bundleOf(k Kernel) *manifest.Bundle {
	if source, ok := k.(interface{ Bundle() *manifest.Bundle }); ok {
		return source.Bundle()
	}
	return nil
}

// covered describes what this judge ran.
func (j *judge) covered() unrun.Run {
	m := j.row.Machine
	run := unrun.Run{Architecture: cmp.Or(m.Architecture, m.Interpreted), Captured: m.Graphs && j.needsGraphs, Record: j.ran}
	if j.opts.Row != nil {
		run.Rows = []manifest.Row{*j.opts.Row}
	}
	return run
}

// excuse turns a failure into NO_DECISION if it only shows that this is not the
// arena's machine, as when the bundle's own code refuses to run without a GPU.
func (j *judge) excuse(f *failure) {
	if j.bundle == nil || f.Blame == BlameInfrastructure {
		return
	}
	if m := j.row.Machine; j.asArena && m.Device == CUDA && m.Architecture != j.opts.Arena.Architecture {
		f.Kind, f.Blame, f.Fix = unrun.Code, BlameInfrastructure, "Verify it on an "+j.opts.Arena.Architecture+" GPU."
		f.Message = "the variant is for the arena's GPU, and does not run on this one: " + f.Message
		return
	}
	if f.Kind != FaultRaised && f.Kind != FaultLoad || len(f.Trace) == 0 {
		return
	}
	at := f.Trace[len(f.Trace)-1]
	if p, ok := unrun.Refusal(j.bundle, j.opts.Arena, j.covered(), at.Path, at.Line); ok {
		f.Kind, f.Blame, f.Message, f.Fix = unrun.Code, BlameInfrastructure, p.Message+" ("+f.Message+")", p.Fix
	}
}

// withhold turns a row's pass into NO_DECISION if the arena would run code of it
// that none of the rows ran here.
func withhold(judges []*judge) {
	var all Coverage
	for _, j := range judges {
		all.Add(j.ran)
	}
	for _, j := range judges {
		if j.bundle == nil || !j.thorough || j.opts.Case != "" || !j.row.Outcome.Passed() {
			continue
		}
		run := j.covered()
		found := unrun.InCode(j.bundle, j.opts.Arena, run)
		if len(found) > 0 && len(judges) > 1 {
			run.Record = all
			found = unrun.InCode(j.bundle, j.opts.Arena, run)
		}
		// The session names the parts that it never runs, such as a patch to a dependency.
		for i, p := range j.row.Problems {
			if p.Code == "not_exercised" {
				j.row.Outcome, j.row.Problems[i].Severity = NoDecision, problem.Error
			}
		}
		if len(found) > 0 {
			j.row.Outcome, j.row.Problems = NoDecision, append(j.row.Problems, found...)
		}
	}
}

// verifyAsArena runs a row that does not apply here, but would in the arena, on the
// calls that the arena would route to it. The validator's verify skips such a row,
// so its cases count as probes.
func (j *judge) verifyAsArena(ctx context.Context, open func() (Kernel, error)) error {
	if !j.thorough || j.row.ParityOutcome != NotApplicable {
		return nil
	}
	opts, arena := j.opts, j.opts.Arena
	opts.WorldSize = cmp.Or(opts.WorldSize, opts.TPSize, arena.WorldSize)
	opts.TPSize = cmp.Or(opts.TPSize, opts.WorldSize)
	if models := j.domain.Set("model").Texts(); models != nil {
		opts.Model = cmp.Or(opts.Model, arena.Model)
	}
	there, err := newJudge(j.def.Slot, opts)
	if err != nil {
		return nil // The arena cannot run this slot either.
	}
	there.asArena = true
	if p, err := there.plan(Machine{Device: CUDA}); err != nil || p.outOfContext {
		return err
	}
	// Code that is built for one GPU says nothing on another.
	if row := opts.Row; len(row.CUDASources)+len(row.AOTExports) > 0 && j.row.Machine.Architecture != arena.Architecture {
		j.row.Outcome = NoDecision
		j.row.Problems = append(j.row.Problems, problem.Errorf(unrun.Code, "%s is declared for the arena's %s, and cannot be run here", j.label(), arena.Architecture).
			In(row.Place()).WithFix("Verify it on an %s GPU.", arena.Architecture))
		return nil
	}
	if err := there.verifyNew(ctx, open); err != nil {
		return err
	}
	for _, c := range slices.Concat(there.row.Cases, there.row.Probes) {
		if c.Outcome != NotApplicable {
			c.Kind, c.Why, c.ParityOutcome, c.Digest = KindProbe, cmp.Or(c.Why, "a call that the arena would route to this variant"), "", ""
			j.row.Probes = append(j.row.Probes, c)
		}
	}
	j.bundle, j.ran = there.bundle, there.ran
	j.row.Machine, j.row.Outcome, j.row.Graph, j.row.Problems = there.row.Machine, there.row.Outcome, there.row.Graph, there.row.Problems
	return nil
}
