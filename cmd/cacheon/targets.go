package main

import (
	"strings"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/spf13/cobra"
)

func targetsCommand(a *app) *cobra.Command {
	var snapshot bool
	cmd := &cobra.Command{
		Use:     "targets",
		Short:   "List the targets, and which of them the arena has closed",
		GroupID: groupCatalog,
		Args:    operands(),
		Run: func(*cobra.Command, []string) {
			switch {
			case snapshot:
				a.printJSON(a.catalog)
			case a.json:
				a.printTargetsJSON()
			default:
				a.printTargets()
			}
		},
	}
	cmd.Flags().BoolVar(&snapshot, "snapshot", false, "print the catalog's snapshot, which --catalog reads")
	return cmd
}

func (a *app) printTargetsJSON() {
	type entry struct {
		catalog.Target
		Available bool   `json:"available"`
		Reason    string `json:"reason,omitempty"`
	}
	var entries []entry
	for _, t := range a.catalog.Targets() {
		entries = append(entries, entry{t, a.arena.Available(t.ID), a.arena.Closed[t.ID]})
	}
	a.printJSON(map[string]any{
		"catalog_digest": a.catalog.Digest(), "arena": a.arena.Name, "arena_digest": a.arena.Digest(), "targets": entries,
	})
}

func (a *app) printTargets() {
	rows := [][]string{{"TARGET", "MODE", "ARENA", "MEMBERS"}}
	var closed []string
	for _, t := range a.catalog.Targets() {
		state, members := "open", ""
		if !a.arena.Available(t.ID) {
			state, closed = "closed", append(closed, t.ID)
		}
		if t.Mode == catalog.ModeAtomic {
			members = strings.Join(t.Members, " + ")
		}
		rows = append(rows, []string{t.ID, string(t.Mode), state, members})
	}
	a.printTable(rows)
	a.printf("\n")
	for _, id := range closed {
		a.printf("%s is closed: %s.\n", id, problem.Escape(a.arena.Closed[id]))
	}
	a.printf("arena   %s\ncatalog %s\n", problem.Escape(a.arena.String()), a.catalog.Digest())
}
