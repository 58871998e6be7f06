package main

import (
	"fmt"

	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify/python"
	"github.com/spf13/cobra"
)

func setupCommand(a *app) *cobra.Command {
	opts := python.FindOptions{Install: true, Progress: a.installProgress}
	cmd := &cobra.Command{
		Use:     "setup",
		Short:   "Find or install a Python with Torch, and print its path",
		GroupID: groupBundle,
		Args:    operands(),
		RunE: func(cmd *cobra.Command, _ []string) error {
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
	cmd.Flags().BoolVar(&opts.Tools, "tools", false, "with ruff and mypy too, for work on cacheon itself")
	return cmd
}

// installProgress shows an installer's line. An installation takes minutes, so a log gets the lines too.
func (a *app) installProgress(line string) {
	if _, ok := terminalWidth(a.stderr); ok {
		a.progress(line)
		return
	}
	fmt.Fprintln(a.stderr, problem.Escape(line))
}
