package main

import (
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/verify/reference"
)

// A line of a table stands for a probe in all the slots where it has the same text.
type line struct {
	Name, Text string
	Open       bool
	Slots      []string
}

// A family is slots that share most of their probes.
type family struct {
	Title  string
	Probes []line
	slots  []string
}

// listProbes returns the probes of each family of slots, and the evidence for those that have any.
func listProbes(targets []target) (families []family, reasons []line) {
	for _, t := range targets {
		for _, tests := range t.Tests {
			title := familyOf(t.ID, tests.Profile)
			i := slices.IndexFunc(families, func(f family) bool { return f.Title == title })
			if i < 0 {
				i, families = len(families), append(families, family{Title: title})
			}
			f := &families[i]
			f.slots = append(f.slots, t.Short)
			for _, p := range tests.Probes {
				if strings.HasPrefix(p.Name, "batch-of-") {
					p.Name, p.Why = "batch-of-N", "a batch of exactly a power of two"
				}
				f.Probes = add(f.Probes, p, p.Why, t.Short)
				if p.Reason != "" {
					reasons = add(reasons, p, p.Reason, t.Short)
				}
			}
		}
	}
	for _, f := range families {
		for i, l := range f.Probes {
			if len(l.Slots) == len(f.slots) {
				f.Probes[i].Slots = nil
			}
		}
		slices.SortStableFunc(f.Probes, func(a, b line) int { return slices.Compare(a.Slots, b.Slots) })
	}
	slices.SortStableFunc(reasons, func(a, b line) int { return strings.Compare(a.Name, b.Name) })
	return families, reasons
}

func familyOf(slot, profile string) string {
	switch kind, _, _ := strings.Cut(slot, "."); {
	case profile != "":
		return "Experts under " + profile
	case kind == "moe":
		return "Experts"
	case kind == "attention":
		return "Attention"
	}
	return "Rows and collectives"
}

func add(lines []line, p reference.Probe, text, slot string) []line {
	i := slices.IndexFunc(lines, func(l line) bool { return l.Name == p.Name && l.Text == text && l.Open == p.Open })
	if i < 0 {
		i, lines = len(lines), append(lines, line{Name: p.Name, Open: p.Open, Text: text})
	}
	if !slices.Contains(lines[i].Slots, slot) {
		lines[i].Slots = append(lines[i].Slots, slot)
	}
	return lines
}

func without[T comparable](list, unwanted []T) []T {
	return slices.DeleteFunc(slices.Clone(list), func(v T) bool { return slices.Contains(unwanted, v) })
}
