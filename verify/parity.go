package verify

import "github.com/cacheon-go/cacheon/problem"

// view returns problems as the options ask to see them. Under Parity those are
// the validator's alone, as they stand once it has passed the given stage.
func (o Options) view(list problem.List, through problem.Stage) problem.List {
	if o.Parity {
		return list.Parity(through)
	}
	return list
}

// viewRow is view for a judged row, whose outcome under Parity is the validator's.
func (o Options) viewRow(row *Row) {
	if o.Parity {
		row.Outcome, row.Problems = row.ParityOutcome, row.Problems.Parity(problem.StageVerify)
		for i := range row.Cases {
			if c := &row.Cases[i]; c.Kind == KindBatch && c.ParityOutcome == Pass {
				c.Outcome, c.Eager, c.Detail, c.Saved = Pass, PhasePassed, "", ""
			}
		}
	}
}

// failsLater reports whether the warnings of an admitted bundle make its
// ParityOutcome a failure. Under Parity they do not: the validator's own verify
// command accepts what only its build refuses.
func (o Options) failsLater(admitted problem.List) bool {
	return !o.Parity && admitted.ForValidator().Err() != nil
}
