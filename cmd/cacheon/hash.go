package main

import (
	"cmp"

	"github.com/spf13/cobra"
)

func hashCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:         "hash BUNDLE",
		Short:       "Print a bundle's content hash, which is its identity",
		GroupID:     groupBundle,
		Annotations: map[string]string{bareOutput: "scripts read the hash alone"},
		Args:        operands("BUNDLE"),
		RunE: func(_ *cobra.Command, args []string) error {
			tree, err := a.openTree(args[0])
			if err == nil && a.json {
				a.apply(cmp.Or(a.catalog, tree.Rules()), "")
			}
			switch {
			case err != nil:
				return a.refusal(args[0], err, map[string]any{"hash": nil})
			case a.json:
				a.printJSON(map[string]any{"ok": true, "hash": tree.Hash()})
			default:
				a.printf("%s\n", tree.Hash())
			}
			return nil
		},
	}
}
