package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/python"
	"github.com/cacheon-go/cacheon/verify/runner"
	"github.com/spf13/cobra"
)

func verifyCommand(a *app) *cobra.Command {
	var (
		flags                       verifyFlags
		shapes                      []string
		only, saveDir, trace        string
		requireGraphs, force, watch bool
		kvTokens                    int
	)
	cmd := &cobra.Command{
		Use:   "verify BUNDLE...",
		Short: "Run a bundle's kernels and compare them with the reference",
		Long: `Run a bundle's kernels on the validator's cases, and on probes that vary what
those cases hold fixed. This runs the bundle's code, in a sandbox.`,
		Example: `  cacheon verify my_silu
  cacheon verify --watch my_silu
  cacheon verify --device cuda --require-graphs my_silu
  cacheon verify --case shape-2 --seed 7 --save failing my_silu`,
		GroupID: groupBundle,
		Args: func(cmd *cobra.Command, args []string) error {
			return operands("BUNDLE")(cmd, args[:min(len(args), 1)])
		},
		RunE: func(cmd *cobra.Command, paths []string) (err error) {
			for _, path := range paths {
				if saveDir != "" && inside(saveDir, path) {
					return fmt.Errorf("--save %s lies inside the bundle %s, whose next run the saved files would fail: name a folder outside it", saveDir, path)
				}
			}
			if trace == "" && (cmd.Flags().Changed("trace") || kvTokens != 0) {
				return errors.New("--trace needs a file, and --kv-tokens needs --trace")
			}
			if slices.ContainsFunc(paths, a.usesTriton) {
				flags.preferTriton(cmd.Context())
			}
			r, opts, err := flags.open(a)
			if err != nil {
				return err
			}
			defer func() { err = cmp.Or(err, r.Close()) }()
			opts.Case, opts.SaveDir, opts.Force, opts.RequireGraphs = only, saveDir, force, requireGraphs
			for _, text := range shapes {
				shape, err := parseShape(text)
				if err != nil {
					return err
				}
				opts.Shapes = append(opts.Shapes, shape)
			}
			opts.Trace, opts.KVTokens = trace, kvTokens
			answer := func(ctx context.Context, path string) {
				if len(paths) > 1 && !a.json {
					a.printf("== %s\n", problem.Escape(path))
				}
				if err := a.verifyOne(ctx, r, path, opts); ctx.Err() != nil {
					return
				} else if err != nil && a.json {
					a.undecided()
					a.printJSON(map[string]any{
						"bundle": path, "ok": false, "error": err.Error(), "outcome": verify.NoDecision, "parity_outcome": verify.NoDecision,
						"seed": opts.Seed, "rows": []verify.Row{}, "problems": problem.List{},
					})
				} else if err != nil {
					a.fail(err)
				}
			}
			if watch {
				return a.watch(cmd.Context(), paths, trace, func(ctx context.Context, path string) {
					answer(ctx, path)
					_ = r.Nodes().Prepare(ctx) // the next answer starts any worker that is missing, and reports why it cannot
				})
			}
			for _, path := range paths {
				if answer(cmd.Context(), path); cmd.Context().Err() != nil {
					return cmd.Context().Err()
				}
			}
			return nil
		},
	}
	flags.register(cmd)
	cmd.Flags().BoolVar(&watch, "watch", false, "keep the engine warm, and answer again after each save")
	cmd.Flags().StringVar(&trace, "trace", "", "for a cache or scheduler, a `file` of requests to replay beside stock, as JSON lines")
	cmd.Flags().IntVar(&kvTokens, "kv-tokens", 0, "size of the KV cache for --trace (default: a sixteenth of its tokens)")
	cmd.Flags().StringArrayVar(&shapes, "shape", nil, "for slots, also try this `shape`, as in num_tokens=4096,d=4096 (repeatable)")
	cmd.Flags().StringVar(&only, "case", "", "run only the case or probe with this `name`")
	cmd.Flags().StringVar(&saveDir, "save", "", "write each row's first failing call to this `folder`, as safetensors")
	cmd.Flags().BoolVar(&force, "force", false, "let --save replace a file even if it is not a safetensors file")
	cmd.Flags().BoolVar(&requireGraphs, "require-graphs", false, "demand graph proof of every row, as the validator does")
	return cmd
}

// usesTriton looks ahead at a bundle, since the Python is chosen before any is judged.
func (a *app) usesTriton(path string) bool {
	if info, err := os.Stat(path); err != nil || !info.IsDir() && !info.Mode().IsRegular() {
		return false // A pipe can be read only once.
	}
	tree, err := a.snapshot(path)
	if err != nil {
		return false
	}
	b, err := manifest.New(tree, manifest.Options{Catalog: a.catalog, Arena: a.arena})
	return err == nil && python.UsesTriton(b)
}

// inside reports whether a path, which need not exist yet, is a folder or lies below it, through any links.
func inside(path, folder string) bool {
	want, err := os.Stat(folder)
	if err != nil {
		return false
	}
	path = filepath.Clean(path)
	here, err := os.Stat(path)
	for err != nil && path != filepath.Dir(path) {
		path = filepath.Dir(path)
		here, err = os.Stat(path)
	}
	// The system resolves each "..", so this climbs from where a link leads.
	for below := os.FileInfo(nil); err == nil && !os.SameFile(here, below); here, err = os.Stat(path) {
		if os.SameFile(here, want) {
			return true
		}
		below, path = here, path+string(filepath.Separator)+".."
	}
	return false
}

func (a *app) verifyOne(ctx context.Context, r *runner.Runner, path string, opts verify.Options) error {
	var report *verify.Report
	b, err := a.openBundle(path)
	if list, ok := errors.AsType[problem.List](err); ok {
		report = verify.Refusal(list, opts)
	} else if err != nil {
		return err
	} else if opts.Trace != "" && !slices.ContainsFunc(b.Rows(), func(row manifest.Row) bool {
		kind := b.Rules().KindOf(catalog.Address(row.Slot))
		return kind != "" && kind != catalog.Node
	}) {
		return errors.New("--trace is for a bundle of tree_cache, queue_order or a scheduler's objects")
	} else if report, err = r.Verify(ctx, b, opts); err != nil {
		return err
	}
	if report.Outcome == verify.NoDecision && report.ParityOutcome != verify.Fail {
		a.undecided()
	} else if !report.Outcome.Passed() || report.ParityOutcome == verify.Fail {
		a.refuse()
	}
	if a.json {
		a.printJSON(struct {
			Bundle string `json:"bundle"`
			*verify.Report
		}{path, report})
	} else {
		a.printReport(report)
	}
	return nil
}

func (a *app) printReport(r *verify.Report) {
	if slices.ContainsFunc(r.Rows, func(row verify.Row) bool { return row.Machine.Device == verify.CPU && row.Schedule == nil }) {
		a.printf("[note] on the CPU only numerics are checked; graphs and speed need a GPU\n")
	}
	for _, row := range r.Rows {
		if row.Profile != "" {
			a.printf("  [profile] %s: model '%s'\n", problem.Escape(row.Slot), problem.Escape(row.Profile))
		}
		if row.Variant != manifest.DefaultVariant {
			a.printf("  [variant '%s']\n", problem.Escape(row.Variant))
		}
		a.printf("%s\n", strings.Replace(row.String(), string(row.Outcome), a.paintOutcome(row.Outcome), 1))
	}
	a.printProblems("", r.Problems)
	if r.Outcome.Passed() && r.ParityOutcome == verify.Fail {
		a.printf("[note] the kernel is right, but the validator would fail the bundle for a warning above\n")
	}
	a.printf("%s seed=%d", a.paintOutcome(r.Outcome), r.Seed)
	if !a.parity {
		a.printf(" parity=%s", r.ParityOutcome)
	}
	if len(r.Rows) > 0 && r.Rows[0].Machine.Device == verify.CUDA {
		m := r.Rows[0].Machine
		a.printf(" on %s (%s), %s", problem.Escape(m.Name), problem.Escape(m.Architecture), r.Graphs.Code)
	}
	a.printf("\n")
}

func (a *app) paintOutcome(o verify.Outcome) string {
	switch {
	case o.Passed():
		return a.paint(green, string(o))
	case o == verify.Fail:
		return a.paint(red, string(o))
	}
	return a.paint(yellow, string(o))
}
