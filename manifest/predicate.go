package manifest

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/cacheon-go/cacheon/internal/text/document"
)

// A Predicate limits one field to a list of values or to an inclusive range,
// never both. Its JSON is that of a metadata file.
type Predicate struct {
	// Counts or Texts list the values, as the field is numeric or text.
	Counts []int
	Texts  []string
	// Min and Max bound a numeric field; nil leaves that end open.
	Min, Max *int
}

// MarshalJSON writes {"exact": v}, {"one_of": [...]} or {"min": a, "max": b}.
func (p Predicate) MarshalJSON() ([]byte, error) {
	form := struct {
		Exact any   `json:"exact,omitempty"`
		OneOf []any `json:"one_of,omitempty"`
		Min   *int  `json:"min,omitempty"`
		Max   *int  `json:"max,omitempty"`
	}{OneOf: p.values(), Min: p.Min, Max: p.Max}
	if len(form.OneOf) == 1 {
		form.Exact, form.OneOf = form.OneOf[0], nil
	}
	return json.Marshal(form)
}

// UnmarshalJSON reads any form of predicate, without normalising its values.
// [ParseMetadata] checks a file and explains its faults.
func (p *Predicate) UnmarshalJSON(data []byte) error {
	doc, bad := document.ParseJSON(string(data))
	if bad != nil {
		return bad
	}
	for _, field := range []string{"num_tokens", "model"} { // a numeric field and a text one
		if len(metadataSchema.Check(map[string]any{"capabilities": map[string]any{field: doc.Value}})) == 0 {
			*p = predicateOf(doc.Value)
			return nil
		}
	}
	return fmt.Errorf("%.60s is not a predicate", data)
}

// predicateOf decodes a value that fits the schema.
func predicateOf(v any) Predicate {
	form, _ := v.(map[string]any)
	values := listedValues(v)
	p := Predicate{Texts: stringsOf(values), Min: countOf(form["min"]), Max: countOf(form["max"])}
	for _, v := range values {
		if n, ok := basicValue(v).(int); ok {
			p.Counts = append(p.Counts, n)
		}
	}
	p.Counts = distinct(p.Counts)
	return p
}

func countOf(v any) *int {
	if n, ok := basicValue(v).(int); ok {
		return &n
	}
	return nil
}

func (p Predicate) values() []any {
	values := []any{}
	for _, n := range p.Counts {
		values = append(values, n)
	}
	for _, s := range p.Texts {
		values = append(values, s)
	}
	return values
}

func (p Predicate) set() Set {
	if len(p.Counts)+len(p.Texts) > 0 {
		counts, texts := slices.Clone(p.Counts), slices.Clone(p.Texts)
		slices.Sort(counts)
		slices.Sort(texts)
		return Set{listed: true, counts: slices.Compact(counts), texts: texts}
	}
	var s Set
	if p.Min != nil {
		s.min = max(*p.Min, 0)
	}
	if p.Max != nil {
		s.max, s.capped = *p.Max, true
	}
	return s
}

func (p Predicate) clone() Predicate {
	return Predicate{slices.Clone(p.Counts), slices.Clone(p.Texts), clonePointer(p.Min), clonePointer(p.Max)}
}

func clonePointer[T any](p *T) *T {
	if p == nil {
		return nil
	}
	return new(*p)
}
