package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/stats"
)

// printOutcomes prints the comparisons of a file, or of the flags, and sets the exit status.
func (f *bracketFlags) printOutcomes(a *app, outcomes []stats.Outcome, args []string) error {
	rows := [][]string{append(append([]string{}, f.by...), "DECISION", "SPEEDUP", "REQUIRED", "REASON", "WARNINGS")}
	for _, o := range outcomes {
		var group map[string]string
		if f.by != nil {
			group = map[string]string{}
			for i, column := range f.by {
				group[column] = o.Key[i]
			}
		}
		e, refused := errors.AsType[*stats.Error](o.Err)
		switch v := o.Verdict; {
		case o.Err != nil && !refused:
			return o.Err
		case refused && (a.json || !f.csv && f.by == nil):
			a.refuseReads(e, args, group)
		case refused:
			a.refuse()
			rows = append(rows, append(o.Key, "", "", "", e.Error()))
		case a.json:
			a.weigh(v)
			a.printJSON(struct {
				Group map[string]string `json:"group,omitempty"`
				stats.Verdict
			}{group, v})
		case f.csv || f.by != nil:
			a.weigh(v)
			var codes []string
			for _, w := range v.Warnings {
				codes = append(codes, w.Code)
			}
			rows = append(rows, append(o.Key, decisionOf(v), fmt.Sprintf("%.4f", v.Speedup), fmt.Sprintf("%.4f", v.Required), string(v.Reason), strings.Join(codes, " ")))
		default:
			a.printVerdict(v)
		}
	}
	switch {
	case a.json:
	case f.csv:
		return stats.WriteCSV(a.stdout, f.by, outcomes)
	case f.by != nil:
		a.printTable(rows)
	}
	return nil
}

// refuseReads reports a measurement that cannot be graded. A bad policy is bad usage.
func (a *app) refuseReads(e *stats.Error, args []string, group map[string]string) {
	p := problem.Errorf("speed_"+string(e.Class), "%s", e.Message)
	text := e.Error()
	if len(args) > 0 && e.Class != stats.BadPolicy {
		p, text = p.At(args[0], e.Line), args[0]+": "+text
	}
	if a.json {
		result := map[string]any{"ok": false, "error": text, "class": e.Class, "problems": problem.List{p}}
		if group != nil {
			result["group"] = group
		}
		a.printJSON(result)
		a.undecided()
	} else {
		a.fail(errors.New(text))
	}
	if e.Class != stats.BadPolicy {
		a.refuse()
	}
}

func decisionOf(v stats.Verdict) string {
	if v.ReadAgain && v.Boots != nil {
		return "BOOT AGAIN"
	}
	return cmp.Or(string(v.Decision), "READ AGAIN")
}

// weigh sets the exit status that a verdict calls for, and returns its colour.
func (a *app) weigh(v stats.Verdict) colour {
	colour := yellow
	switch {
	case v.Decision == stats.Fail:
		colour = red
		a.refuse()
	case v.Decision != stats.Pass:
		a.undecided()
	case a.strict && len(v.Warnings) > 0:
		a.refuse()
	default:
		colour = green
	}
	return colour
}

func (a *app) printVerdict(v stats.Verdict) {
	a.printf("%s\n%s\n\n", strings.TrimSpace(a.paint(a.weigh(v), decisionOf(v))+" "+problem.Escape(string(v.Reason))), problem.Escape(v.Explanation))
	noise := fmt.Sprintf("%.2f%%", 100*v.Noise)
	if v.BaselinesUsed < 2 {
		noise = "not measured"
	}
	rows := [][]string{{"schedule", string(v.Schedule)}, {"reads", describeReads(v.Points)},
		{"speedup", fmt.Sprintf("%.4f", v.Speedup)}, {"noise", noise}, {"required", fmt.Sprintf("%.4f", v.Required)}}
	if v.Boots != nil {
		rows = bootRows(v)
	}
	if e := v.Estimate; e != nil {
		rows = append(rows, []string{"fitted", fmt.Sprintf("%.4f, 95%% interval %.4f to %.4f, drift %+.2f%%", e.Speedup, e.Low, e.High, 100*e.Drift)})
	}
	if v.Boots != nil && a.applied != nil {
		rows = append(rows, []string{"rules", a.applied.Name()})
	}
	a.printTable(rows)
	var warnings problem.List
	for _, w := range v.Warnings {
		warnings = append(warnings, problem.Warnf(w.Code, "%s", w.Message))
	}
	if len(warnings) > 0 {
		a.printf("\n")
		a.printProblems("", warnings)
	}
}

func describeReads(points []stats.Point) string {
	const shown = 6
	var parts []string
	for _, p := range points[:min(len(points), shown)] {
		part := fmt.Sprintf("%s %.8g", p.Name, p.Rate)
		if p.Discarded {
			part += " (discarded)"
		}
		parts = append(parts, part)
	}
	if len(points) > shown {
		parts = append(parts, fmt.Sprintf("and %d more", len(points)-shown))
	}
	return strings.Join(parts, ", ")
}

// bootRows returns the rows that a verdict on boots has in place of the noise and the bar.
func bootRows(v stats.Verdict) [][]string {
	bounded := func(speedup, low, high float64) string {
		return fmt.Sprintf("%.4f, bounds %.4f to %.4f", speedup, low, high)
	}
	b, costs := v.Boots, slices.Clone(v.Points)
	for i := range costs {
		costs[i].Rate, _ = strconv.ParseFloat(fmt.Sprintf("%.5g", 1/costs[i].Rate), 64)
	}
	rows := [][]string{{"schedule", string(v.Schedule)}, {"costs", describeReads(costs)}, {"speedup", bounded(v.Speedup, b.Low, b.High)},
		{"noise", fmt.Sprintf("%.2f%%, one standard error", 100*v.Noise)}, {"required", fmt.Sprintf("%.4f to show a gain, %.4f to be paid", v.Required, b.Bar)}}
	for _, l := range b.Loads {
		if len(b.Loads) > 1 {
			rows = append(rows, []string{fmt.Sprint("load ", l.Sessions), bounded(l.Speedup, l.Low, l.High)})
		}
	}
	for _, c := range b.Checks {
		text := fmt.Sprintf("%.6g against %.6g", c.Value, c.Limit)
		if c.Load > 0 {
			text += fmt.Sprint(" at load ", c.Load)
		}
		rows = append(rows, []string{c.Gate, text + ": " + cmp.Or(string(c.Reason), "met")})
	}
	return rows
}
