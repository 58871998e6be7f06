package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/stats"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/bench"
	"github.com/cacheon-go/cacheon/verify/reference"
	"github.com/spf13/cobra"
)

type benchFlags struct {
	verify                 verifyFlags
	opts                   bench.Options
	baseline               string
	svg                    output
	shapes, baselineCubins []string
	requireGraphs          bool
}

func benchCommand(a *app) *cobra.Command {
	var f benchFlags
	cmd := &cobra.Command{
		Use:   "bench [BUNDLE]",
		Short: "Time a bundle's kernels against a baseline on the GPU",
		Long: `Verify a bundle, then time it against a baseline on the GPU, shape by shape.
This runs the code of both, in a sandbox. Nodes are timed in whole steps of the
model, by phase and batch size. With no bundle, show each address's share of them.

It exits with 0 if the bundle is faster over all shapes, 2 if it is wrong or not
faster, and 1 if it could not be timed or the times are too noisy.`,
		Example: `  cacheon bench my_silu
  cacheon bench my_silu --baseline last_week --share 0.03 --svg speedup.svg
  cacheon bench my_silu --shape num_tokens=4096,d=4096 --rounds 6
  cacheon bench my_mlp --model moe
  cacheon bench --model moe --svg shares.svg`,
		GroupID: groupSpeed,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			return operands("BUNDLE")(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("share") && f.opts.Share == 0 || f.opts.Rounds == 0 || cmd.Flags().Changed("min-margin") && f.opts.MinMargin == 0 {
				return errors.New("--share, --rounds and --min-margin must be above 0")
			}
			if len(args) == 0 {
				return f.shares(cmd.Context(), a)
			}
			if err := f.svg.check(args[0], f.baseline); err != nil {
				return err
			}
			report, err := f.run(cmd.Context(), a, args[0])
			if err != nil {
				return err
			}
			// The times are worth printing even if the plot cannot be written.
			if f.svg.Path != "" && len(report.Shapes) > 0 {
				if err := f.svg.Write(report.WriteSVG); err != nil {
					report.Problems = append(report.Problems, problem.Errorf("bench_plot_not_written", "%v", err))
					a.undecided()
				}
			}
			a.printBench(args[0], report)
			return nil
		},
	}
	f.verify.register(cmd)
	flags := cmd.Flags()
	flags.Lookup("device").Usage = "cuda (default), or cpu to try the command without a GPU"
	flags.StringVar(&f.baseline, "baseline", "", "the `BUNDLE` to beat (default: stock for nodes; for a slot its starter, which is plain Torch)")
	flags.StringArrayVar(&f.baselineCubins, "baseline-cubin", nil, "`EXPORT=FILE`: as --cubin, for the baseline's launch plans")
	flags.Float64Var(&f.opts.Share, "share", 0, "the slot's `fraction` of the engine's wall time, to ask whether the gain could clear the bar; measured for nodes")
	flags.Float64Var(&f.opts.MinMargin, "min-margin", 0, "the least gain that wins, as a `fraction` (default 0.005, or 0.015 for nodes)")
	flags.StringArrayVar(&f.shapes, "shape", nil, "time this `shape`, as in num_tokens=4096,d=4096, instead of the slot's (repeatable)")
	flags.IntVar(&f.opts.Rounds, "rounds", 4, "rounds of fresh processes; more narrow the interval")
	flags.BoolVar(&f.opts.Warm, "warm", false, "do not flush the L2 cache before each sample")
	flags.BoolVar(&f.opts.Eager, "eager", false, "time calls instead of graph launches")
	flags.BoolVar(&f.requireGraphs, "require-graphs", false, "demand graph proof of every row, and so time graphs")
	f.svg.register(cmd, plotKind())
	flags.StringVar(&f.svg.Path, "svg", "", "plot the speedups, or the shares, to this `file`")
	return cmd
}

func (f *benchFlags) run(ctx context.Context, a *app, path string) (_ *bench.Report, err error) {
	opts := f.opts
	for _, text := range f.shapes {
		shape, err := parseShape(text)
		if err != nil {
			return nil, err
		}
		opts.Shapes = append(opts.Shapes, shape)
	}
	r, verifyOpts, err := f.verify.open(a)
	if err != nil {
		return nil, err
	}
	defer func() { err = cmp.Or(err, r.Close()) }()
	opts.Verify, opts.Verify.RequireGraphs = verifyOpts, f.requireGraphs
	if err := opts.Validate(); err != nil {
		return nil, err
	}
	candidate, err := a.openBundle(path)
	if list, ok := errors.AsType[problem.List](err); ok {
		return bench.Refusal(list, opts), nil
	} else if err != nil {
		return nil, err
	}
	nodes := candidate.Rules().UsesAddresses()
	if f.baseline == "" && nodes {
		return bench.Nodes(ctx, r.Nodes(), nil, candidate, opts)
	} else if f.baseline == "" {
		return bench.Bundle(ctx, nil, candidate, r.Kernel, opts)
	}

	tree, err := a.snapshot(f.baseline) // not openBundle: --expect-hash is the candidate's
	var baseline *manifest.Bundle
	if err == nil {
		baseline, err = manifest.New(tree, manifest.Options{Catalog: a.catalog})
	}
	if err != nil {
		return nil, fmt.Errorf("--baseline %s: %v", f.baseline, err)
	}
	if nodes {
		return bench.Nodes(ctx, r.Nodes(), baseline, candidate, opts)
	}
	// Two bundles may use one export name, so the baseline's images are its own.
	own := f.verify
	if own.cubins = f.baselineCubins; own.cubins == nil && f.baseline == path {
		own.cubins = f.verify.cubins
	}
	plans, _, err := own.open(a)
	if err != nil {
		return nil, err
	}
	defer func() { err = cmp.Or(err, plans.Close()) }()
	return bench.Bundle(ctx, baseline, candidate, func(ctx context.Context, b *manifest.Bundle, row manifest.Row) (verify.Kernel, error) {
		if b != baseline || row.Artifact == nil {
			return r.Kernel(ctx, b, row)
		}
		k, err := plans.Kernel(ctx, b, row)
		if err != nil && own.cubins == nil {
			err = fmt.Errorf("%w\nThe baseline's images are given with --baseline-cubin", err)
		}
		return k, err
	}, opts)
}

// parseShape reads "num_tokens=8,d=1024".
func parseShape(text string) (shape reference.Shape, err error) {
	for item := range strings.SplitSeq(text, ",") {
		key, value, _ := strings.Cut(item, "=")
		var v any
		_ = json.Unmarshal([]byte(strings.ToLower(value)), &v)
		if f, ok := v.(float64); ok && f == math.Trunc(f) && math.Abs(f) < 1<<53 {
			v = int(f)
		}
		switch v.(type) {
		case int, float64, bool:
			shape = shape.With(strings.TrimSpace(key), v)
		default:
			return nil, fmt.Errorf("--shape %q: %q is not KEY=NUMBER or KEY=true; write it as in num_tokens=8,d=1024", text, item)
		}
	}
	return shape, nil
}

func (a *app) printBench(path string, r *bench.Report) {
	colour := green
	switch r.Decision {
	case stats.Fail:
		colour = red
		a.refuse()
	case stats.NoDecision:
		colour = yellow
		a.undecided()
	}
	if a.json {
		a.printJSON(struct {
			Bundle string `json:"bundle"`
			*bench.Report
		}{path, r})
		return
	}
	if len(r.Shapes) > 0 {
		a.printf("%s\n", problem.Escape(r.Conditions()))
		if c := r.Clocks; c != nil {
			a.printf("Clocks under load: SM %d of %d MHz, memory %d MHz\n", c.SM, c.MaxSM, c.Memory)
		}
		a.printTimings(r.Shapes, r.Profile != nil)
	}
	a.printProblems("", r.Problems)
	if m := r.Materiality; m != nil {
		a.printMateriality(m)
	}
	a.printf("%s seed=%d\n%s\n", strings.TrimSpace(a.paint(colour, string(r.Decision))+" "+string(r.Reason)), r.Seed, r.Explanation)
}

func (a *app) printTimings(shapes []bench.Timing, steps bool) {
	micros := func(seconds float64) string { return fmt.Sprintf("%.2f µs", seconds*1e6) }
	for len(shapes) > 0 {
		first := shapes[0]
		rows := [][]string{{"SHAPE", "BASELINE", "CANDIDATE", "GB/S", "SPEEDUP", "95% INTERVAL", "CONTROL", ""}}
		for ; len(shapes) > 0 && shapes[0].Slot == first.Slot && shapes[0].Variant == first.Variant; shapes = shapes[1:] {
			t := shapes[0]
			fourth := fmt.Sprintf("%.1f", t.Bandwidth/1e9)
			if steps {
				rows[0][3], fourth = "SHARE", fmt.Sprintf("%.1f%%", 100*t.Share)
			}
			rows = append(rows, []string{
				t.Name(), micros(t.BaselineSeconds), micros(t.CandidateSeconds), fourth,
				fmt.Sprintf("%.3f", t.Speedup), fmt.Sprintf("%.3f to %.3f", t.Low, t.High), fmt.Sprintf("%.3f", t.Control), t.Summary(),
			})
		}
		title := first.Slot
		if first.Variant != manifest.DefaultVariant {
			title += fmt.Sprintf(" variant '%s'", first.Variant)
		}
		a.printf("\n%s\n", problem.Escape(title))
		a.printTable(rows)
	}
	a.printf("\n")
}

func (a *app) printMateriality(m *bench.Materiality) {
	verdict, needed := "cannot clear", fmt.Sprintf("the kernel needs a speedup of %.3f", m.Needed)
	if m.CouldClear {
		verdict = "could clear"
	}
	if math.IsInf(float64(m.Needed), 1) {
		needed = "no kernel can"
		if m.CouldClear {
			needed = "only noise allows that, since the share is too small"
		}
	}
	a.printf("At a share of %.3g%% the engine gains at most %.4f (%.4f to %.4f), which %s the bar of %.4f; %s.\n",
		100*m.Share, m.Bound, m.Low, m.High, verdict, m.Bar, needed)
}
