package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/stats"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// policyFlags choose a policy for boots, and give it an arena's figures.
type policyFlags struct {
	schedule, file string
	given          stats.BootPolicy
	tolerance      float64
	limits         []string
	// figures holds the flags that change the policy.
	figures *pflag.FlagSet
}

// register adds the flags. others lists the command's other schedules, and service
// adds the figures of the service gates.
func (f *policyFlags) register(cmd *cobra.Command, others, byDefault string, service bool) {
	cmd.Flags().StringVar(&f.schedule, "schedule", "", "the `rule`: "+others+strings.Join(stats.BootPolicyNames(), ", ")+" (default: "+byDefault+")")
	cmd.Flags().StringVar(&f.file, "policy", "", "read a policy for boots, with an arena's figures, from this JSON `file`")
	cmd.MarkFlagsMutuallyExclusive("schedule", "policy")

	p, flags := &f.given, pflag.NewFlagSet("boots", pflag.ContinueOnError)
	flags.Float64Var(&p.WindowNoise, "window-noise", 0, "boots: the arena's noise from window to window, as a `fraction`")
	flags.Float64Var(&p.BootNoise, "boot-noise", 0, "boots: the arena's noise from boot to boot, as a `fraction`")
	flags.Float64Var(&p.Best, "best", 0, "boots: the best `speedup` paid so far in the arena (default: stock)")
	flags.IntVar(&p.StockBoots, "stock-boots", 0, "boots: the `number` of the baseline's (default: the policy's)")
	flags.Float64Var(&p.FutilityMargin, "futility-margin", 0, "boots: stop if the first is this `fraction` slower than stock")
	flags.BoolVar(&p.BarFutility, "bar-futility", false, "boots: measure the futility margin from the payment bar too")
	flags.Float64Var(&p.LoadMargin, "load-margin", 0, "boots: fail if one load is surely this `fraction` slower")
	if service {
		flags.StringArrayVar(&f.limits, "limit", nil, "boots: a service gate's figure, as `GATE[@LOAD]=VALUE`, such as decode_p50@32=40 (repeatable)")
		flags.Float64Var(&f.tolerance, "attainment-tolerance", 0, "boots: how far the `share` of turns that meet the promise may fall below stock's")
		flags.Float64Var(&p.AttainmentMargin, "attainment-margin", 0, "boots: the `share` that is taken off that tolerance")
	}
	f.figures = flags
	cmd.Flags().AddFlagSet(flags)
}

// chosen reports whether the command line asks for a policy for boots.
func (f *policyFlags) chosen(a *app) bool {
	if f.schedule != "" {
		_, err := stats.BootPolicyNamed(f.schedule)
		return err == nil
	}
	return f.file != "" || a.catalog != nil && a.catalog.UsesAddresses()
}

// policy returns the policy with the flags' figures, and makes its rule set that of the result.
func (f *policyFlags) policy(a *app) (p stats.BootPolicy, err error) {
	switch {
	case f.file != "":
		if p, err = parseFile(f.file, stats.ParseBootPolicy); err != nil {
			return p, errors.New("--policy: " + err.Error())
		}
	case f.schedule != "":
		p, err = stats.BootPolicyNamed(f.schedule)
	default:
		p, err = newestPolicy(a.catalog)
	}
	if err != nil {
		return p, err
	}
	if a.catalog == nil {
		a.applied, _ = catalog.Named(p.Rules)
	} else if !a.catalog.UsesAddresses() {
		return p, fmt.Errorf("the rules %s judge speed by reads, not by the policy %s", a.catalog.Name(), p.Name)
	}

	for name, set := range map[string]func(){
		"window-noise":         func() { p.WindowNoise = f.given.WindowNoise },
		"boot-noise":           func() { p.BootNoise = f.given.BootNoise },
		"best":                 func() { p.Best = f.given.Best },
		"stock-boots":          func() { p.StockBoots = f.given.StockBoots },
		"futility-margin":      func() { p.FutilityMargin = f.given.FutilityMargin },
		"bar-futility":         func() { p.BarFutility = f.given.BarFutility },
		"load-margin":          func() { p.LoadMargin = f.given.LoadMargin },
		"attainment-tolerance": func() { p.AttainmentTolerance = &f.tolerance },
		"attainment-margin":    func() { p.AttainmentMargin = f.given.AttainmentMargin },
	} {
		if f.figures.Changed(name) {
			set()
		}
	}
	for _, text := range f.limits {
		limit, err := parseLimit(text)
		if err != nil {
			return p, fmt.Errorf("--limit is %q; want GATE=VALUE or GATE@LOAD=VALUE, such as decode_p50@32=40", text)
		}
		p.Limits = append(p.Limits, limit)
	}
	return p, nil
}

// newestPolicy returns the newest built-in policy of a rule set, which may be nil, or else the newest of all.
func newestPolicy(rules *catalog.Catalog) (stats.BootPolicy, error) {
	names := stats.BootPolicyNames()
	for _, name := range slices.Backward(names) {
		if p, err := stats.BootPolicyNamed(name); err != nil || rules != nil && p.Rules == rules.Name() {
			return p, err
		}
	}
	return stats.BootPolicyNamed(names[len(names)-1])
}

func parseLimit(text string) (l stats.Limit, err error) {
	place, value, _ := strings.Cut(text, "=")
	gate, load, atLoad := strings.Cut(place, "@")
	if l.Gate = strings.TrimSpace(gate); atLoad {
		if l.Load, err = strconv.Atoi(strings.TrimSpace(load)); err != nil {
			return l, err
		}
	}
	l.Value, err = strconv.ParseFloat(strings.TrimSpace(value), 64)
	return l, err
}
