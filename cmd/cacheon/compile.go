package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify/compile"
	"github.com/cacheon-go/cacheon/verify/python"
	"github.com/spf13/cobra"
)

func compileCommand(a *app) *cobra.Command {
	var (
		opts    python.CompileOptions
		find    python.FindOptions
		sandbox sandboxFlags
		cubins  []string
		dump    codeDump
	)
	cmd := &cobra.Command{
		Use:   "compile BUNDLE",
		Short: "Compile a bundle's Triton, CUDA and CuTe kernels, with no GPU",
		Long: `Build the CUDA sources, call each entry, and compile every launch as the arena would,
without running it. This runs the bundle's Python, in a sandbox. The report gives each
kernel's registers, spills, shared memory and occupancy.
A .cu, .cuh, .ptx or .cubin file may stand in place of the bundle.`,
		Example: `  cacheon compile --install-torch my_silu
  cacheon compile --dump code my_mlp
  cacheon compile --arch sm90 silu.cu`,
		GroupID: groupBundle,
		Args:    operands("BUNDLE"),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			opts.Catalog, opts.Arena, opts.Parity, opts.Strict, opts.Progress = a.catalog, a.arena, a.parity, a.strict, a.progress
			if opts.ImageFiles, err = imageFiles(cubins); err != nil {
				return err
			}
			if dump.input, opts.SASS = args[0], dump.folder != ""; opts.SASS {
				if err := dump.check(); err != nil {
					return err
				}
			}
			report, err := a.compile(cmd.Context(), args[0], find, sandbox, opts)
			if err != nil {
				return a.refusal(args[0], err, map[string]any{})
			}
			if opts.SASS {
				if err := dump.write(report); err != nil {
					return err
				}
			}
			a.printCompiled(args[0], report)
			return nil
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&opts.Architecture, "arch", "", "the GPU `architecture`, such as sm90 (default: the arena's)")
	flags.StringVar(&opts.Model, "model", "", "for nodes, the model whose sizes they are compiled for, as in verify")
	flags.BoolVar(&opts.RealWidths, "real-widths", false, "for nodes, keep the widths of a model that is shrunk")
	flags.Int64Var(&opts.Seed, "seed", 0, "also compile for the shapes that this seed gives")
	flags.DurationVar(&opts.Timeout, "timeout", 0, "the limit on one call with all that it compiles (default 10m)")
	flags.StringArrayVar(&cubins, "cubin", nil, "`EXPORT=FILE`: the CUBIN, PTX or .cu file of a launch plan's export (repeatable)")
	flags.StringVar(&dump.folder, "dump", "", "write each kernel's PTX and SASS in this `folder`")
	flags.BoolVar(&dump.force, "force", false, "let --dump replace files of another kind")
	flags.StringVar(&find.Path, "python", "", "the `path` of a Python with Torch and Triton (or set CACHEON_PYTHON)")
	flags.StringVar(&find.TritonVersion, "triton-version", "", "use a Python with this `release` of Triton, such as 3.9")
	flags.BoolVar(&find.Install, "install-torch", false, "install in your cache what the bundle needs: Torch, Triton, SGLang, nvcc")
	sandbox.register(cmd)
	return cmd
}

func (a *app) compile(ctx context.Context, name string, find python.FindOptions, sandbox sandboxFlags, opts python.CompileOptions) (*compile.Report, error) {
	if slices.Contains([]string{".cu", ".cuh", ".ptx", ".cubin"}, filepath.Ext(name)) {
		find.CUDA = true
		r := a.newRunner(find, sandbox, nil)
		defer r.Close()
		return r.CompileCUDA(ctx, os.DirFS(filepath.Dir(name)), filepath.Base(name), opts.Options())
	}
	b, err := a.openBundle(name)
	if err != nil {
		return nil, err
	}
	find.Triton, find.CUDA = python.UsesTriton(b), python.UsesCUDA(b)
	r := a.newRunner(find, sandbox, nil)
	defer r.Close()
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
		a.printf("  there was no launch or CUDA source to compile\n")
	}
	if len(r.Unused) > 0 {
		a.printf("  not compiled, as the arena would not launch them: %s\n", problem.Escape(strings.Join(r.Unused, ", ")))
	}
	if len(r.Models) > 0 {
		a.printf("  at the sizes of %s\n", problem.Escape(strings.Join(r.Models, " and ")))
	}
	a.printKernels(r.Kernels)
	a.printProblems("  ", r.Problems)
}

func (a *app) printKernels(kernels []compile.Kernel) {
	if len(kernels) == 0 {
		return
	}
	const row = "  %9v %6v %15v %7v %9v  %s\n"
	a.printf(row, "registers", "spills", "shared", "threads", "occupancy", "kernel")
	for _, k := range kernels {
		threads, name := fmt.Sprint(k.Threads), strings.TrimSpace(fmt.Sprintf("%s %.100s", k.Name, k.Config))
		if k.Threads == 0 {
			threads = "any"
		}
		if k.Shared > k.SharedLimit {
			name += " (does not fit)"
		} else if k.Probe {
			name += " (probes only)"
		}
		a.printf(row, k.Registers, k.Spills, fmt.Sprint(k.Shared, "/", k.SharedLimit), threads, fmt.Sprintf("%.0f%%", 100*k.Occupancy), problem.Escape(name))
	}
}

// imageFiles reads the values of --cubin.
func imageFiles(pairs []string) (map[string]string, error) {
	images := map[string]string{}
	for _, pair := range pairs {
		export, file, _ := strings.Cut(pair, "=")
		if export == "" || file == "" {
			return nil, fmt.Errorf("--cubin %q is not EXPORT=FILE", pair)
		}
		if _, twice := images[export]; twice {
			return nil, fmt.Errorf("--cubin names the export %q twice", export)
		}
		images[export] = file
	}
	return images, nil
}
