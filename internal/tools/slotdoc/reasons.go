package main

import "slices"

// A reason says why the engine can or cannot send the inputs of some probes, in some slots.
type reason struct {
	Text          string
	Open          bool
	Probes, Slots []string
}

// listReasons returns each reason that a probe gives, once, sorted by probe.
func listReasons(targets []target) (reasons []reason) {
	for _, t := range targets {
		for _, tests := range t.Tests {
			for _, p := range tests.Probes {
				if p.Reason == "" {
					continue
				}
				i := slices.IndexFunc(reasons, func(r reason) bool { return r.Text == p.Reason && r.Open == p.Open })
				if i < 0 {
					i, reasons = len(reasons), append(reasons, reason{Text: p.Reason, Open: p.Open})
				}
				r := &reasons[i]
				r.Probes, r.Slots = with(r.Probes, p.Name), with(r.Slots, t.Short)
			}
		}
	}
	slices.SortStableFunc(reasons, func(a, b reason) int { return slices.Compare(a.Probes, b.Probes) })
	return reasons
}

func with(list []string, s string) []string {
	if slices.Contains(list, s) {
		return list
	}
	return append(list, s)
}
