package resolve

import (
	"errors"
	"slices"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/closure"
	"github.com/cacheon-go/cacheon/internal/text/lines"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
)

// A Resolution is an accepted claim to a target.
type Resolution struct {
	// Rules names the rule set. Notice is set if that is retired, and says that
	// today's validator refuses the target.
	Rules  string       `json:"rules"`
	Notice string       `json:"notice,omitempty"`
	Target string       `json:"target"`
	Mode   catalog.Mode `json:"mode"`
	// Members are the target's slots, in catalog order, or the bundle's addresses, sorted.
	Members []string `json:"members"`
	// Arena is the one that the manifest names, if any.
	Arena string `json:"arena,omitempty"`
	// Features are those observed, sorted.
	Features []catalog.Feature `json:"features"`
	// Inferred says that the target follows from the slots, none being named.
	Inferred bool `json:"inferred"`
	// PayloadDigest identifies what the validator takes from the bundle. Unlike
	// the content hash it ignores bundle_id, the manifest's layout and unused
	// files. DeltaDigest binds it to the target. A [Claim] has neither.
	PayloadDigest string `json:"payload_digest,omitempty"`
	DeltaDigest   string `json:"delta_digest,omitempty"`
	// PythonFiles is the source closure: the rows' sources and all that they
	// import from the bundle, sorted.
	PythonFiles []string `json:"python_files,omitempty"`
	// Problems are warnings.
	Problems problem.List `json:"problems"`
}

// Options adjusts resolution. The zero value is what most callers want.
type Options struct {
	// Catalog pins a rule set. If it is nil, a bundle is resolved under the set
	// that read it, and a [Claim] under the one that its names choose.
	Catalog *catalog.Catalog
	// Parity applies [problem.List.Parity], which gives the answer of the
	// validator's intake: a file that it refuses is an error, not a warning.
	Parity bool
	// Strict makes every warning an error.
	Strict bool
}

// Bundle finds the target that a bundle claims. If the bundle is refused, the
// error is a [problem.List] of all errors and warnings.
func Bundle(b *manifest.Bundle, opts Options) (*Resolution, error) {
	if b == nil || b.Tree == nil || len(b.Manifest().Ops) == 0 {
		return nil, errors.New("resolve: no bundle")
	}
	b, err := b.Under(opts.Catalog, nil)
	if err != nil {
		return nil, err
	}
	cat, rows := b.Rules(), b.Rows()
	seen := observe(b, rows)
	r, faults := seen.claim.check(cat, seen.place)
	list := b.Problems()
	if list.Errors().Has("rebuild_invalid") {
		// The step that seems to be missing may be the one that could not be read.
		faults = slices.DeleteFunc(faults, func(p problem.Problem) bool { return p.Code == "feature_incomplete" })
	}
	slots := map[string]*catalog.Slot{}
	for _, id := range seen.claim.Slots {
		if slot, ok := cat.Slot(id); ok {
			slots[id] = &slot
		}
	}
	sources := closure.Of(b)
	list = slices.Concat(list, faults, checkUnits(b, rows), checkDomains(rows), findSlips(slots, rows),
		sources.Dynamic, sources.Unreadable, sources.Other, sources.Slips, unbuiltImports(b, sources), checkFunctions(slots, b, rows))
	if cat.UsesAddresses() {
		list = slices.Concat(list, checkAddressRows(b, rows), InArena(b))
	}
	for _, p := range append(checkBuild(b, rows), checkRewrites(b, rows, sources)...) {
		p.ValidatorRefuses = true
		list = append(list, p)
	}
	if opts.Parity {
		list = list.Parity(problem.StageResolve)
	}
	if opts.Strict {
		list = list.Strict()
	}
	if list = lines.Complete(list, b).Sorted(); list.Err() != nil {
		return nil, list
	}
	target, _ := cat.Target(r.Target)
	r.PayloadDigest = payloadDigest(slots, b, rows, sources)
	r.DeltaDigest = deltaDigest(r.PayloadDigest, target.ID, target.SpecDigest)
	r.PythonFiles, r.Problems = slices.Clone(sources.Python), list
	if c := b.Manifest().Competition; c != nil {
		r.Arena = c.Arena
	}
	return r, nil
}

// orChosen returns cat or, if that is nil, the rule set that the names choose.
func orChosen(cat *catalog.Catalog, target string, slots []string) *catalog.Catalog {
	if cat == nil {
		return catalog.For(target, slots, nil)
	}
	return cat
}
