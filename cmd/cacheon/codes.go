package main

import (
	"fmt"
	"slices"

	"github.com/cacheon-go/cacheon/problem"
	"github.com/spf13/cobra"
)

func codesCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:         "codes [CODE...]",
		Short:       "Say what a problem's code means, and when the validator acts on it; with no code, list them all",
		Example:     "  cacheon codes node_wrong",
		GroupID:     groupCatalog,
		Annotations: map[string]string{bareOutput: "true"},
		Args: func(_ *cobra.Command, names []string) error {
			for _, name := range names {
				if _, ok := problem.Lookup(name); !ok {
					return fmt.Errorf("no problem has the code %q; for the reason of a submission, try 'cacheon intake explain'", name)
				}
			}
			return nil
		},
		Run: func(_ *cobra.Command, names []string) {
			codes := slices.DeleteFunc(problem.Codes(), func(c problem.Code) bool {
				return len(names) > 0 && !slices.Contains(names, c.Name)
			})
			if a.json {
				a.printJSON(map[string]any{"codes": codes})
				return
			}
			rows := [][]string{{"CODE", "STAGE", "MEANING"}}
			for _, c := range codes {
				rows = append(rows, []string{c.Name, c.Stage.String(), c.Meaning})
			}
			a.printTable(rows)
		},
	}
}
