package main

import (
	"fmt"
	"strings"

	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify/python"
	"github.com/spf13/cobra"
)

func setupCommand(a *app) *cobra.Command {
	opts := python.FindOptions{Install: true, Progress: a.announce, Output: a.progress}
	var noSGLang, noCUDA, quiet bool
	cmd := &cobra.Command{
		Use:   "setup",
		Short: "Find or install a Python with Torch, Triton, SGLang and nvcc, and say what can be checked",
		Long: `Find or install a Python with Torch, and add what it lacks to your cache. Its path goes
to standard output. What this machine can and cannot check goes to standard error.`,
		GroupID: groupBundle,
		Args:    operands(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			opts.SGLang, opts.CUDA = !noSGLang, !noCUDA
			interpreter, err := python.Find(cmd.Context(), opts)
			if err != nil {
				// What is there already may serve, as on a machine that reaches no registry.
				found, _ := python.Find(cmd.Context(), python.FindOptions{Path: opts.Path})
				if !quiet && !a.json {
					a.printAbilities(found.Abilities(cmd.Context()))
				}
				return err
			}
			abilities := interpreter.Abilities(cmd.Context())
			if a.json {
				a.printJSON(struct {
					*python.Interpreter
					Abilities []python.Ability `json:"abilities"`
				}{interpreter, abilities})
				return nil
			}
			a.printf("%s\n", interpreter.Path)
			if !quiet {
				a.printAbilities(abilities)
			}
			return nil
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&opts.Path, "python", "", "the `path` of a Python with Torch (or set CACHEON_PYTHON)")
	flags.BoolVar(&opts.Triton, "triton", false, "pass over a Python that lacks Triton, even with --no-sglang")
	flags.StringVar(&opts.TritonVersion, "triton-version", "", "the `release` of Triton, such as 3.9 (default: the arena's)")
	flags.BoolVar(&noSGLang, "no-sglang", false, "without SGLang, which slot bundles do not need")
	flags.BoolVar(&noCUDA, "no-cuda", false, "without nvcc and CuTe DSL, which Torch and Triton bundles do not need")
	flags.BoolVar(&opts.Tools, "tools", false, "with ruff and mypy too, for work on cacheon itself")
	flags.BoolVar(&quiet, "quiet", false, "do not say what can be checked")
	return cmd
}

func (a *app) printAbilities(abilities []python.Ability) {
	for _, can := range []bool{true, false} {
		heading := map[bool]string{true: "This machine can check:", false: "It cannot check:"}[can]
		for _, ability := range abilities {
			if ability.Can != can {
				continue
			}
			if heading != "" {
				a.announce(heading)
			}
			heading = ""
			a.announce(strings.TrimRight(fmt.Sprintf("  %-37s%s. %s", ability.Check, ability.Note, ability.Next), " "))
		}
	}
}

// announce prints what is being installed. Unlike progress, it also prints off a terminal,
// because an installation takes minutes.
func (a *app) announce(line string) {
	a.clearProgress()
	fmt.Fprintln(a.stderr, problem.Escape(line))
}
