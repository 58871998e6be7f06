package main

import (
	"fmt"

	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify/python"
	"github.com/spf13/cobra"
)

func setupCommand(a *app) *cobra.Command {
	opts := python.FindOptions{Install: true, Progress: a.announce, Output: a.progress}
	var slots bool
	cmd := &cobra.Command{
		Use:     "setup",
		Short:   "Find or install a Python with Torch and SGLang, and print its path",
		GroupID: groupBundle,
		Args:    operands(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			opts.SGLang = !slots
			interpreter, err := python.Find(cmd.Context(), opts)
			if err != nil {
				return err
			}
			if a.json {
				a.printJSON(interpreter)
				return nil
			}
			a.printf("%s\n", interpreter.Path)
			return nil
		},
	}
	cmd.Flags().BoolVar(&opts.Triton, "triton", false, "with Triton too, which compile needs")
	cmd.Flags().BoolVar(&slots, "no-sglang", false, "without SGLang, which only node bundles need")
	cmd.Flags().BoolVar(&opts.Tools, "tools", false, "with ruff and mypy too, for work on cacheon itself")
	return cmd
}

// announce prints what is being installed. Unlike progress, it also prints off a terminal,
// because an installation takes minutes.
func (a *app) announce(line string) {
	a.clearProgress()
	fmt.Fprintln(a.stderr, problem.Escape(line))
}
