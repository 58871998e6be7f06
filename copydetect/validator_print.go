package copydetect

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/copydetect/internal/parity"
	"github.com/cacheon-go/cacheon/internal/ordered"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/zeebo/xxh3"
)

// maxClosures bounds the bytes of the paths that rows import, each counted once
// for every row. Hashing them takes time in rows times files.
const maxClosures = 64 << 20

// validatorPrint gathers what the validator compares, but for the exact digest.
// It reports false past maxClosures.
func validatorPrint(b *manifest.Bundle, rows []manifest.Row, imports *importGraph, files map[string]*source) (p parity.Print, ok bool) {
	type forms struct {
		source           string
		normal, skeleton []byte
	}
	counted := map[string]bool{}
	count := func(path string) {
		if !counted[path] {
			counted[path], p.Fragments = true, append(p.Fragments, files[path].Fragments...)
		}
	}
	var normal []uint64
	skeletons := map[string][]uint64{}
	// The forms of a closure may be large, so rows that share one come together and only one is kept.
	var c forms
	hashed := 0
	quoted := map[string]string{}
	for _, row := range slices.SortedFunc(slices.Values(rows), func(a, b manifest.Row) int { return strings.Compare(a.Source, b.Source) }) {
		if c.source != row.Source {
			c = forms{row.Source, c.normal[:0], c.skeleton[:0]}
			for _, path := range imports.reach([]string{row.Source}, false) {
				if quoted[path] == "" {
					quoted[path] = strconv.Quote(path)
				}
				c.normal = strconv.AppendUint(append(c.normal, quoted[path]...), files[path].Normal, 16)
				c.skeleton = strconv.AppendUint(append(c.skeleton, quoted[path]...), files[path].Skeleton, 16)
				count(path)
			}
		}
		if hashed += len(c.normal); hashed > maxClosures {
			return p, false
		}
		for _, path := range row.CUDASources {
			count(path)
		}
		normal = append(normal, digest(callIdentity(row), string(c.normal)))
		skeletons[row.Slot] = append(skeletons[row.Slot], xxh3.Hash(c.skeleton))
	}
	for _, patch := range b.Patches() {
		count(patch.Path)
	}
	for slot, hashes := range skeletons {
		slices.Sort(hashes)
		p.Slots, p.Skeletons = append(p.Slots, namespace(b.Rules(), slot)), append(p.Skeletons, digest(slot, hashes))
	}
	slices.Sort(normal)
	p.Slots = ordered.Set(p.Slots)
	slices.Sort(p.Skeletons)
	p.Normalized, p.Fragments = digest(normal), ordered.Set(p.Fragments)
	return p, true
}

// namespace returns the name under which the validator compares a row with others: its slot, or
// the target that its address belongs to.
func namespace(rules *catalog.Catalog, slot string) string {
	if rules.UsesAddresses() {
		if target, ok := rules.TargetOf(slot); ok {
			return target.ID
		}
	}
	return slot
}

// callIdentity returns what the validator considers a row to call. A row with prebuilt device
// code never runs its entry.
func callIdentity(row manifest.Row) []any {
	if len(row.AOTExports) > 0 {
		row.Entry = ""
	}
	return []any{row.Slot, row.Entry, row.Prepare, row.Setup, row.BaseKernel, row.OverridePoint, row.AOTExports, row.ArtifactResources}
}

// exactDigest covers everything that the validator would build from the bundle.
func exactDigest(b *manifest.Bundle, rows []manifest.Row, paths []string) uint64 {
	var parts []uint64
	for _, path := range paths {
		text, _ := b.File(path)
		parts = append(parts, digest(path, xxh3.HashString(text)))
	}
	metadata := map[string]any{"": manifest.Metadata{}} // many rows may share one large file
	for _, row := range rows {
		if metadata[row.MetadataPath] == nil {
			metadata[row.MetadataPath] = digest(row.Metadata)
		}
		parts = append(parts, digest(callIdentity(row), row.Variant, row.Source, row.MetadataPath, metadata[row.MetadataPath],
			ordered.Set(row.DTypes), ordered.Set(row.Architectures), ordered.Set(row.CUDASources)))
	}
	for _, patch := range b.Patches() {
		parts = append(parts, digest(patch.Target, patch.Path))
	}
	for _, step := range b.RebuildSteps() {
		parts = append(parts, digest(step.Path))
	}
	return digest(b.Manifest().ABIVersion, ordered.Set(parts))
}

func digest(values ...any) uint64 {
	data, err := json.Marshal(values)
	if err != nil { // a launch plan that holds NaN
		data = fmt.Append(nil, values...)
	}
	return xxh3.Hash(data)
}
