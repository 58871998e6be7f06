package main

import (
	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/ordered"
	"github.com/spf13/cobra"
)

func slotsCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:         "slots",
		Short:       "List the call boundaries that a bundle can fill: roots of addresses, or slots",
		GroupID:     groupCatalog,
		Args:        operands(),
		Annotations: map[string]string{bareOutput: "each table has its own heading"},
		Run: func(*cobra.Command, []string) {
			if a.json {
				a.printJSON(map[string]any{"slots": slotEntries(a.rulesFor())})
				return
			}
			a.forEachRuleSet(func(rules *catalog.Catalog) {
				rows := [][]string{{"SLOT", "KIND", "SIGNATURE"}}
				if rules.UsesAddresses() {
					rows[0][0] = "ROOT"
				}
				for _, s := range slotEntries(rules) {
					rows = append(rows, []string{s.ID, string(s.Kind), s.Signature})
				}
				a.printTable(rows)
			})
		},
	}
}

type slotEntry struct {
	catalog.Slot
	Signature string `json:"signature"`
}

// slotEntries returns the slots of the rules, or the roots of their addresses in the same form.
func slotEntries(rules *catalog.Catalog) (entries []slotEntry) {
	for _, s := range rules.Slots() {
		entries = append(entries, slotEntry{s, s.Signature()})
	}
	var roots []string
	for _, t := range rules.Targets() {
		roots = append(roots, t.Roots...)
	}
	for _, root := range ordered.Set(roots) {
		kind := rules.KindOf(catalog.Address(root))
		entries = append(entries, slotEntry{catalog.Slot{ID: root, Kind: catalog.SlotKind(kind)}, kind.Signature()})
	}
	return entries
}
