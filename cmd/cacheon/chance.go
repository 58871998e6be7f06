package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/stats"
	"github.com/spf13/cobra"
)

func chanceCommand(a *app) *cobra.Command {
	var policy policyFlags
	var s stats.BootSimulation
	var gains []float64
	cmd := &cobra.Command{
		Use:   "chance",
		Short: "Estimate the chance of being paid, for a true gain and an arena's noise",
		Long: `Estimate the chance of being paid, for a true gain and an arena's noise.

It simulates the validator's speed stage. The gain is that of the whole engine, and
the bundle is taken to pass the service gates, the audit and the quality gate. No
arena publishes its noise: use your own measurements, or try a range. At a gain of
0 the result is the policy's rate of false passes.`,
		Example:     "  cacheon chance --schedule v22 --gain 0,0.02,0.03 --window-noise 0.01 --boot-noise 0.01 --windows 2",
		Annotations: map[string]string{bareOutput: "it judges no bundle"},
		GroupID:     groupSpeed,
		Args:        operands(),
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if s.Policy, err = policy.policy(a); err != nil {
				return err
			}
			var results []chance
			for _, s.Gain = range gains {
				if s.Gain >= 1 {
					return fmt.Errorf("--gain is %v; want a fraction below 1, such as 0.02 for a speedup of 1.02", s.Gain)
				}
				odds, err := s.Run(cmd.Context())
				if err != nil {
					return err
				}
				results = append(results, chance{s.Gain, odds})
			}
			a.printChances(s, results)
			return nil
		},
	}
	policy.register(cmd, "", "the newest", false)
	flags := cmd.Flags()
	flags.Float64SliceVar(&gains, "gain", []float64{0, 0.01, 0.02, 0.03, 0.05}, "the true gains, as `fractions`")
	flags.IntVar(&s.Windows, "windows", 1, "the `number` of windows in a boot, at each load")
	flags.IntVar(&s.Loads, "loads", 1, "the `number` of loads")
	flags.Float64Var(&s.NoiseScale, "noise-scale", 1, "the true noise, as a `multiple` of the arena's figures")
	flags.IntVar(&s.Rounds, "rounds", 40_000, "the `number` of rounds to simulate")
	flags.Int64Var(&s.Seed, "seed", 1, "the seed of the simulation")
	return cmd
}

type chance struct {
	Gain float64 `json:"gain"`
	stats.Odds
}

func (a *app) printChances(s stats.BootSimulation, results []chance) {
	if a.json {
		a.printJSON(map[string]any{"policy": s.Policy, "bar": s.Policy.Bar(), "windows": s.Windows, "loads": s.Loads, "seed": s.Seed, "chances": results})
		return
	}
	percent := func(x float64) string { return fmt.Sprintf("%.1f%%", 100*x) }
	rows := [][]string{{"GAIN", "PAID", "GAIN SHOWN", "FAILS AS"}}
	for _, r := range results {
		var failures []string
		for _, reason := range slices.Sorted(maps.Keys(r.Failures)) {
			failures = append(failures, string(reason)+" "+percent(r.Failures[reason]))
		}
		rows = append(rows, []string{fmt.Sprintf("%+.2f%%", 100*r.Gain), percent(r.Paid), percent(r.Shown), strings.Join(failures, ", ")})
	}
	a.printTable(rows)
	a.printf("\nUnder %s, with a payment bar of %.4f, if the bundle passes every other gate.\n", problem.Escape(s.Policy.Name), s.Policy.Bar())
	a.printRules()
}
