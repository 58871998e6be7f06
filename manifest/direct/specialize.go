package direct

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/cacheon-go/cacheon/internal/text/document"
	"github.com/cacheon-go/cacheon/internal/text/plain"
	"github.com/cacheon-go/cacheon/problem"
)

// A specialization fixes the value of one scalar.
type specialization struct {
	source int
	value  Value
	at     *node
}

// unnameable lists the capability fields of scalars that metadata may not name.
var unnameable = []string{"eps", "sm_scale", "causal", "rank"}

func (e *Export) decodeSpecializes(n, requirements *node) {
	table, ok := n.value.(map[string]any)
	if !ok {
		n.want("a table")
	}
	before := n.report.errors
	var required []map[string]any
	for _, name := range slices.Sorted(maps.Keys(table)) {
		item, i := n.member(name), sourceNamed(e.sources, name)
		if _, dotted := item.value.(map[string]any); dotted && i < 0 {
			item.errorf(codeSpecialization, `a scalar's name needs quotes here, as in "input.block_size" = 128`)
			continue
		}
		if i < 0 || e.sources[i].field == "" {
			item.errorf(codeSpecialization, "not a scalar of this slot that has a capability field")
			continue
		}
		s, v := e.sources[i], scalarValue(item.value)
		switch t := s.scalar; {
		case t.class == intClass:
			item.integer(t.min, t.max)
		case t.class == boolClass:
			item.bool()
		case v.class != intClass && v.class != floatClass:
			item.want("a finite number")
		}
		if slices.Contains(unnameable, s.field) {
			item.warnf(codeNeverResolves, "this needs the capability %s, which metadata may not name, so the bundle cannot resolve; pass the value as a parameter", s.field)
		}
		e.specializes = append(e.specializes, specialization{i, v, item})
		required = append(required, map[string]any{"source": name, "capability_field": s.field})
	}
	if n.report.errors == before {
		requirements.restates(required, codeSpecialization)
	}
}

// implies reports whether every entry of general is also in special.
func implies(special, general []specialization) bool {
	return !slices.ContainsFunc(general, func(g specialization) bool {
		return !slices.ContainsFunc(special, func(s specialization) bool { return s.source == g.source && s.value.equal(g.value) })
	})
}

// checkFallback compares neighbours in the order of specialisation. Plans that
// disagree on a value are refused too: the metadata cannot match them both.
func checkFallback(special, general *Plan) {
	if len(special.specializes) == len(general.specializes) || !implies(special.specializes, general.specializes) {
		general.Steps[0].at.errorf(codeSpecialization, "of plans %q and %q, one must specialise on all that the other does, with the same values, and on more", special.Name, general.Name)
	}
}

// CheckCapabilities checks that the row's metadata file, nil if it has none,
// pins each specialised scalar to exactly its value and type.
func (a *Artifact) CheckCapabilities(metadata []byte) problem.List {
	if len(a.Plans) == 0 || len(a.Plans[0].specializes) == 0 {
		return nil
	}
	// Metadata that does not parse pins nothing, and is reported as such.
	var file map[string]any
	if doc, err := document.ParseJSON(plain.Unmarked(string(metadata))); err == nil {
		file, _ = doc.Value.(map[string]any)
	}
	capabilities, _ := file["capabilities"].(map[string]any)

	var problems problem.List
	for _, s := range a.Plans[0].specializes {
		if field := a.Sources[s.source].field; !s.value.equal(pinned(capabilities[field])) {
			value := s.value.String()
			if s.value.class == floatClass && !strings.ContainsAny(value, ".e") {
				value += ".0"
			}
			problems = append(problems, s.at.problem(problem.Error, codeSpecialization, "the row's metadata must pin the capability %s to exactly %s", field, value).
				WithFix(`Write "capabilities": {%q: %s} in the row's metadata file.`, field, value))
		}
	}
	return problems
}

// pinned returns the one value that a predicate allows, or the zero Value.
func pinned(predicate any) Value {
	if table, ok := predicate.(map[string]any); ok && len(table) == 1 {
		list, ok := table["one_of"].([]any)
		if !ok {
			return jsonValue(table["exact"])
		}
		predicate = list
	}
	if list, ok := predicate.([]any); ok && len(list) == 1 {
		predicate = list[0]
	}
	return jsonValue(predicate)
}

func jsonValue(v any) Value {
	number, ok := v.(document.Number)
	if !ok {
		return scalarValue(v)
	}
	if !number.IsInteger() {
		if f, err := strconv.ParseFloat(string(number), 64); err == nil && finite(f) {
			return Float(f)
		}
	} else if i, err := strconv.ParseInt(string(number), 10, 64); err == nil {
		return Int(i)
	}
	return Value{}
}
