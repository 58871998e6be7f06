package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/text/spell"
	"github.com/cacheon-go/cacheon/resolve"
	"github.com/spf13/cobra"
)

// plainFeatures are the words for which a near miss is a slip, and no reason to call an idea not submittable.
var plainFeatures = []string{"torch", "triton", "cute", "cuda", "entry", "variants", "prepare", "override", "cuda_sources"}

func chooseCommand(a *app) *cobra.Command {
	var change resolve.Change
	var features []string
	cmd := &cobra.Command{
		Use:   "choose ADDRESS|SLOT...",
		Short: "Find the target that fits an idea, or why it is not submittable",
		Long: `Find the target that fits an idea, or why it is not submittable.

Name the narrowest addresses or slots that own the values your change computes differently,
the features that it needs, and any part of it that none owns. The answer is
one target, or "not submittable" (exit 2).`,
		Example: `  cacheon choose 'model.layers.*.mlp' --arena glm53-b300-node-v1
  cacheon choose activation.silu_and_mul --feature variants
  cacheon choose norm.rmsnorm --outside "residual addition"`,
		GroupID: groupCatalog,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args)+len(change.Outside) == 0 {
				return errors.New("missing SLOT or --outside")
			}
			return nil
		},
		RunE: func(_ *cobra.Command, args []string) error {
			change.Slots = strings.Fields(strings.ReplaceAll(strings.Join(args, " "), ",", " "))
			for _, f := range features {
				f = strings.TrimSpace(f)
				if near := spell.Nearest(f, plainFeatures); near != "" && !strings.EqualFold(near, f) {
					return fmt.Errorf("there is no feature %q; did you mean %s?", f, near)
				}
				change.Features = append(change.Features, catalog.Feature(f))
			}
			a.printChoice(resolve.Choose(change, resolve.ChooseOptions{Catalog: a.rulesFor(change.Slots...), Arena: a.arena}))
			return nil
		},
	}
	cmd.Flags().StringSliceVar(&features, "feature", nil, "a `feature` that the change needs: triton, cuda, variants, prepare, override, cuda_sources, dep_patch:flashinfer, ... (repeatable)")
	cmd.Flags().StringArrayVar(&change.Outside, "outside", nil, "`text` that describes a part of the change that no slot owns (repeatable)")
	return cmd
}

func (a *app) printChoice(c resolve.Choice) {
	if a.strict && len(c.Problems) > 0 {
		c = resolve.Choice{Rules: c.Rules, Problems: c.Problems.Strict()}
	}
	if !c.Submittable {
		a.refuse()
	}
	switch {
	case a.json:
		a.printJSON(c)
	case c.Submittable:
		a.printf("%s\n", a.paint(green, "SUBMITTABLE"))
		a.printTable([][]string{
			{"  target", c.Target},
			{"  mode", string(c.Mode)},
			{"  members", strings.Join(c.Members, " ")},
			{"  features", strings.Trim(fmt.Sprint(c.Features), "[]")},
		})
		a.printProblems("  ", c.Problems)
		a.printf("\nNext, profile the arena's stack to see that this boundary takes a material share of\nits time, and declare the calls that your kernel really serves.\n")
	default:
		a.printf("%s\n", a.paint(red, "NOT SUBMITTABLE"))
		a.printProblems("  ", c.Problems)
	}
}
