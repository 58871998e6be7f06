package node

import (
	"cmp"
	"slices"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/unrun"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify"
)

// report returns a result for each row of the manifest. Failed is why the bundle
// fails, and refused is why the validator's audit would stop; either may be nil.
func (t *trial) report(failed, refused *failure, ran unrun.Record) []verify.Row {
	rows := make([]verify.Row, len(t.rows))
	for i, declared := range t.rows {
		tally := &t.tallies[i]
		tally.Model, tally.ModelName, tally.SGLang = t.model.String(), t.model.name, t.served.SGLang
		rows[i] = verify.Row{
			Slot: declared.Slot, Variant: declared.Variant, DType: t.opts.DType, Ranks: ranksOf(t.opts), Machine: t.machine,
			Outcome: verify.NumericalPass, ParityOutcome: cmp.Or(tally.audit, verify.NotApplicable), Graph: verify.GraphsNotVerified,
			Node: &tally.NodeRun, Cases: append([]verify.Case{}, tally.cases...), Probes: []verify.Case{}, Problems: problem.List{},
		}
		if failed != nil {
			stopped(&rows[i], i, failed, refused)
			if refused == nil && tally.audit == verify.NoDecision {
				rows[i].Problems = append(rows[i].Problems, t.notCovered(i))
			}
		} else {
			t.finished(&rows[i], i)
		}
	}
	t.reportGraphs(rows)
	first := slices.IndexFunc(rows, func(row verify.Row) bool { return row.Outcome.Passed() })
	if failed != nil || first < 0 {
		return rows
	}
	if found := unrun.Find(t.bundle, t.arena, unrun.Run{Rows: t.ranRows(), Record: ran, Architecture: cmp.Or(t.machine.Architecture, t.machine.Interpreted), Captured: t.captured}); len(found) > 0 {
		// The first row whose source holds the code answers for it.
		if i := slices.IndexFunc(t.rows, func(row manifest.Row) bool { return row.Source == found[0].Path }); i >= 0 && rows[i].Outcome.Passed() {
			first = i
		}
		for i := range found {
			found[i].Extra = true
		}
		rows[first].Outcome, rows[first].Problems = verify.NoDecision, append(rows[first].Problems, found...)
	}
	return rows
}

func (t *trial) ranRows() (rows []manifest.Row) {
	for i, row := range t.rows {
		if t.tallies[i].Calls > 0 {
			rows = append(rows, row)
		}
	}
	return rows
}

// stopped completes a row of a run that a failure cut short.
func stopped(row *verify.Row, index int, failed, refused *failure) {
	row.Outcome = verify.NoDecision
	ours := max(failed.row, 0) == index
	// One problem serves both answers if the validator stops for the same reason.
	shared := ours && refused != nil && refused.Code == failed.Code && max(refused.row, 0) == index
	if ours {
		row.Outcome, row.Problems = failed.outcome, problem.List{extra(failed.Problem, !shared)}
		if last := len(row.Cases) - 1; last >= 0 && row.Cases[last].Name == failed.batch {
			c := &row.Cases[last]
			c.Outcome, c.Eager, c.Detail, c.Saved = failed.outcome, verify.PhaseCandidateFailed, failed.Message, failed.saved
			if refused == nil || refused.batch != failed.batch {
				c.ParityOutcome = verify.Pass
			}
		}
		for _, note := range failed.notes {
			row.Problems = append(row.Problems, extra(note, !shared))
		}
	}
	if refused == nil {
		return
	}
	if row.ParityOutcome = verify.NoDecision; max(refused.row, 0) == index {
		row.ParityOutcome = refused.outcome
		if !shared {
			row.Problems = append(row.Problems, refused.Problem)
		}
	}
}

// finished completes a row of a run that served the whole workload.
func (t *trial) finished(row *verify.Row, index int) {
	declared, tally := t.rows[index], t.tallies[index]
	add := func(p problem.Problem) { row.Problems = append(row.Problems, p.In(declared.Place())) }
	addressRan := slices.ContainsFunc(t.ranRows(), func(other manifest.Row) bool { return other.Slot == declared.Slot })
	inArena := declared.Domain.Set("dtype").Contains(string(t.arena.DType)) &&
		(t.arena.Architecture == "" || declared.Domain.Set("architecture").Contains(t.arena.Architecture))
	switch seen, called := t.seen[declared.Slot]; {
	case tally.Calls > 0:
		if row.ParityOutcome == verify.NotApplicable && !slices.ContainsFunc(t.rows, func(other manifest.Row) bool {
			return other.Slot == declared.Slot && other.Domain.Set("graph_mode").Contains("eager")
		}) {
			row.ParityOutcome = verify.NoDecision
		}
		if row.ParityOutcome == verify.NoDecision {
			row.Outcome = verify.NoDecision
			add(t.notCovered(index))
		} else if tally.OwnCalls == 0 {
			add(extra(problem.Warnf("node_only_stock", "each of the %d calls of %s also ran the module's stock forward, so it cannot be faster", tally.Calls, declared.Slot), true))
		}
	case !slices.ContainsFunc(t.served.Modules, func(m module) bool { return catalog.Address(declared.Slot).Matches(m.Name) && !m.Container }):
		row.Outcome, row.ParityOutcome = verify.Fail, verify.NoDecision
		add(problem.Errorf(codeNeverExecuted, "%s only holds other modules, and has no forward for the engine to call", declared.Slot).
			WithFix("Name those modules, as in %s.*", declared.Slot))
	case !called:
		row.Outcome, row.ParityOutcome = verify.NoDecision, verify.NoDecision
		add(problem.Errorf("audit_not_covered", "SGLang never calls %s with a tensor when it serves %s here", declared.Slot, t.model).
			WithFix("Name a module above it that is called."))
	case addressRan && (!inArena || t.isArenas()):
		row.Outcome, row.ParityOutcome = verify.NotApplicable, verify.NotApplicable
	default:
		if row.Outcome, row.ParityOutcome = verify.NoDecision, verify.NoDecision; addressRan {
			// The validator is content once any variant of the address has run.
			row.ParityOutcome = verify.NotApplicable
		}
		add(extra(problem.Errorf(unrun.Code, "no call went to the variant %q of %s: on %s its calls have %s, which are outside its domain", declared.Variant, declared.Slot, t.model, seen).
			WithFix("%s", t.rightModel(true)), addressRan))
	}
}

// notCovered says why the validator's audit gives no decision on a row.
func (t *trial) notCovered(index int) problem.Problem {
	row, windows := t.rows[index], count(t.tallies[index].Windows, "window")
	return problem.Errorf("audit_not_covered", "the audit closed %s for %s, and needs %d", windows, row.Slot, t.policy.MinWindows).
		In(row.Place()).WithFix("The audit sees eager calls alone, so a variant must serve those.")
}

// extra marks p as a finding that the validator would not make, if ours is true. The parity view leaves those out.
func extra(p problem.Problem, ours bool) problem.Problem {
	p.Extra = ours
	return p
}
