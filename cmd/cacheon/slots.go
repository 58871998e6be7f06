package main

import (
	"github.com/cacheon-go/cacheon/catalog"
	"github.com/spf13/cobra"
)

func slotsCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "slots",
		Short:   "List the call boundaries that a kernel can fill",
		GroupID: groupCatalog,
		Args:    operands(),
		Run: func(*cobra.Command, []string) {
			type entry struct {
				catalog.Slot
				Signature string `json:"signature"`
			}
			var entries []entry
			rows := [][]string{{"SLOT", "KIND", "SIGNATURE"}}
			for _, s := range a.catalog.Slots() {
				entries = append(entries, entry{s, s.Signature()})
				rows = append(rows, []string{s.ID, string(s.Kind), s.Signature()})
			}
			if a.json {
				a.printJSON(map[string]any{"slots": entries})
				return
			}
			a.printTable(rows)
		},
	}
}
