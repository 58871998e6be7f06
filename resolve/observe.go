package resolve

import (
	"strconv"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
)

// maxListed bounds the features, domain faults and entry warnings that are
// listed. Far fewer features or faults already refuse a bundle.
const maxListed = 100

// An observation is the claim that a bundle's files make, with the first place in them
// at which each slot and feature appears. Lines are looked up only when a problem
// needs one.
type observation struct {
	claim  Claim
	bundle *manifest.Bundle
	keys   map[subject][]string              // paths in the manifest
	steps  map[catalog.Feature]problem.Place // in rebuild.json
}

func observe(b *manifest.Bundle, rows []manifest.Row) observation {
	o := observation{bundle: b, keys: map[subject][]string{}, steps: map[catalog.Feature]problem.Place{}}
	m := b.Manifest()
	if m.Competition != nil {
		o.claim.Target, o.claim.Mode = m.Competition.Target, m.Competition.Mode
	}
	feature := func(f catalog.Feature, used bool, table string, index int, key string) {
		if about := (subject{feature: f}); used && o.keys[about] == nil && len(o.claim.Features) < maxListed {
			o.claim.Features, o.keys[about] = append(o.claim.Features, f), []string{table, strconv.Itoa(index), key}
		}
	}
	for i, row := range rows {
		if about := (subject{slot: row.Slot}); o.keys[about] == nil {
			o.claim.Slots, o.keys[about] = append(o.claim.Slots, row.Slot), []string{"ops", strconv.Itoa(i), "slot"}
		}
		feature(catalog.FeatureVariants, row.Variant != manifest.DefaultVariant, "ops", i, "variant")
		feature(catalog.FeaturePrepare, row.Prepare != "", "ops", i, "prepare")
		feature(catalog.FeatureSetup, row.Setup != "", "ops", i, "setup")
		feature(catalog.FeatureOverride, row.BaseKernel != "", "ops", i, "base_kernel")
		feature(catalog.FeatureCUDASources, len(row.CUDASources) > 0, "ops", i, "cuda_sources")
		feature(catalog.FeatureCuteCubin, len(row.AOTExports) > 0, "ops", i, "aot_exports")
		for _, key := range row.UnknownKeys {
			feature(catalog.Feature(unknownPrefix+key), true, "ops", i, key)
		}
	}
	for i, p := range m.DepPatches {
		feature(catalog.Feature(patchPrefix+p.Target), true, "dep_patches", i, "target")
	}
	for _, step := range b.RebuildSteps() {
		o.claim.Features, o.steps[step.Feature] = append(o.claim.Features, step.Feature), step.Place
	}
	return o
}

func (o observation) place(p problem.Problem, about subject) problem.Problem {
	if at, ok := o.steps[about.feature]; ok {
		return p.In(at)
	}
	if p.Code == "mode_mismatch" {
		target, _ := o.bundle.Rules().Target(o.claim.Target)
		p.Edit = o.bundle.Edit(string(target.Mode), "competition", "mode")
	}
	if about.key != "" {
		return p.In(o.bundle.Place("competition", about.key))
	}
	return p.In(o.bundle.Place(o.keys[about]...))
}
