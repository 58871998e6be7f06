package document

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/cacheon-go/cacheon/internal/text/pytext"
	"github.com/cacheon-go/cacheon/internal/text/spell"
	"github.com/santhosh-tekuri/jsonschema/v5"
)

// A Schema is a JSON Schema that is compiled on first use. The title of each
// subschema that can fail completes the sentence "KEY must be ...".
type Schema struct {
	compiled func() *jsonschema.Schema
	raw      func() any
}

// NewSchema wraps a draft-07 schema, which must be valid and not recursive.
func NewSchema(text string) *Schema {
	return &Schema{
		compiled: sync.OnceValue(func() *jsonschema.Schema {
			c := jsonschema.NewCompiler()
			c.Draft = jsonschema.Draft7
			c.Formats["python-identifier"] = func(v any) bool {
				s, ok := v.(string)
				return !ok || pytext.IsIdentifier(s)
			}
			const name = "urn:cacheon:schema"
			if err := c.AddResource(name, strings.NewReader(text)); err != nil {
				panic(err)
			}
			return inlineRefs(c.MustCompile(name))
		}),
		raw: sync.OnceValue(func() (v any) {
			_ = json.Unmarshal([]byte(text), &v) // compiling has checked it
			return v
		}),
	}
}

// Compile compiles s now, so that the first check need not.
func (s *Schema) Compile() { s.compiled() }

// inlineRefs replaces references by their targets, which halves the work of
// checking a leaf. In draft-07 a reference has no other keywords beside it.
func inlineRefs(s *jsonschema.Schema) *jsonschema.Schema {
	if s.Ref != nil {
		return inlineRefs(s.Ref)
	}
	for key, property := range s.Properties {
		s.Properties[key] = inlineRefs(property)
	}
	if items, ok := s.Items.(*jsonschema.Schema); ok {
		s.Items = inlineRefs(items)
	}
	return s
}

// maxFaults bounds the faults that one check explains.
const maxFaults = 1000

// A Fault is one way in which a value departs from a schema.
type Fault struct {
	Path         []string
	Message, Fix string
}

// Check returns the faults of a document's value.
func (s *Schema) Check(v any) []Fault {
	var invalid *jsonschema.ValidationError
	if !errors.As(s.compiled().Validate(standard(v)), &invalid) {
		return nil
	}
	var faults []Fault
	var visit func(e *jsonschema.ValidationError)
	visit = func(e *jsonschema.ValidationError) {
		if len(faults) >= maxFaults {
			return
		}
		if len(e.Causes) == 0 || strings.HasSuffix(e.AbsoluteKeywordLocation, "/anyOf") {
			faults = append(faults, s.explain(e, v)...)
			return
		}
		for _, cause := range e.Causes {
			visit(cause)
		}
	}
	visit(invalid)
	return faults
}

// standard copies v into the types that jsonschema knows. A schema's "integer"
// admits 4096.0 and Python's int does not, so every other number becomes 0.5.
func standard(v any) any {
	switch v := v.(type) {
	case nil, bool, string, int64:
		return v
	case Number:
		if v.IsInteger() {
			return json.Number(v)
		}
	case []any:
		items := make([]any, len(v))
		for i, item := range v {
			items[i] = standard(item)
		}
		return items
	case map[string]any:
		object := make(map[string]any, len(v))
		for key, item := range v {
			object[key] = standard(item)
		}
		return object
	}
	return 0.5
}

func (s *Schema) explain(e *jsonschema.ValidationError, root any) []Fault {
	path := splitPointer(e.InstanceLocation)
	value := lookup(root, path)
	object, _ := value.(map[string]any)
	_, pointer, _ := strings.Cut(e.AbsoluteKeywordLocation, "#")
	at := splitPointer(pointer)
	keyword := ""
	if n := len(at); n > 2 && at[n-3] == "dependencies" {
		return []Fault{{Path: append(path, at[n-2]), Message: fmt.Sprintf("%s has %s, which needs %s", Name(path), at[n-2], lookup(s.raw(), at))}}
	} else if n > 0 {
		at, keyword = at[:n-1], at[n-1]
	}
	schema, _ := lookup(s.raw(), at).(map[string]any)
	properties, _ := schema["properties"].(map[string]any)
	known, keys := slices.Sorted(maps.Keys(properties)), slices.Sorted(maps.Keys(object))

	var faults []Fault
	switch keyword {
	case "required":
		for _, key := range schema[keyword].([]any) {
			if key := key.(string); object[key] == nil {
				f := Fault{append(slices.Clip(path), key), fmt.Sprintf("%s has no %s", Name(path), key), fmt.Sprintf("add %s: %s", key, s.title(properties[key]))}
				if near := spell.Nearest(key, keys); near != "" {
					f.Fix = fmt.Sprintf("write %s, not %q; keys are case-sensitive", key, near)
				}
				faults = append(faults, f)
			}
		}
	case "additionalProperties":
		for _, key := range keys {
			if properties[key] == nil && len(faults) < maxFaults {
				f := Fault{append(slices.Clip(path), key), fmt.Sprintf("%s has the unknown key %.60q", Name(path), key), "its keys are " + strings.Join(known, ", ")}
				if near := spell.Nearest(key, known); near != "" {
					f.Fix = "write " + near
				}
				faults = append(faults, f)
			}
		}
	default:
		faults = []Fault{{Path: path, Message: fmt.Sprintf("%s must be %s, not %s", Name(path), s.title(schema), Describe(value))}}
	}
	return faults
}

func (s *Schema) title(schema any) any {
	object, _ := schema.(map[string]any)
	if ref, ok := object["$ref"].(string); ok {
		return s.title(lookup(s.raw(), splitPointer(ref[1:])))
	}
	return object["title"]
}

func splitPointer(pointer string) []string {
	parts := strings.Split(pointer, "/")[1:]
	for i, part := range parts {
		if plain, err := url.PathUnescape(part); err == nil {
			parts[i] = strings.ReplaceAll(strings.ReplaceAll(plain, "~1", "/"), "~0", "~")
		}
	}
	return parts
}

func lookup(v any, path []string) any {
	for _, key := range path {
		switch parent := v.(type) {
		case map[string]any:
			v = parent[key]
		case []any:
			i, _ := strconv.Atoi(key)
			v = parent[i]
		}
	}
	return v
}

// Name formats a path for a sentence, as in "ops[0].entry".
func Name(path []string) string {
	if len(path) == 0 {
		return "the file"
	}
	name := path[0]
	for _, key := range path[1:] {
		if _, err := strconv.Atoi(key); err == nil {
			name += "[" + key + "]"
		} else {
			name += "." + key
		}
	}
	return name
}

// Describe shows a value briefly, for a sentence.
func Describe(v any) string {
	switch v := v.(type) {
	case nil:
		return "null"
	case string:
		return fmt.Sprintf("%.60q", v)
	case bool:
		return strconv.FormatBool(v)
	case []any:
		if len(v) == 0 {
			return "an empty list"
		}
		return "a list"
	case map[string]any:
		return fmt.Sprintf("{%.60s}", strings.Join(slices.Sorted(maps.Keys(v)), ", "))
	}
	return fmt.Sprintf("%.60s", pytext.Str(v))
}
