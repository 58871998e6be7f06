package manifest

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/cacheon-go/cacheon/internal/text/canonjson"
)

// CanonicalMetadata returns the row's metadata file as the validator rewrites
// it for the engine and for its digests: only the keys that narrow the domain,
// each in one spelling. It is nil for a row with no such file.
func (r Row) CanonicalMetadata() []byte {
	if r.file == nil {
		return nil
	}
	return r.file.canonical()
}

// canonical builds that form. It takes counts from the file's text, since they may not fit an int.
func (f *metadataFile) canonical() []byte {
	out := map[string]any{}
	if f.GraphSafe {
		out["graph_safe"] = true
	}
	for key, list := range map[string][]string{"dtypes": f.DTypes, "architectures": f.Architectures, "quant": f.Quant} {
		if len(list) > 0 {
			out[key] = slices.Sorted(slices.Values(list))
		}
	}
	copyCounts(out, f.object, "max_last_dim", "min_num_tokens", "max_num_tokens")
	if written, _ := f.object["capabilities"].(map[string]any); len(written) > 0 {
		capabilities := map[string]any{}
		for field, predicate := range written {
			capabilities[field] = canonicalPredicate(predicate, f.Capabilities[field].Texts)
		}
		out["capabilities"] = capabilities
	}
	// Neither step can fail on strings, booleans and integers.
	var text bytes.Buffer
	compact, _ := canonjson.Marshal(out)
	_ = json.Indent(&text, compact, "", "  ")
	return append(text.Bytes(), '\n')
}

// canonicalPredicate sorts values by their JSON text, so 128 comes before 2.
func canonicalPredicate(written any, texts []string) map[string]any {
	byText := map[string]any{}
	var order []string
	add := func(v any) {
		text, _ := canonjson.Marshal(v)
		byText[string(text)], order = v, append(order, string(text))
	}
	for _, s := range texts {
		add(s)
	}
	for _, v := range listedValues(written) {
		if n, ok := countText(v); ok {
			add(json.Number(n))
		}
	}
	slices.Sort(order)
	var values []any
	for _, text := range slices.Compact(order) {
		values = append(values, byText[text])
	}
	form := map[string]any{}
	switch len(values) {
	case 0:
		bounds, _ := written.(map[string]any)
		copyCounts(form, bounds, "min", "max")
	case 1:
		form["exact"] = values[0]
	default:
		form["one_of"] = values
	}
	return form
}

func copyCounts(to, from map[string]any, keys ...string) {
	for _, key := range keys {
		if n, ok := countText(from[key]); ok {
			to[key] = json.Number(n)
		}
	}
}
