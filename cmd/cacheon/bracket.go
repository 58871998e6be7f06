package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/stats"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

type bracketFlags struct {
	baseline, candidate []string
	arms, by            []string
	decimal             string
	csv, regrade        bool
	svg                 output
	policy              stats.Policy
	// forReads holds the flags that only the schedules of reads take.
	forReads *pflag.FlagSet
	boots    policyFlags
}

func bracketCommand(a *app) *cobra.Command {
	var f bracketFlags
	cmd := &cobra.Command{
		Use:   "bracket [FILE]",
		Short: "Turn measured rates or costs into the validator's speed verdict",
		Long: `Turn measured rates or costs into the validator's speed verdict, and say where it may mislead.

Give the rates as flags, or as a FILE ("-" for standard input) in measuring order:
CSV with the columns arm and rate, or JSON lines such as sglang.bench_serving
writes (tag each run B, C or B'). A rate is work per second; higher is better.

Today's validator compares whole boots of an engine, under one of the policies
` + strings.Join(stats.BootPolicyNames(), ", ") + `. Their FILE has a row for each window, with the columns arm,
boot, load and seconds. They need the arena's noise, which is not published.

The schedules bracket, v7 and v8 are those of the rules 2026-08. The schedules interleaved
and sequential ask whether the gain is real, from eight or more alternating reads.`,
		Example: `  cacheon bracket --baseline 100,100.4 --candidate 103
  cacheon bracket boots.csv --schedule v22 --window-noise 0.01 --boot-noise 0.01 --svg boots.svg
  cacheon bracket study.csv --schedule v7 --regrade --group-by kernel --csv`,
		Annotations: map[string]string{bareOutput: "it judges no bundle"},
		GroupID:     groupSpeed,
		Args: func(cmd *cobra.Command, args []string) error {
			switch rates := len(f.baseline)+len(f.candidate) > 0; {
			case len(args) == 0 && !rates:
				return errors.New("give a FILE, or rates with --baseline and --candidate")
			case len(args) > 0 && rates:
				return fmt.Errorf("unexpected argument %q: give either a FILE or rates, and join an arm's rates with commas", args[0])
			case rates && (f.arms != nil || f.decimal != "" || f.by != nil):
				return errors.New("--arms, --decimal and --group-by describe a FILE")
			case f.by != nil && f.svg.Path != "":
				return errors.New("--svg plots one comparison, so it does not go with --group-by")
			}
			return cobra.MaximumNArgs(1)(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := f.svg.check(args...); err != nil {
				return err
			}
			outcomes, err := f.judge(a, cmd, args)
			if e, ok := errors.AsType[*stats.Error](err); ok {
				a.refuseReads(e, args, nil)
				return nil
			} else if err != nil {
				return err
			}
			if f.svg.Path != "" && outcomes[0].Err == nil {
				if err := f.svg.Write(outcomes[0].Verdict.WriteSVG); err != nil {
					return fmt.Errorf("--svg: %w", err)
				}
			}
			return f.printOutcomes(a, outcomes, args)
		},
	}
	flags, nominal := pflag.NewFlagSet("reads", pflag.ContinueOnError), stats.V8.Policy()
	flags.Float64Var(&f.policy.MinMargin, "min-margin", nominal.MinMargin, "the least gain that passes, as a `fraction`")
	flags.Float64Var(&f.policy.K, "k", nominal.K, "the `multiple` of the noise that a gain must reach")
	flags.Float64Var(&f.policy.MaxNoise, "max-noise", 0, "the most noise that is graded, as a `fraction` (default 0.1; 0.02 for v7 and v8)")
	flags.IntVar(&f.policy.MinWindows, "min-windows", nominal.MinWindows, "v7, v8: the fewest windows in a read made of windows")
	flags.Float64Var(&f.policy.MaxWindowScatter, "max-window-scatter", nominal.MaxWindowScatter, "v7, v8: the windows' scatter that gets a warning, as a `fraction`")
	flags.Float64Var(&f.policy.MaxConditioningSlowdown, "max-conditioning-slowdown", nominal.MaxConditioningSlowdown, "v7, v8: the largest `ratio` of C's conditioning time to B's")
	f.forReads, flags = flags, cmd.Flags()
	flags.AddFlagSet(f.forReads)
	f.boots.register(cmd, "bracket, v7, v8, interleaved, sequential, ", "bracket; under later --rules, their newest policy", true)
	flags.StringArrayVar(&f.baseline, "baseline", nil, "the baseline's `rates` in measuring order, as in 100,100.4")
	flags.StringArrayVar(&f.candidate, "candidate", nil, "the candidate's `rates`")
	flags.StringSliceVar(&f.arms, "arms", nil, "the `arms` of the file's reads in order, as in B,C,B, where it does not label them")
	flags.StringVar(&f.decimal, "decimal", "", "the file's decimal `mark`, point or comma, if its numbers do not show it")
	flags.StringSliceVar(&f.by, "group-by", nil, "give a verdict for each value of these `columns` of the file")
	flags.BoolVar(&f.regrade, "regrade", false, "v7: discard a B' that the validator would not have read, instead of refusing it")
	flags.BoolVar(&f.csv, "csv", false, "print CSV, safe to open in a spreadsheet")
	f.svg.register(cmd, plotKind())
	flags.StringVar(&f.svg.Path, "svg", "", "plot the reads to this `file`")
	return cmd
}

// judge grades each comparison. An error is about them all.
func (f *bracketFlags) judge(a *app, cmd *cobra.Command, args []string) ([]stats.Outcome, error) {
	if f.boots.chosen(a) {
		p, err := f.boots.policy(a)
		if err == nil {
			err = refuseFlags(f.forReads, p.Name)
		}
		if err != nil {
			return nil, err
		}
		return judgeAll(cmd.Context(), f, a, args, p.ParseGroups, stats.Bracket.Boots, p.Judge)
	}

	schedule := stats.Bracketed
	var err error
	if cmd.Flags().Changed("schedule") {
		if schedule, err = stats.ParseSchedule(f.boots.schedule); err != nil {
			return nil, err
		}
	}
	ours := schedule == stats.Interleaved || schedule == stats.Sequential
	switch {
	case a.parity && ours:
		return nil, fmt.Errorf("--parity speaks for the validator, which has no %s schedule", schedule)
	case !ours && a.catalog != nil && a.catalog.UsesAddresses():
		return nil, fmt.Errorf("the schedule %s belongs to the rules %s, not to %s", schedule, catalog.Default().Name(), a.catalog.Name())
	case !ours && a.catalog == nil:
		a.applied = catalog.Default()
	}
	if err := refuseFlags(f.boots.figures, string(schedule)); err != nil {
		return nil, err
	}
	if !cmd.Flags().Changed("max-noise") {
		f.policy.MaxNoise = schedule.Policy().MaxNoise
	}
	grade := stats.Judge
	if f.regrade {
		grade = stats.Regrade
	}
	return judgeAll(cmd.Context(), f, a, args, stats.ParseGroups, stats.Bracket.Reads, func(reads []stats.Read) (stats.Verdict, error) {
		v, err := grade(schedule, reads, f.policy)
		// Rates given as flags do not say how the arms were interleaved.
		if a.parity || len(args) == 0 && !ours {
			v.Estimate = nil
		}
		return v, err
	})
}

// refuseFlags gives an error if one of the flags was set, since the schedule would ignore it.
func refuseFlags(flags *pflag.FlagSet, schedule string) (err error) {
	flags.VisitAll(func(f *pflag.Flag) {
		if f.Changed && err == nil {
			err = fmt.Errorf("--%s does not apply under %s; choose another --schedule, or leave it out", f.Name, schedule)
		}
	})
	return err
}

// judgeAll grades the reads or the boots of each comparison, from the file or else from the flags.
func judgeAll[T any](ctx context.Context, f *bracketFlags, a *app, args []string,
	parse func(io.Reader, []string, stats.ParseOptions) ([]stats.Group[T], error), fromRates func(stats.Bracket) []T, judge func([]T) (stats.Verdict, error),
) (outcomes []stats.Outcome, _ error) {
	var groups []stats.Group[T]
	if len(args) == 0 {
		rates, err := f.rates()
		groups = []stats.Group[T]{{Items: fromRates(rates), Err: err}}
	} else {
		r, opts, err := f.open(ctx, a, args[0])
		if err != nil {
			return nil, err
		}
		defer r.Close()
		if groups, err = parse(r, f.by, opts); err != nil {
			return nil, err
		}
	}
	for _, g := range groups {
		o := stats.Outcome{Key: g.Key, Err: g.Err}
		if o.Err == nil {
			o.Verdict, o.Err = judge(g.Items)
		}
		if e, ok := errors.AsType[*stats.Error](o.Err); ok && e.Class == stats.BadPolicy {
			return nil, e
		}
		if a.parity {
			o.Verdict.Warnings = []stats.Warning{}
		}
		outcomes = append(outcomes, o)
	}
	return outcomes, nil
}

func (f *bracketFlags) rates() (stats.Bracket, error) {
	rates := map[stats.Arm][]float64{}
	for _, arm := range []struct {
		stats.Arm
		lists []string
	}{{stats.Baseline, f.baseline}, {stats.Candidate, f.candidate}} {
		for _, list := range arm.lists {
			more, err := stats.ParseRates(arm.Arm, list)
			if err != nil {
				return stats.Bracket{}, err
			}
			rates[arm.Arm] = append(rates[arm.Arm], more...)
		}
	}
	return stats.Bracket{Baseline: rates[stats.Baseline], Candidate: rates[stats.Candidate]}, nil
}

// open returns the file, and what the flags say of it.
func (f *bracketFlags) open(ctx context.Context, a *app, path string) (_ io.ReadCloser, opts stats.ParseOptions, err error) {
	var known bool
	if opts.Decimal, known = map[string]rune{"": 0, ".": '.', "point": '.', ",": ',', "comma": ','}[strings.ToLower(f.decimal)]; !known {
		return nil, opts, fmt.Errorf("--decimal is %q; want point or comma", f.decimal)
	}
	for _, label := range f.arms {
		arm, err := stats.ParseArm(label)
		if err != nil {
			return nil, opts, errors.New("--arms: " + err.Error())
		}
		opts.Arms = append(opts.Arms, arm)
	}
	if path == "-" {
		return a.input(ctx), opts, nil
	}
	file, err := os.Open(path)
	return file, opts, err
}
