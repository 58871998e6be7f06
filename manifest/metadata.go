package manifest

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/text/document"
	"github.com/cacheon-go/cacheon/internal/text/pytext"
	"github.com/cacheon-go/cacheon/internal/text/spell"
	"github.com/cacheon-go/cacheon/problem"
)

// Metadata is what a row's metadata file declares, with names and values
// normalised. The zero value is that of a row with no such file. To write one,
// marshal it as JSON.
type Metadata struct {
	// GraphSafe says that the kernel can be captured in a CUDA graph and replayed.
	GraphSafe     bool     `json:"graph_safe,omitempty"`
	DTypes        []string `json:"dtypes,omitempty"`
	Architectures []string `json:"architectures,omitempty"`
	// Quant lists the weight formats served; empty means dense only.
	Quant []string `json:"quant,omitempty"`
	// A nil bound is no limit.
	MaxLastDim   *int `json:"max_last_dim,omitempty"`
	MinNumTokens *int `json:"min_num_tokens,omitempty"`
	MaxNumTokens *int `json:"max_num_tokens,omitempty"`
	// Capabilities holds a predicate for each limited field.
	Capabilities map[string]Predicate `json:"capabilities,omitempty"`
}

var metadataKeys = []string{"graph_safe", "dtypes", "architectures", "quant", "max_last_dim", "min_num_tokens", "max_num_tokens", "capabilities"}

// ParseMetadata reads a metadata file by itself. The list holds warnings and,
// if the file is refused, errors.
func ParseMetadata(data []byte) (Metadata, problem.List) {
	var r report
	return readMetadata(&r, "", string(data), catalog.Default()).Metadata, r.list.Sorted()
}

func (m Metadata) clone() Metadata {
	m.DTypes, m.Architectures, m.Quant = slices.Clone(m.DTypes), slices.Clone(m.Architectures), slices.Clone(m.Quant)
	m.MaxLastDim, m.MinNumTokens, m.MaxNumTokens = clonePointer(m.MaxLastDim), clonePointer(m.MinNumTokens), clonePointer(m.MaxNumTokens)
	m.Capabilities = maps.Clone(m.Capabilities)
	for field, p := range m.Capabilities {
		m.Capabilities[field] = p.clone()
	}
	return m
}

// A metadataFile is read once, however many rows name it.
type metadataFile struct {
	Metadata
	domain  Domain
	path    string
	refused bool
	// alwaysCaptured says that the rules capture every row in CUDA graphs, and do not read graph_safe.
	alwaysCaptured bool
	model          string
	doc            *document.Document
	object         map[string]any    // the known keys, trimmed, with normal field names
	spelling       map[string]string // how the file writes each capability field
}

// place returns the place of a path whose field name, if any, is normal.
func (f *metadataFile) place(path ...string) problem.Place {
	if f == nil {
		return problem.Place{}
	}
	if len(path) > 1 && path[0] == "capabilities" {
		path = slices.Clone(path)
		path[1] = cmp.Or(f.spelling[path[1]], path[1])
	}
	return cmp.Or(f.doc.Place(path...), problem.Place{Path: f.path})
}

// pins returns a copy of the file with only the numeric fields that it limits to one
// value, under their normal names. Each row with a launch plan reads this, which is
// much cheaper than reading a large file again.
func (f *metadataFile) pins() []byte {
	if f == nil {
		return nil
	}
	pinned := map[string]any{}
	capabilities, _ := f.object["capabilities"].(map[string]any)
	for field, predicate := range capabilities {
		if form, ok := predicate.(map[string]any); ok {
			if predicate = form["exact"]; predicate == nil {
				predicate = form["one_of"]
			}
		}
		if list, ok := predicate.([]any); ok && len(list) == 1 {
			predicate = list[0]
		}
		if n, ok := predicate.(document.Number); ok && f.spelling[field] == field {
			pinned[field] = json.Number(n)
		}
	}
	text, _ := json.Marshal(map[string]any{"capabilities": pinned}) // counts are valid JSON
	return text
}

func readMetadata(r *report, path, data string, rules *catalog.Catalog) *metadataFile {
	f := &metadataFile{path: path, alwaysCaptured: !rules.Reads("metadata.graph_safe"), object: map[string]any{}, spelling: map[string]string{}}
	if f.doc = r.parse("metadata_invalid", path, data, document.ParseJSON); f.doc == nil {
		return f
	}
	for key, at := range f.doc.Repeats {
		r.add(problem.Warnf("key_repeated", "the key %.60q is repeated, and only this last value counts", key).In(at).WithFix("remove one of them"))
	}
	value := f.doc.Value
	if object, ok := value.(map[string]any); ok {
		f.gather(r, object)
		value = f.object
		model, _ := object["model"].(string)
		profile, _ := object["model_profile"].(string)
		f.model = cmp.Or(model, profile)
	}
	faults := metadataSchema.Check(value)
	for _, fault := range faults {
		code := "metadata_invalid"
		if len(fault.Path) > 0 && fault.Path[0] == "capabilities" {
			code = "capability_invalid"
		}
		r.add(problem.Errorf(code, "%s", fault.Message).In(f.place(fault.Path...)).WithFix("%s", fault.Fix))
	}
	if inverted(f.object["min_num_tokens"], f.object["max_num_tokens"]) {
		r.add(problem.Errorf("metadata_invalid", "min_num_tokens is above max_num_tokens").In(f.place("min_num_tokens")).WithFix("swap them"))
	}
	capabilities, _ := f.object["capabilities"].(map[string]any)
	for field, v := range capabilities {
		if form, _ := v.(map[string]any); inverted(form["min"], form["max"]) {
			r.add(problem.Errorf("capability_invalid", "the min of %s is above its max", field).In(f.place("capabilities", field)).WithFix("swap them"))
		}
	}
	if len(faults) == 0 {
		f.decode()
		f.checkSurrogates(r, f.object)
	}
	return f
}

// checkSurrogates refuses the texts that the validator cannot encode for its digests.
func (f *metadataFile) checkSurrogates(r *report, v any, path ...string) {
	switch v := v.(type) {
	case string:
		if !utf8.ValidString(v) {
			r.add(problem.Errorf("metadata_invalid", `%s has a lone surrogate, an escape such as \ud800 that is half of a character`, document.Name(path)).
				In(f.place(path...)).WithFix("remove it"))
		}
	case []any:
		for _, item := range v {
			f.checkSurrogates(r, item, path...)
		}
	case map[string]any:
		for key, item := range v {
			f.checkSurrogates(r, item, append(path, key)...)
		}
	}
}

// gather keeps the known keys, and warns of those that look meant to be known.
func (f *metadataFile) gather(r *report, object map[string]any) {
	for key, v := range object {
		if key == "graph_safe" && f.alwaysCaptured {
			if v != true {
				r.add(problem.Warnf("key_ignored", "graph_safe is ignored: under these rules every node is captured in CUDA graphs").In(f.place(key)).
					WithFix("remove the key, and make the entry safe to capture"))
			}
			continue
		}
		if slices.Contains(metadataKeys, key) {
			f.object[key] = trimmed(v)
			continue
		}
		ignored := problem.Warnf("key_ignored", "the key %.60q is ignored", key).In(f.place(key))
		if near := spell.Nearest(key, metadataKeys); near != "" {
			if _, taken := object[near]; !taken && spell.Same(key, near) {
				ignored.Edit = f.doc.Rename(`"`+near+`"`, key)
			}
			r.add(ignored.WithFix("write %q; keys are case-sensitive", near))
		} else if isCountField(key) {
			r.add(ignored.WithFix(`to limit %s, move it into "capabilities"`, key))
		}
	}
	written, ok := f.object["capabilities"].(map[string]any)
	if !ok {
		return
	}
	capabilities := map[string]any{}
	// There are few valid names, so a longer list is refused anyway and its rest need not be checked.
	for _, name := range slices.Sorted(maps.Keys(written))[:min(len(written), maxProblems)] {
		field, at := normalField(name), f.doc.Place("capabilities", name)
		if other, ok := f.spelling[field]; ok {
			r.add(problem.Errorf("capability_invalid", "%q and %q are two spellings of the field %s", other, name, field).In(at).WithFix("keep one of them"))
		} else if !isCountField(field) && !isTextField(field) {
			fields := slices.Concat(countFields, textFields)
			fix := "the fields are " + strings.Join(fields, ", ")
			if near := spell.Nearest(field, fields); near != "" {
				fix = "write " + near
			}
			r.add(problem.Errorf("capability_invalid", "%.60q is not a capability field", name).In(at).WithFix("%s", fix))
		} else {
			f.spelling[field], capabilities[field] = name, written[name]
		}
	}
	f.object["capabilities"] = capabilities
}

// decode fills in the metadata from an object that fits the schema.
func (f *metadataFile) decode() {
	o := f.object
	f.Metadata = Metadata{
		GraphSafe:     o["graph_safe"] == true,
		DTypes:        normalTexts("dtype", stringsOf(o["dtypes"])),
		Architectures: normalTexts("architecture", stringsOf(o["architectures"])),
		Quant:         normalTexts("quant", stringsOf(o["quant"])),
		MaxLastDim:    countOf(o["max_last_dim"]),
		MinNumTokens:  countOf(o["min_num_tokens"]),
		MaxNumTokens:  countOf(o["max_num_tokens"]),
	}
	capabilities, _ := o["capabilities"].(map[string]any)
	for field, v := range capabilities {
		p := predicateOf(v)
		p.Texts = normalTexts(field, p.Texts)
		if f.Capabilities == nil {
			f.Capabilities = map[string]Predicate{}
		}
		f.Capabilities[field] = p
	}
	m := f.Metadata
	m.GraphSafe = m.GraphSafe || f.alwaysCaptured
	f.domain = m.domain()
}

// listedValues returns the values of a predicate in any of its forms but a range.
func listedValues(predicate any) []any {
	switch v := predicate.(type) {
	case nil:
		return nil
	case []any:
		return v
	case map[string]any:
		return append(listedValues(v["exact"]), listedValues(v["one_of"])...)
	}
	return []any{predicate}
}

// inverted reports whether lo and hi are counts, of any size, with lo above hi.
func inverted(lo, hi any) bool {
	a, aOK := countText(lo)
	b, bOK := countText(hi)
	return aOK && bOK && cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) > 0
}

func countText(v any) (string, bool) {
	n, ok := v.(document.Number)
	if n == "-0" {
		n = "0"
	}
	return string(n), ok && n.IsInteger() && n[0] != '-'
}

// trimmed copies a document's value with every string trimmed.
func trimmed(v any) any {
	return mapLeaves(v, func(leaf any) any {
		if s, ok := leaf.(string); ok {
			return pytext.Trim(s)
		}
		return leaf
	})
}

// mapLeaves copies a document's value, passing each scalar through f.
func mapLeaves(v any, f func(any) any) any {
	switch v := v.(type) {
	case []any:
		items := slices.Clone(v)
		for i, item := range v {
			items[i] = mapLeaves(item, f)
		}
		return items
	case map[string]any:
		object := maps.Clone(v)
		for key, item := range v {
			object[key] = mapLeaves(item, f)
		}
		return object
	}
	return f(v)
}

// stringsOf returns the strings in a list, and nil for any other value.
func stringsOf(list any) []string {
	items, _ := list.([]any)
	var out []string
	for _, item := range items {
		if s, ok := item.(string); ok {
			out = append(out, s)
		}
	}
	return out
}
