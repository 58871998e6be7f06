package stats

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
)

// A Boot is one lifetime of an engine, in which it replays the workload at each load.
type Boot struct {
	Arm   Arm    `json:"arm"`
	Loads []Load `json:"loads"`
	// Line is the first line of the file that gave the boot, for errors.
	Line int `json:"-"`
}

// A Load is what one boot measured at one concurrency.
type Load struct {
	// Sessions is the concurrency. It may be 0 if there is only one load.
	Sessions int `json:"sessions,omitempty"`
	// Costs has one cost for each window, such as its seconds. Lower is better.
	Costs []float64 `json:"costs"`
	// Samples has one value for each turn, by metric. The built-in gates read "decode"
	// (tokens a second after the first), "ttft" (seconds to the first token) and "itl"
	// (seconds of the longest gap between tokens), and only the candidate's.
	Samples map[string][]float64 `json:"samples,omitempty"`
	// Turns counts the turns attempted, and Met those that met the service promise.
	Turns int `json:"turns,omitempty"`
	Met   int `json:"met,omitempty"`
}

// BootFigures are what a [BootPolicy] adds to a verdict. There, Noise is the standard
// error of the log of the speedup, Required is the speedup that shows a gain, and each
// point is a boot, whose rate is the inverse of its cost.
type BootFigures struct {
	// Low and High are the speedup's one-sided bounds, each at the look's error rate.
	Low  float64 `json:"low"`
	High float64 `json:"high"`
	// Bar is the least speedup that is paid.
	Bar float64 `json:"bar"`
	// Loads gives the speedup at each load alone.
	Loads []LoadFigures `json:"loads"`
	// Checks are the service gates that were checked, in the order in which they decide.
	Checks []Check `json:"checks"`
	// Unknown names the arena's figures that were not given, and that could fail the candidate.
	Unknown []string `json:"unknown"`
}

// LoadFigures are the speedup at one load, with its bounds.
type LoadFigures struct {
	Sessions int     `json:"sessions"`
	Speedup  float64 `json:"speedup"`
	Low      float64 `json:"low"`
	High     float64 `json:"high"`
}

// A Check is one service gate at one load, or with Load 0 over all.
type Check struct {
	Gate  string  `json:"gate"`
	Load  int     `json:"load,omitempty"`
	Value float64 `json:"value"`
	Limit float64 `json:"limit"`
	// Reason is empty if the gate is met.
	Reason Reason `json:"reason,omitempty"`
}

// Boots returns each rate as a boot of one window.
func (b Bracket) Boots() (boots []Boot) {
	for _, r := range b.Reads() {
		boots = append(boots, Boot{Arm: r.Arm, Loads: []Load{{Costs: []float64{1 / r.Rate}}}})
	}
	return boots
}

// Judge grades boots, given with the candidate's in the order in which they ran. It
// looks after each of those, as the validator does, and discards any that follow a
// decision. ReadAgain asks for another boot. Any error is an [*Error].
func (p BootPolicy) Judge(boots []Boot) (Verdict, error) {
	if err := p.check(); err != nil {
		return Verdict{}, err
	}
	stock, candidate, err := p.arms(boots)
	if err != nil {
		return Verdict{}, err
	}
	t := trial{BootPolicy: &p, stock: p.scores(stock), candidate: p.scores(candidate)}
	var l look
	var checks []Check
	for k := 1; k <= len(candidate) && l.decision == ""; k++ {
		if checks, err = p.service(stock, candidate[:k]); err != nil {
			return Verdict{}, err
		}
		l = t.look(k, checks)
	}
	return t.verdict(l, stock[0].Loads, checks), nil
}

// arms checks the boots and parts them by arm, each with its loads in rising order.
func (p BootPolicy) arms(boots []Boot) (stock, candidate []Boot, err error) {
	var first []Load
	for i, b := range boots {
		arm := map[Arm]*[]Boot{Baseline: &stock, Candidate: &candidate}[b.Arm]
		if arm == nil {
			return nil, nil, errorf(BadReads, b.Line, "boot %d has the arm %.40q; want baseline or candidate", i+1, string(b.Arm))
		}
		b.Loads = slices.SortedFunc(slices.Values(b.Loads), func(a, b Load) int { return cmp.Compare(a.Sessions, b.Sessions) })
		name := fmt.Sprintf("%s boot %d", b.Arm, len(*arm)+1)
		if err := b.check(name); err != nil {
			return nil, nil, err
		}
		if i == 0 {
			first = b.Loads
		} else if !slices.Equal(sessions(b.Loads), sessions(first)) {
			return nil, nil, errorf(BadReads, b.Line, "%s has the loads %v, and the first boot has %v; all must replay the same", name, sessions(b.Loads), sessions(first))
		}
		*arm = append(*arm, b)
	}
	const fix = "; in a file, the column boot says which windows share one"
	switch {
	case p.StockBoots > 0 && len(stock) != p.StockBoots:
		return nil, nil, errorf(BadReads, 0, "%s takes %d boots of the baseline, not %d (--stock-boots changes that)"+fix, p.Name, p.StockBoots, len(stock))
	case len(stock) < 2:
		return nil, nil, errorf(BadReads, 0, "%s takes at least 2 boots of the baseline, not %d"+fix, p.Name, len(stock))
	case len(candidate) == 0 || len(candidate) > len(p.ErrorShares):
		return nil, nil, errorf(BadReads, 0, "%s takes 1 to %d boots of the candidate, not %d"+fix, p.Name, len(p.ErrorShares), len(candidate))
	}
	for _, l := range p.Limits {
		if l.Load != 0 && !slices.Contains(sessions(first), l.Load) {
			return nil, nil, errorf(BadReads, 0, "%s has a limit at load %d, but the boots have the loads %v", l.Gate, l.Load, sessions(first))
		}
	}
	return stock, candidate, nil
}

func sessions(loads []Load) (all []int) {
	for _, l := range loads {
		all = append(all, l.Sessions)
	}
	return all
}

// Costs are kept within a range in which no sum, ratio or bound of them overflows.
const leastCost, mostCost = 1e-30, 1e30

func (b Boot) check(name string) error {
	if len(b.Loads) == 0 {
		return errorf(BadWindows, b.Line, "%s has no loads", name)
	}
	for i, l := range b.Loads {
		at := name + atLoad(l.Sessions)
		switch {
		case l.Sessions < 0 || l.Sessions == 0 && len(b.Loads) > 1 || i > 0 && l.Sessions == b.Loads[i-1].Sessions:
			return errorf(BadReads, b.Line, "%s has the loads %v; each needs its own number of sessions, above 0", name, sessions(b.Loads))
		case len(l.Costs) == 0:
			return errorf(BadWindows, b.Line, "%s has no window", at)
		case l.Met < 0 || l.Met > l.Turns || l.Turns > math.MaxInt32:
			return errorf(BadWindows, b.Line, "%s met the promise in %d of %d turns, which is impossible", at, l.Met, l.Turns)
		}
		for j, cost := range l.Costs {
			if !(leastCost <= cost && cost <= mostCost) {
				return errorf(BadRate, b.Line, "%s has the cost %v in window %d; a cost, and a rate, must be from %v to %v", at, cost, j+1, leastCost, mostCost)
			}
		}
		for _, metric := range slices.Sorted(maps.Keys(l.Samples)) {
			if j := slices.IndexFunc(l.Samples[metric], func(x float64) bool { return x != 0 && !positive(x) }); j >= 0 {
				return errorf(BadWindows, b.Line, "%s has a turn whose %.40s is %v; it must be finite and not negative", at, metric, l.Samples[metric][j])
			}
		}
	}
	return nil
}

func atLoad(sessions int) string {
	if sessions == 0 {
		return ""
	}
	return fmt.Sprintf(" at load %d", sessions)
}

// attainmentGate is the name of the check on the share of turns that meet the promise.
const attainmentGate = "attainment"

// service checks the gates that have a figure, on the candidate's boots so far.
func (p BootPolicy) service(stock, candidate []Boot) ([]Check, error) {
	checks := []Check{}
	for _, g := range p.Gates {
		for i, load := range candidate[0].Loads {
			c := Check{Gate: g.Name, Load: load.Sessions, Limit: p.limit(g.Name, load.Sessions)}
			if c.Limit == 0 {
				continue
			}
			var samples []float64
			for n, b := range candidate {
				if len(b.Loads[i].Samples[g.Metric]) == 0 {
					return nil, errorf(BadWindows, b.Line, "%s has a limit, but candidate boot %d has no turn with a value of %s%s", g.Name, n+1, g.Metric, atLoad(c.Load))
				}
				samples = append(samples, b.Loads[i].Samples[g.Metric]...)
			}
			if c.Value = g.of(samples); g.Floor && c.Value < c.Limit || !g.Floor && c.Value > c.Limit {
				c.Reason = g.Reason
			}
			checks = append(checks, c)
		}
	}
	if p.AttainmentTolerance == nil || len(candidate) < 2 {
		return checks, nil
	}
	var shares [2]float64
	for i, arm := range [][]Boot{candidate, stock} {
		var met, turns float64
		for n, b := range arm {
			for _, l := range b.Loads {
				if met, turns = met+float64(l.Met), turns+float64(l.Turns); l.Turns == 0 {
					return nil, errorf(BadWindows, b.Line, "attainment_tolerance is given, but %s boot %d does not say how many turns met the promise%s", b.Arm, n+1, atLoad(l.Sessions))
				}
			}
		}
		shares[i] = met / turns
	}
	c := Check{Gate: attainmentGate, Value: shares[0], Limit: shares[1] + p.AttainmentMargin - *p.AttainmentTolerance}
	if shares[0]-shares[1]-p.AttainmentMargin < -*p.AttainmentTolerance {
		c.Reason = ContractNotMet
	}
	return append(checks, c), nil
}
