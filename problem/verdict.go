package problem

// A Verdict is the judgement on a bundle or on one part of it, such as a row, a
// case or a speed comparison. It is empty while there is none.
type Verdict string

// The verdicts. Only [Fail] blames the bundle.
const (
	Pass Verdict = "PASS"
	// NumericalPass means right results without the graph proof that the row needs.
	NumericalPass Verdict = "NUMERICAL_PASS"
	Fail          Verdict = "FAIL"
	// NoDecision means that something other than the bundle prevented a
	// verdict, such as a missing tool or a noisy measurement.
	NoDecision Verdict = "NO_DECISION"
)

// Passed reports whether v is [Pass] or [NumericalPass].
func (v Verdict) Passed() bool { return v == Pass || v == NumericalPass }
