package main

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify/compile"
	"github.com/cacheon-go/cacheon/verify/python"
	"github.com/cacheon-go/cacheon/verify/runner"
	"github.com/spf13/cobra"
)

func compileCommand(a *app) *cobra.Command {
	var (
		opts    python.CompileOptions
		sandbox sandboxFlags
	)
	find := python.FindOptions{Triton: true}
	cmd := &cobra.Command{
		Use:   "compile BUNDLE",
		Short: "Compile a bundle's Triton kernels and CUDA C, with no GPU",
		Long: `Call each entry on its slot's shapes, and compile every Triton launch as the arena
would, without running it. This runs the bundle's Python, in a sandbox.
Stand-alone CUDA C, in the bundle or as a .cu file in its place, goes through NVRTC.`,
		Example: `  cacheon compile --install-torch my_silu
  cacheon compile --arch sm90 silu.cu`,
		GroupID: groupBundle,
		Args:    operands("BUNDLE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			opts.Catalog, opts.Arena, opts.Parity, opts.Strict, opts.Progress = a.catalog, a.arena, a.parity, a.strict, a.progress
			r := a.newRunner(find, sandbox, nil)
			defer r.Close()
			report, err := a.compile(cmd.Context(), r, args[0], opts)
			if err != nil {
				return a.refusal(args[0], err, map[string]any{})
			}
			a.printCompiled(args[0], report)
			return nil
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&opts.Architecture, "arch", "", "the GPU `architecture`, such as sm90 (default: the arena's)")
	flags.Int64Var(&opts.Seed, "seed", 0, "jitter the shapes with this seed")
	flags.DurationVar(&opts.Timeout, "timeout", 0, "the limit on one call with all that it compiles (default 10m)")
	flags.StringVar(&find.Path, "python", "", "the `path` of a Python with Torch and Triton (or set CACHEON_PYTHON)")
	flags.BoolVar(&find.Install, "install-torch", false, "install Torch and Triton in your cache if no Python has both")
	sandbox.register(cmd)
	return cmd
}

func (a *app) compile(ctx context.Context, r *runner.Runner, name string, opts python.CompileOptions) (*compile.Report, error) {
	if filepath.Ext(name) == ".cu" {
		return r.CompileCUDA(ctx, os.DirFS(filepath.Dir(name)), filepath.Base(name), compile.Options{
			Arena: opts.Arena, Architecture: opts.Architecture, Timeout: opts.Timeout, Strict: opts.Strict, Progress: opts.Progress,
		})
	}
	b, err := a.openBundle(name)
	if err != nil {
		return nil, err
	}
	return r.Compile(ctx, b, opts)
}

func (a *app) printCompiled(name string, r *compile.Report) {
	verdict := a.paint(green, "OK")
	if r.Problems.Err() != nil {
		a.refuse()
		verdict = a.paint(red, "FAIL")
	} else if !r.OK {
		a.undecided()
		verdict = a.paint(yellow, "NO_DECISION")
	}
	if a.json {
		a.printJSON(r)
		return
	}
	a.printf("%s %s for %s\n", verdict, problem.Escape(name), r.Architecture)
	if len(r.Compiled) > 0 {
		a.printf("  compiled: %s\n", problem.Escape(strings.Join(r.Compiled, ", ")))
	} else if r.OK {
		a.printf("  there was no Triton launch or CUDA source to compile\n")
	}
	a.printProblems("  ", r.Problems)
}
