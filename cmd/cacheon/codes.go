package main

import (
	"github.com/cacheon-go/cacheon/problem"
	"github.com/spf13/cobra"
)

func codesCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:         "codes",
		Short:       "List the codes of problems, with the stage at which the validator acts on each",
		GroupID:     groupCatalog,
		Annotations: map[string]string{bareOutput: "true"},
		Args:        operands(),
		Run: func(*cobra.Command, []string) {
			if a.json {
				a.printJSON(map[string]any{"codes": problem.Codes()})
				return
			}
			rows := [][]string{{"CODE", "STAGE", "MEANING"}}
			for _, c := range problem.Codes() {
				rows = append(rows, []string{c.Name, c.Stage.String(), c.Meaning})
			}
			a.printTable(rows)
		},
	}
}
