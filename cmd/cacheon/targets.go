package main

import (
	"strconv"
	"strings"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/spf13/cobra"
)

func targetsCommand(a *app) *cobra.Command {
	var snapshot, export bool
	cmd := &cobra.Command{
		Use:   "targets",
		Short: "List the targets and arenas, and which targets an arena has closed",
		Long: `List the targets and arenas, and which targets an arena has closed.

Without --rules the text shows every built-in rule set. The other forms hold one
set, which is then ` + catalog.Names()[0] + `.`,
		Example:     "  cacheon targets --rules current\n  cacheon targets --rules current --export > rules.json",
		GroupID:     groupCatalog,
		Annotations: map[string]string{bareOutput: "each table has its own heading"},
		Args:        operands(),
		RunE: func(*cobra.Command, []string) error {
			switch {
			case snapshot || export:
				write := a.rulesFor().Snapshot
				if export {
					write = a.rulesFor().Encode
				}
				data, err := write()
				if err != nil {
					return err
				}
				a.printf("%s\n", data)
			case a.json:
				a.printTargetsJSON(a.rulesFor())
			default:
				a.forEachRuleSet(a.printTargets)
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&snapshot, "snapshot", false, "print the targets as the validator's snapshot")
	cmd.Flags().BoolVar(&export, "export", false, "print the whole rule set as a file to edit, which --rules reads")
	cmd.MarkFlagsMutuallyExclusive("snapshot", "export")
	return cmd
}

// forEachRuleSet prints a listing under a heading for the pinned rule set, or else for each built-in one.
func (a *app) forEachRuleSet(list func(*catalog.Catalog)) {
	for i, rules := range a.candidates() {
		if i > 0 {
			a.printf("\n")
		}
		a.apply(rules, "")
		a.printRules()
		list(rules)
	}
}

func (a *app) printTargetsJSON(rules *catalog.Catalog) {
	type entry struct {
		catalog.Target
		Available bool   `json:"available"`
		Reason    string `json:"reason,omitempty"`
	}
	var entries []entry
	arena := a.arenaOf(rules)
	for _, t := range rules.Targets() {
		reason := arena.Refuses(t)
		entries = append(entries, entry{t, reason == "", reason})
	}
	a.printJSON(map[string]any{
		"catalog_digest": rules.Digest(), "arena": arena.Name, "arena_digest": arena.Digest(), "targets": entries, "arenas": rules.Arenas(),
	})
}

func (a *app) printTargets(rules *catalog.Catalog) {
	arena := a.arenaOf(rules)
	rows := [][]string{{"TARGET", "MODE", "ARENA", "MEMBERS"}}
	if rules.UsesAddresses() {
		rows[0][3] = "ROOTS"
	}
	var closed []catalog.Target
	for _, t := range rules.Targets() {
		state, members := "open", ""
		if arena.Refuses(t) != "" {
			state, closed = "closed", append(closed, t)
		}
		if t.Mode == catalog.ModeAtomic {
			members = strings.Join(t.Members, " + ")
		} else if t.Roots != nil {
			members = t.Roots[0]
		}
		rows = append(rows, []string{t.ID, string(t.Mode), state, members})
		for i := 1; i < len(t.Roots); i++ {
			rows = append(rows, []string{"", "", "", t.Roots[i]})
		}
	}
	a.printTable(rows)
	a.printf("\n")
	if published := rules.Arenas()[1:]; len(published) > 0 {
		rows = [][]string{{"ARENA", "MODEL", "GPU", "TP", "SGLANG"}}
		for _, p := range published {
			rows = append(rows, []string{p.Name, p.Model, strings.TrimSpace(p.GPU + " " + p.Architecture), strconv.Itoa(p.WorldSize), p.SGLang})
		}
		a.printTable(rows)
		a.printf("\n")
	}
	for _, t := range closed {
		a.printf("%s is closed: %s.\n", t.ID, problem.Escape(arena.Refuses(t)))
	}
	a.printf("arena   %s\ncatalog %s\n", problem.Escape(arena.String()), rules.Digest())
}
