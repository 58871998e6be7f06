package manifest

import (
	"maps"
	"slices"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/text/document"
	"github.com/cacheon-go/cacheon/internal/text/pytext"
	"github.com/cacheon-go/cacheon/problem"
)

// chooseRules returns the built-in rule set that a manifest's names point to.
func chooseRules(doc *document.Document) *catalog.Catalog {
	top := doc.Value.(map[string]any)
	competition, _ := top["competition"].(map[string]any)
	var slots, keys []string
	for key := range competition {
		keys = append(keys, "competition."+key)
	}
	for _, table := range tablesOf(top["ops"]) {
		if slot, ok := table["slot"].(string); ok {
			slots = append(slots, pytext.Trim(slot))
		}
	}
	target, _ := competition["target"].(string)
	return catalog.For(pytext.Trim(target), slots, keys)
}

// dropForeignKeys reports and removes the keys that belong to another rule set. One
// schema serves every set, so it would otherwise judge them wrongly.
func (r manifestReader) dropForeignKeys(top map[string]any) {
	if _, ok := top["dep_patches"]; ok && !r.rules.Reads("dep_patches") {
		r.at(problem.Errorf("manifest_field", "the rules %s refuse dep_patches, even when it is empty", r.rules.Name()).
			WithFix("remove the key and any patch files; put the changed code in the bundle's own sources"), "dep_patches")
		delete(top, "dep_patches")
	}
	competition, _ := top["competition"].(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(competition)) {
		switch key := "competition." + name; {
		case name == "target", name == "mode", name == "arena" && r.rules.Reads(key):
			continue
		case r.rules.Reads(key):
		case slices.Contains(r.rules.Format().UnsettledKeys, key):
			r.at(problem.Warnf("key_unsettled", "only some versions of the validator accept %s; the others refuse the bundle", key).
				WithFix("remove it, unless the arena's instructions ask for it"), "competition", name)
		case catalog.For("", nil, []string{key}) != catalog.Default():
			r.at(problem.Errorf("manifest_field", "the rules %s have no key %s; the bundle is written for newer ones", r.rules.Name(), key).
				WithFix("judge it with --rules current; keep the key, since it decides where the bundle is measured"), "competition", name)
		default:
			continue
		}
		delete(competition, name)
	}
}
