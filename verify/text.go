package verify

import (
	"fmt"
	"math"
	"strings"

	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify/compare"
)

// String formats the row in the validator's layout: a heading, a line for each
// of its cases, then a count of the probes and the first few that failed. It is
// safe to print.
func (r Row) String() string {
	const shown = 4
	if r.Node != nil {
		return r.nodeString()
	}
	if r.Schedule != nil {
		return r.scheduleString()
	}
	var lines []string
	count := func(cases []Case, o Outcome) (n int) {
		for _, c := range cases {
			if c.Outcome == o {
				n++
			}
		}
		return n
	}
	skipped := count(r.Cases, NotApplicable)
	head := fmt.Sprintf("[%s] %s dtype=%s graph=%s coverage=%d/1 n/a=%d", label(r.Outcome), r.Slot, r.DType, r.Graph, len(r.Cases)-skipped, skipped)
	if r.Uncovered != "" {
		head += fmt.Sprintf(" domain_coverage=INCOMPLETE (%s)", r.Uncovered)
	}
	if r.Machine.Interpreted != "" {
		head += " interpreted=" + r.Machine.Interpreted
	}
	if r.ParityOutcome != r.Outcome {
		head += " parity=" + label(r.ParityOutcome)
	}
	lines = append(lines, head)
	for _, c := range r.Cases {
		lines = append(lines, "  "+c.String())
	}
	if len(r.Probes) > 0 {
		passed, failed := count(r.Probes, Pass), count(r.Probes, Fail)
		line := fmt.Sprintf("  probes: %d passed, %d failed", passed, failed)
		if rest := len(r.Probes) - passed - failed; rest > 0 {
			line += fmt.Sprintf(", %d not run", rest)
		}
		lines = append(lines, line)
		var more []string
		listed := 0
		for _, c := range r.Probes {
			if c.Outcome != Fail {
				if strings.HasPrefix(c.Name, givenPrefix) {
					lines = append(lines, "  "+c.String())
				}
				continue
			}
			if listed++; listed <= shown {
				lines = append(lines, "  "+c.String())
			} else {
				more = append(more, c.Name)
			}
		}
		if len(more) > 0 {
			lines = append(lines, "  also failed: "+strings.Join(more, ", "))
		}
	}
	for i, line := range lines {
		lines[i] = problem.Escape(line)
	}
	return strings.Join(lines, "\n")
}

func label(o Outcome) string {
	if o == NotApplicable {
		return "N/A"
	}
	return string(o)
}

// String formats the case on one line. It is safe to print.
func (c Case) String() string {
	var b strings.Builder
	switch {
	case c.Outcome == Pass:
		b.WriteString("ok ")
	case c.Outcome == Fail && c.Open:
		b.WriteString("warn")
	default:
		b.WriteString(label(c.Outcome))
	}
	if c.Kind == KindProbe {
		b.WriteString(" probe=" + c.Name)
	}
	if c.Sequence != "" {
		fmt.Fprintf(&b, " shape={'sequence': '%s'}", c.Sequence)
	} else {
		fmt.Fprintf(&b, " shape=%v", c.Shape)
	}
	if r := c.Comparison; r != nil {
		fmt.Fprintf(&b, " max_abs=%s max_rel=%s", scientific(r.MaxAbs), scientific(r.MaxRel))
		switch {
		case r.Metric == "cosine":
			fmt.Fprintf(&b, " cos=%.5f", r.Score)
		case r.Metric == "overlap":
			fmt.Fprintf(&b, " overlap=%.4f", r.Score)
		case r.Score < 1:
			fmt.Fprintf(&b, " ratio=%.4f", r.Score)
		}
	}
	if c.Replays > 0 {
		fmt.Fprintf(&b, " graph_replays=%d", c.Replays)
	}
	if c.Detail != "" {
		first, _, _ := strings.Cut(c.Detail, "\n")
		b.WriteString("  " + first)
	}
	return problem.Escape(b.String())
}

func scientific(v compare.Float) string {
	switch {
	case math.IsInf(float64(v), 0):
		return "inf"
	case math.IsNaN(float64(v)):
		return "nan"
	}
	return fmt.Sprintf("%.3e", v)
}

func (r Row) nodeString() string {
	n := r.Node
	head := fmt.Sprintf("[%s] %s dtype=%s graph=%s", label(r.Outcome), r.Slot, r.DType, r.Graph)
	if r.Machine.Interpreted != "" {
		head += " interpreted=" + r.Machine.Interpreted
	}
	if r.ParityOutcome != r.Outcome {
		head += " parity=" + label(r.ParityOutcome)
	}
	lines := []string{head, fmt.Sprintf("  on %s, in SGLang %s: modules=%d batches=%d", n.Model, n.SGLang, n.Modules, len(r.Cases))}
	if n.Calls > 0 {
		lines = append(lines, fmt.Sprintf("  %d of %d calls ran the bundle's own code; worst accepted row=%.2g; audit windows=%d, the worst at %.0f%%",
			n.OwnCalls, n.Calls, n.WorstError, n.Windows, 100*n.WorstShare))
	}
	if n.Replayed > 0 && r.Machine.Device == CUDA {
		lines = append(lines, fmt.Sprintf("  %d of those calls were replays of SGLang's decode graphs", n.Replayed))
	} else if n.Replayed > 0 {
		lines = append(lines, fmt.Sprintf("  %d of those calls were replays of a simulated capture, which is no graph proof", n.Replayed))
	}
	for _, c := range r.Cases {
		if c.Saved != "" {
			lines = append(lines, "  the failing call is in "+c.Saved)
		}
	}
	for i, line := range lines {
		lines[i] = problem.Escape(line)
	}
	return strings.Join(lines, "\n")
}
