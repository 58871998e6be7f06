package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/stats"
	"github.com/spf13/cobra"
)

type bracketFlags struct {
	baseline, candidate []string
	arms                []string
	schedule, decimal   string
	svg                 output
	policy              stats.Policy
}

func bracketCommand(a *app) *cobra.Command {
	var f bracketFlags
	cmd := &cobra.Command{
		Use:   "bracket [FILE]",
		Short: "Turn measured rates into the validator's speed verdict",
		Long: `Turn measured rates into the validator's speed verdict, and say where it may mislead.

Give the rates as flags, or as a FILE ("-" for standard input) in measuring order:
CSV with the columns arm and rate, or JSON lines such as sglang.bench_serving
writes (tag each run B, C or B'). A rate is work per second; higher is better.

The schedules bracket, v7 and v8 are the validator's. The schedules interleaved and
sequential ask whether the gain is real, from eight or more alternating reads.`,
		Example:     "  cacheon bracket --baseline 100,100.4 --candidate 103\n  cacheon bracket reads.csv --schedule v8 --svg reads.svg",
		Annotations: map[string]string{bareOutput: "it judges no bundle"},
		GroupID:     groupSpeed,
		Args: func(cmd *cobra.Command, args []string) error {
			switch rates := len(f.baseline)+len(f.candidate) > 0; {
			case len(args) == 0 && !rates:
				return errors.New("give a FILE, or rates with --baseline and --candidate")
			case len(args) > 0 && rates:
				return fmt.Errorf("unexpected argument %q: give either a FILE or rates, and join an arm's rates with commas", args[0])
			case rates && (f.arms != nil || f.decimal != ""):
				return errors.New("--arms and --decimal describe a FILE")
			}
			return cobra.MaximumNArgs(1)(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			a.applied = catalog.Default() // the only rules that judge speed by a bracket
			if err := f.svg.check(args...); err != nil {
				return err
			}
			v, err := f.judge(a, cmd, args)
			if e, ok := errors.AsType[*stats.Error](err); ok {
				return a.refuseReads(e, args)
			} else if err != nil {
				return err
			}
			if f.svg.Path != "" {
				if err := f.svg.Write(v.WriteSVG); err != nil {
					return fmt.Errorf("--svg: %w", err)
				}
			}
			a.printVerdict(v)
			return nil
		},
	}
	flags, nominal := cmd.Flags(), stats.V8.Policy()
	flags.StringArrayVar(&f.baseline, "baseline", nil, "the baseline's `rates` in measuring order, as in 100,100.4")
	flags.StringArrayVar(&f.candidate, "candidate", nil, "the candidate's `rates`")
	flags.StringVar(&f.schedule, "schedule", string(stats.Bracketed), "the `rule`: bracket, v7, v8, interleaved or sequential")
	flags.Float64Var(&f.policy.MinMargin, "min-margin", nominal.MinMargin, "the least gain that passes, as a `fraction`")
	flags.Float64Var(&f.policy.K, "k", nominal.K, "the `multiple` of the noise that a gain must reach")
	flags.Float64Var(&f.policy.MaxNoise, "max-noise", 0, "the most noise that is graded, as a `fraction` (default 0.1; 0.02 for v7 and v8)")
	flags.IntVar(&f.policy.MinWindows, "min-windows", nominal.MinWindows, "v7, v8: the fewest windows in a read made of windows")
	flags.Float64Var(&f.policy.MaxWindowScatter, "max-window-scatter", nominal.MaxWindowScatter, "v7, v8: the windows' scatter that gets a warning, as a `fraction`")
	flags.Float64Var(&f.policy.MaxConditioningSlowdown, "max-conditioning-slowdown", nominal.MaxConditioningSlowdown, "v7, v8: the largest `ratio` of C's conditioning time to B's")
	flags.StringSliceVar(&f.arms, "arms", nil, "the `arms` of the file's reads in order, as in B,C,B, where it does not label them")
	flags.StringVar(&f.decimal, "decimal", "", "the file's decimal `mark`, point or comma, if its numbers do not show it")
	f.svg.register(cmd, plotKind())
	flags.StringVar(&f.svg.Path, "svg", "", "plot the reads to this `file`")
	return cmd
}

func (f *bracketFlags) judge(a *app, cmd *cobra.Command, args []string) (v stats.Verdict, err error) {
	schedule, err := stats.ParseSchedule(f.schedule)
	if err != nil {
		return v, err
	}
	ours := schedule == stats.Interleaved || schedule == stats.Sequential
	if a.parity && ours {
		return v, fmt.Errorf("--parity speaks for the validator, which has no %s schedule", schedule)
	}
	if !cmd.Flags().Changed("max-noise") {
		f.policy.MaxNoise = schedule.Policy().MaxNoise
	}
	var reads []stats.Read
	if len(args) > 0 {
		reads, err = f.readFile(cmd.Context(), a, args[0])
	} else {
		reads, err = f.readFlags()
	}
	if err != nil {
		return v, err
	}
	v, err = stats.Judge(schedule, reads, f.policy)
	if a.parity {
		v.Warnings = []stats.Warning{}
	}
	// Rates given as flags do not say how the arms were interleaved.
	if a.parity || len(args) == 0 && !ours {
		v.Estimate = nil
	}
	return v, err
}

func (f *bracketFlags) readFlags() ([]stats.Read, error) {
	rates := map[stats.Arm][]float64{}
	for _, arm := range []struct {
		stats.Arm
		lists []string
	}{{stats.Baseline, f.baseline}, {stats.Candidate, f.candidate}} {
		for _, list := range arm.lists {
			more, err := stats.ParseRates(arm.Arm, list)
			if err != nil {
				return nil, err
			}
			rates[arm.Arm] = append(rates[arm.Arm], more...)
		}
	}
	return stats.Bracket{Baseline: rates[stats.Baseline], Candidate: rates[stats.Candidate]}.Reads(), nil
}

func (f *bracketFlags) readFile(ctx context.Context, a *app, path string) ([]stats.Read, error) {
	var opts stats.ParseOptions
	var known bool
	if opts.Decimal, known = map[string]rune{"": 0, ".": '.', "point": '.', ",": ',', "comma": ','}[strings.ToLower(f.decimal)]; !known {
		return nil, fmt.Errorf("--decimal is %q; want point or comma", f.decimal)
	}
	for _, label := range f.arms {
		arm, err := stats.ParseArm(label)
		if err != nil {
			return nil, errors.New("--arms: " + err.Error())
		}
		opts.Arms = append(opts.Arms, arm)
	}
	if path == "-" {
		r := a.input(ctx)
		defer r.Close()
		return stats.ParseReads(r, opts)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return stats.ParseReads(file, opts)
}

// refuseReads reports a measurement that cannot be graded. A bad policy is bad usage.
func (a *app) refuseReads(e *stats.Error, args []string) error {
	p := problem.Errorf("speed_"+string(e.Class), "%s", e.Message)
	text := e.Error()
	if len(args) > 0 && e.Class != stats.BadPolicy {
		p, text = p.At(args[0], e.Line), args[0]+": "+text
	}
	if a.json {
		a.printJSON(map[string]any{"ok": false, "error": text, "class": e.Class, "problems": problem.List{p}})
		a.undecided()
	} else {
		a.fail(errors.New(text))
	}
	if e.Class != stats.BadPolicy {
		a.refuse()
	}
	return nil
}

func (a *app) printVerdict(v stats.Verdict) {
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
	if a.json {
		a.printJSON(v)
		return
	}
	a.printf("%s\n%s\n\n", strings.TrimSpace(a.paint(colour, cmp.Or(string(v.Decision), "READ AGAIN"))+" "+string(v.Reason)), v.Explanation)
	noise := fmt.Sprintf("%.2f%%", 100*v.Noise)
	if v.BaselinesUsed < 2 {
		noise = "not measured"
	}
	rows := [][]string{{"schedule", string(v.Schedule)}, {"reads", describeReads(v.Points)},
		{"speedup", fmt.Sprintf("%.4f", v.Speedup)}, {"noise", noise}, {"required", fmt.Sprintf("%.4f", v.Required)}}
	if e := v.Estimate; e != nil {
		rows = append(rows, []string{"fitted", fmt.Sprintf("%.4f, 95%% interval %.4f to %.4f, drift %+.2f%%", e.Speedup, e.Low, e.High, 100*e.Drift)})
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
