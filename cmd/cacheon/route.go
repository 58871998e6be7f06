package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/resolve"
	"github.com/spf13/cobra"
)

func routeCommand(a *app) *cobra.Command {
	var slot, callText string
	cmd := &cobra.Command{
		Use:     "route BUNDLE",
		Short:   "Show which variant serves a call, and why the others do not",
		Example: `  cacheon route my_bundle --call '{"dtype": "bf16", "num_tokens": 64}'`,
		GroupID: groupBundle,
		Args:    operands("BUNDLE"),
		RunE: func(_ *cobra.Command, args []string) error {
			call, err := manifest.ParseCall([]byte(callText))
			if err != nil {
				return fmt.Errorf("--call: %w", err)
			}
			b, r, err := a.resolveBundle(args[0])
			if err != nil {
				return a.refusal(args[0], err, map[string]any{"variant": nil})
			}
			if slot, err = routedSlot(b.Rules(), r.Members, slot); err != nil {
				return err
			}
			switch b.Rules().KindOf(catalog.Address(slot)) {
			case "":
			case catalog.Node: // the engine's routing sees only these fields, whatever else is known
				seen := resolve.NodeCall(catalog.BFloat16, 1, "sm90", false)
				maps.DeleteFunc(call, func(field string, _ any) bool { return seen[field] == nil })
			default: // the cache and the scheduler are chosen without a call
				clear(call)
			}
			rows := slices.DeleteFunc(b.Rows(), func(row manifest.Row) bool { return row.Slot != slot })
			chosen, err := resolve.Route(rows, slot, call)
			if err == nil {
				a.printRoute(slot, call, rows, chosen, r.Problems)
			}
			return err
		},
	}
	cmd.Flags().StringVar(&slot, "slot", "", "the slot's `ID`, the address or the module's path that is called (default: the bundle's only one)")
	cmd.Flags().StringVar(&callText, "call", "{}", "the call's capability fields, as a `JSON` object")
	return cmd
}

// routedSlot returns the slot or address that --slot means. The path of a module means the member that matches it.
func routedSlot(rules *catalog.Catalog, members []string, given string) (string, error) {
	if given == "" && len(members) == 1 {
		return members[0], nil
	}
	if i := slices.IndexFunc(members, func(m string) bool { return catalog.Address(m).Matches(given) }); i >= 0 {
		return members[i], nil
	}
	address := catalog.Address(given)
	if _, ok := rules.Slot(given); ok || address.Check() == nil && rules.KindOf(address) != "" {
		return given, nil
	}
	return "", fmt.Errorf("--slot must name a slot or an address; the bundle has %s", strings.Join(members, " and "))
}

func (a *app) printRoute(slot string, call manifest.Call, rows []manifest.Row, chosen *manifest.Row, warnings problem.List) {
	var variant any
	if chosen != nil {
		variant = chosen.Variant
	}
	mismatches := map[string][]manifest.Mismatch{}
	for _, row := range rows {
		if list := row.Domain.Mismatches(call); len(list) > 0 {
			mismatches[row.Variant] = list
		}
	}
	if a.json {
		a.printJSON(map[string]any{"ok": true, "slot": slot, "call": call, "variant": variant, "mismatches": mismatches, "problems": warnings})
		return
	}
	if chosen != nil {
		a.printf("%s\n", problem.Escape(fmt.Sprintf("variant %s: %s in %s", chosen.Variant, chosen.Entry, chosen.Source)))
	} else {
		a.printf("no variant: the stock kernel of %s runs\n", problem.Escape(slot))
	}
	for _, row := range rows {
		for _, m := range mismatches[row.Variant] {
			a.printf("  not %s: %s\n", row.Variant, problem.Escape(m.String()))
		}
	}
	a.printProblems("  ", warnings)
}
