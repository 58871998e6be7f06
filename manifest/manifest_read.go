package manifest

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/text/document"
	"github.com/cacheon-go/cacheon/internal/text/pytext"
	"github.com/cacheon-go/cacheon/internal/text/spell"
	"github.com/cacheon-go/cacheon/problem"
)

var (
	manifestKeys = []string{"bundle_id", "abi_version", "competition", "ops", "dep_patches"}
	opKeys       = []string{
		"slot", "variant", "source", "entry", "prepare", "setup", "dtypes", "architectures", "metadata",
		"base_kernel", "override_point", "cuda_sources", "aot_exports", "artifact_resources",
	}
)

// A manifestReader turns the text of manifest.toml into a Manifest. It goes on
// past faults, leaving the values at fault empty, so that all are reported.
type manifestReader struct {
	*report
	doc   *document.Document
	rules *catalog.Catalog
}

// readManifest reads the parsed manifest. It reports false if a fault makes further checks pointless.
func readManifest(rep *report, doc *document.Document, rules *catalog.Catalog) (Manifest, bool) {
	r := manifestReader{rep, doc, rules}
	top := doc.Value.(map[string]any)
	r.dropForeignKeys(top)
	ops, patches := tablesOf(top["ops"]), tablesOf(top["dep_patches"])
	if len(ops) > maxRows {
		r.at(ownLimit("the manifest has %d rows; the limit is %d", len(ops), maxRows), "ops")
		return Manifest{}, false
	}

	// Values are made plain in place first, since the schema describes plain ones.
	m := Manifest{BundleID: r.coerced(top, "bundle_id"), ABIVersion: r.coerced(top, "abi_version")}
	if table, ok := top["competition"].(map[string]any); ok {
		arena, _ := table["arena"].(string) // the validator does not trim it
		m.Competition = &Competition{text(table, "target"), catalog.Mode(text(table, "mode")), arena}
	}
	for i, table := range ops {
		m.Ops = append(m.Ops, r.op(table, "ops", strconv.Itoa(i)))
	}
	for i, table := range patches {
		at := []string{"dep_patches", strconv.Itoa(i)}
		m.DepPatches = append(m.DepPatches, DepPatch{r.coerced(table, "target", at...), r.coerced(table, "path", at...)})
	}
	r.checkShape(top)
	r.checkRepeats(m, ops)
	r.warnOfIgnoredKeys(top)
	return m, true
}

func (r manifestReader) at(p problem.Problem, path ...string) {
	r.add(p.In(r.doc.Place(path...)))
}

func (r manifestReader) op(table map[string]any, at ...string) Op {
	list := func(key string) []string {
		if _, ok := table[key]; ok {
			table[key] = trimmed(table[key])
		}
		return stringsOf(table[key])
	}
	op := Op{
		Slot:          r.coerced(table, "slot", at...),
		Variant:       cmp.Or(text(table, "variant"), DefaultVariant),
		Source:        r.coerced(table, "source", at...),
		Entry:         r.coerced(table, "entry", at...),
		Prepare:       r.coerced(table, "prepare", at...),
		Setup:         r.coerced(table, "setup", at...),
		DTypes:        list("dtypes"),
		Architectures: list("architectures"),
		MetadataPath:  r.coerced(table, "metadata", at...),
		BaseKernel:    r.coerced(table, "base_kernel", at...),
		OverridePoint: r.coerced(table, "override_point", at...),
		CUDASources:   stringsOf(table["cuda_sources"]),
	}
	for key := range table {
		optional := key == "aot_exports" || key == "artifact_resources"
		if !slices.Contains(opKeys, key) || optional && !r.rules.Reads("ops."+key) {
			op.UnknownKeys = append(op.UnknownKeys, key)
			if optional {
				delete(table, key) // the schema describes the keys of every rule set
			}
		}
	}
	op.AOTExports, _ = table["aot_exports"].([]any)
	op.ArtifactResources, _ = table["artifact_resources"].([]any)
	slices.Sort(op.UnknownKeys)
	return op
}

// coerced is like text, for a key whose value the validator converts to a string whatever its type.
func (r manifestReader) coerced(table map[string]any, key string, at ...string) string {
	if v, ok := table[key]; ok {
		if _, ok := v.(string); !ok {
			table[key] = pytext.Str(v)
			path := append(slices.Clip(at), key)
			r.at(problem.Warnf("value_coerced", "%s is not a string, and is read as %.60q", document.Name(path), table[key]).
				WithFix("write one string in double quotes"), path...)
		}
	}
	return text(table, key)
}

// text trims a string in a table and returns it; any other value gives "".
func text(table map[string]any, key string) string {
	s, ok := table[key].(string)
	if trim := pytext.Trim(s); ok && trim != s {
		table[key], s = trim, trim
	}
	return s
}

// tablesOf returns the items of an array, with nil for each that is no table.
func tablesOf(array any) []map[string]any {
	items, _ := array.([]any)
	tables := make([]map[string]any, len(items))
	for i, item := range items {
		tables[i], _ = item.(map[string]any)
	}
	return tables
}

func (r manifestReader) checkShape(top map[string]any) {
	for _, f := range manifestSchema.Check(top) {
		p := problem.Errorf("manifest_field", "%s", f.Message).WithFix("%s", f.Fix)
		switch {
		case slices.Equal(f.Path, []string{"abi_version"}):
			p.Code = "abi_unsupported"
			p.Fix = cmp.Or(p.Fix, "write abi_version = \""+abiVersion+"\"; if the competition has moved to a newer one, update this program")
		case slices.Equal(f.Path, []string{"competition", "arena"}):
			p.Fix = "copy the arena's ID exactly, without spaces; `cacheon targets --rules current` lists the published ones"
		}
		r.at(p, f.Path...)
	}
}

func (r manifestReader) checkRepeats(m Manifest, tables []map[string]any) {
	rows := map[string]int{}
	for _, op := range m.Ops {
		rows[op.Slot]++
	}
	seen := map[[2]string]bool{}
	for i, op := range m.Ops {
		key := [2]string{op.Slot, op.Variant}
		var p problem.Problem
		switch {
		case op.Slot == "" || rows[op.Slot] == 1:
			continue
		case tables[i]["variant"] == nil:
			p = problem.Errorf("variant_duplicate", "%s has several rows, and this one names no variant", op.Slot)
		case seen[key]:
			p = problem.Errorf("variant_duplicate", "%s has two rows with the variant %q", op.Slot, op.Variant)
		default:
			seen[key] = true
			continue
		}
		r.at(p.WithFix("give each row of the slot its own variant = \"name\""), "ops", strconv.Itoa(i), "variant")
	}
	patches := map[DepPatch]bool{}
	for i, p := range m.DepPatches {
		if patches[p] && p.Path != "" {
			r.at(problem.Errorf("manifest_field", "the patch %s is declared twice", p.Path).WithFix("remove one of the two tables"), "dep_patches", strconv.Itoa(i))
		}
		patches[p] = true
	}
}

// warnOfIgnoredKeys reports the unknown top-level keys that look like slips.
// Others, such as a description, are the author's own business.
func (r manifestReader) warnOfIgnoredKeys(top map[string]any) {
	for _, key := range slices.Sorted(maps.Keys(top)) {
		if slices.Contains(manifestKeys, key) {
			continue
		}
		p := problem.Warnf("key_ignored", "the top-level key %.60q is ignored", key)
		table, _ := top[key].(map[string]any)
		switch near := spell.Nearest(key, manifestKeys); {
		case near != "":
			// A table's name may be written in several headers, so only a plain key is renamed.
			if _, plain := top[key].(string); plain && top[near] == nil && spell.Same(key, near) {
				p.Edit = r.doc.Rename(near, key)
			}
			r.at(p.WithFix("write %s; keys are case-sensitive", near), key)
		case key == "target" || key == "mode" || table["target"] != nil && table["mode"] != nil:
			r.at(p.WithFix("target and mode belong in the [competition] table"), key)
		case slices.Contains(opKeys, key) && table == nil:
			r.at(p.WithFix("move it into an [[ops]] table"), key)
		case slices.Contains(metadataKeys, key):
			r.at(p.WithFix("move it into the row's metadata file"), key)
		}
	}
}
