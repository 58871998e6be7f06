package manifest

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/cacheon-go/cacheon/internal/text/document"
	"github.com/cacheon-go/cacheon/internal/text/pytext"
	"github.com/cacheon-go/cacheon/problem"
)

// A Call describes one call of a slot by capability fields: an int for a
// numeric field such as num_tokens, a string for a text field such as dtype.
// A field that is left out is unknown.
//
// A [Domain] expects the spellings that [Call.Normal] gives.
type Call map[string]any

// ParseCall reads a call from a JSON object and normalises it.
func ParseCall(data []byte) (Call, error) {
	text, _, bad := document.Text(string(data))
	var doc *document.Document
	if bad == nil {
		doc, bad = document.ParseJSON(text)
	}
	if bad != nil {
		return nil, problem.List{syntaxProblem("call_invalid", "", string(data), bad)}
	}
	fields, ok := doc.Value.(map[string]any)
	if !ok {
		return nil, problem.List{problem.Errorf("call_invalid", "a call must be a JSON object, not %s", document.Describe(doc.Value))}
	}
	return Call(fields).Normal()
}

// Normal returns a copy of c with one spelling of each field and value ("arch":
// "SM_90" becomes "architecture": "sm90") and without nil values. It takes any
// integer or string type. The error is a [problem.List] with the code call_invalid.
func (c Call) Normal() (Call, error) {
	out := make(Call, len(c))
	var list problem.List
	for _, name := range slices.Sorted(maps.Keys(c)) {
		if c[name] == nil {
			continue
		}
		field := normalField(name)
		value, want := normalValue(field, c[name])
		switch earlier, repeated := out[field]; {
		case !isFieldName(field):
			list = append(list, problem.Errorf("call_invalid", "%q is not a field name", name))
		case want != "":
			list = append(list, problem.Errorf("call_invalid", "%s must be %s, not %s", field, want, document.Describe(c[name])))
		case repeated && earlier != value:
			list = append(list, problem.Errorf("call_invalid", "two spellings of %s disagree: %v and %v", field, earlier, value))
		default:
			out[field] = value
		}
	}
	if len(list) > 0 {
		return nil, list
	}
	return out, nil
}

// String formats c as a JSON object.
func (c Call) String() string {
	text, err := json.Marshal(map[string]any(c))
	if err != nil {
		return fmt.Sprint(map[string]any(c))
	}
	return string(text)
}

func isFieldName(s string) bool {
	return s != "" && s[0] >= 'a' && strings.Trim(s, "abcdefghijklmnopqrstuvwxyz0123456789_") == ""
}

// normalValue returns a field's value, or else says what the value must be.
func normalValue(field string, v any) (value any, want string) {
	v = basicValue(v)
	n, isInt := v.(int)
	s, _ := v.(string)
	_, isBool := v.(bool)
	switch {
	case isCountField(field):
		if !isInt || n < 0 {
			return nil, "a whole number from 0"
		}
	case pytext.Trim(s) != "":
		return normalText(field, s), ""
	case isTextField(field):
		return nil, "a string that is not blank"
	case !isInt && !isBool:
		return nil, "true, false, a whole number or a string that is not blank"
	}
	return v, ""
}

// basicValue turns any integer into an int, saturating, and any string type into a string.
func basicValue(v any) any {
	switch n := v.(type) {
	case nil, int, string:
		return v
	case json.Number:
		return basicValue(document.Number(n))
	case document.Number:
		if !n.IsInteger() {
			return v
		}
		i, _ := strconv.ParseInt(string(n), 10, 0)
		return int(i)
	}
	switch r := reflect.ValueOf(v); {
	case r.CanInt():
		return int(min(r.Int(), math.MaxInt))
	case r.CanUint():
		return int(min(r.Uint(), math.MaxInt))
	case r.Kind() == reflect.String:
		return r.String()
	}
	return v
}
