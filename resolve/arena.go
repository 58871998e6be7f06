package resolve

import (
	"maps"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/text/spell"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
)

// InArena warns of what intake accepts in a bundle of addresses although its
// arena may never run it: an unknown arena, a closed or parked target, an address
// or a domain that does not run there. A [Resolution] has these among its problems.
func InArena(b *manifest.Bundle) problem.List {
	if !b.Rules().UsesAddresses() {
		return nil
	}
	arena, known := b.Arena()
	if !known {
		return problem.List{unknownArena(b.Rules(), arena.Name).In(b.Place("competition", "arena"))}
	}
	var list problem.List
	if c := b.Manifest().Competition; c != nil && c.Arena != "" && c.Arena != arena.Name {
		list = append(list, problem.Warnf("arena_mismatch", "the bundle asks for the arena %s but is judged for %s, which would leave it unclaimed", c.Arena, arena.Name).
			In(b.Place("competition", "arena")).WithFix("name one arena in both places"))
	}
	byAddress := map[catalog.Address][]manifest.Row{}
	var slots []string
	for _, row := range b.Rows() {
		slots = append(slots, row.Slot)
		byAddress[catalog.Address(row.Slot)] = append(byAddress[catalog.Address(row.Slot)], row)
	}
	target, found := b.Rules().TargetOf(slots...)
	if c := b.Manifest().Competition; c != nil {
		target, found = b.Rules().Target(c.Target)
	}
	if reason := arena.Refuses(target); found && reason != "" {
		list = append(list, problem.Warnf("target_unavailable", "the arena %s will not measure %s: %s", arena.Name, target.ID, reason).
			In(b.Place("competition", "target")).WithFix("name another arena, or wait until this one opens the target"))
	} else {
		for _, p := range awaited(arena, target) {
			list = append(list, p.In(b.Place("competition", "target")))
		}
	}
	for _, address := range slices.Sorted(maps.Keys(byAddress)) {
		variants := byAddress[address]
		doubts := addressInArena(arena, address)
		if b.Rules().KindOf(address) == catalog.Node {
			doubts = append(doubts, domainsInArena(arena, variants)...)
		}
		for _, p := range doubts[:min(len(doubts), maxListed-len(list))] {
			list = append(list, p.In(variants[0].Place("slot")))
		}
	}
	return list
}

func unknownArena(cat *catalog.Catalog, name string) problem.Problem {
	var names []string
	for _, a := range cat.Arenas()[1:] {
		names = append(names, a.Name)
	}
	p := problem.Warnf("arena_unknown", "the rules %s know no arena %s; if the validator has none either, it takes the fee and the bundle waits until it expires", cat.Name(), name)
	if near := spell.Nearest(name, names); near != "" {
		return p.WithFix("write arena = %q", near)
	}
	return p.WithFix("the published arenas are %s; describe a newer one in a file and pass it with --arena", join(names))
}

// addressInArena warns of an address that is known to do badly in the arena.
func addressInArena(arena *catalog.Arena, address catalog.Address) (list problem.List) {
	fix := "choose another address"
	if len(arena.Runs) > 0 {
		fix = "these are known to run there: " + join(arena.Runs)
	}
	for _, known := range slices.Sorted(maps.Keys(arena.NeverRuns)) {
		if known.Matches(string(address)) {
			list = append(list, problem.Warnf("address_never_runs", "%s never runs in the arena %s, so the bundle would fail and the fee be lost: %s", address, arena.Name, arena.NeverRuns[known]).WithFix("%s", fix))
		}
	}
	for _, known := range slices.Sorted(maps.Keys(arena.Risky)) {
		if known.Matches(string(address)) {
			list = append(list, problem.Warnf("address_risky", "%s may fail in the arena %s even if it is right: %s", address, arena.Name, arena.Risky[known]).WithFix("%s", fix))
		}
	}
	return list
}

// domainsInArena warns if no variant of a node serves the arena's GPU inside a
// CUDA graph, where every address must run.
func domainsInArena(arena *catalog.Arena, variants []manifest.Row) problem.List {
	onGPU := func(r manifest.Row) bool {
		return arena.Architecture == "" || r.Domain.Empty() || r.Domain.Set("architecture").Contains(arena.Architecture)
	}
	captured := func(r manifest.Row) bool { return onGPU(r) && r.Domain.Set("graph_mode").Contains("cuda_graph") }
	switch slot := variants[0].Slot; {
	case !slices.ContainsFunc(variants, onGPU):
		return problem.List{problem.Warnf("row_never_runs", "no variant of %s serves %s, the GPU of the arena %s", slot, arena.Architecture, arena.Name).
			WithFix("add %q to architectures, or name another arena", arena.Architecture)}
	case !slices.ContainsFunc(variants, captured):
		return problem.List{problem.Warnf("row_never_runs", "no variant of %s serves calls inside a CUDA graph, and the validator fails an address that never runs in one", slot).
			WithFix("remove the limit on graph_mode, and make the entry safe to capture")}
	}
	return nil
}

// awaited warns that a target may have to wait for another target's winner, if the
// arena does not say which targets have one.
func awaited(arena *catalog.Arena, target catalog.Target) problem.List {
	if len(target.Awaits) == 0 || arena.Crowned != nil || slices.ContainsFunc(arena.Runs, target.Holds) {
		return nil
	}
	return problem.List{problem.Warnf("target_parked", "a bundle for %s is parked, free of charge, until the arena has crowned one for %s; the crowns of the arena %q are not known here", target.ID, strings.Join(target.Awaits, " or "), arena.Name).
		WithFix(`look at the arena's dashboard; an arena file can state it under "crowned"`)}
}
