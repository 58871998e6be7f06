// Package jsonfile decodes the JSON files that people write by hand, and
// explains their faults in plain words, with a line.
//
//	err := jsonfile.Decode(data, &arena, "arena_invalid")
package jsonfile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/internal/text/plain"
	"github.com/cacheon-go/cacheon/problem"
)

// MaxSize is the size of the largest file that Decode reads.
const MaxSize = 4 << 20

// Decode fills v from one JSON value. It follows a UTF-8 or UTF-16 byte order
// mark and refuses unknown keys. Its error is a problem.List with the code.
func Decode(data []byte, v any, code string) error {
	fail := func(offset int64, format string, args ...any) error {
		p := problem.Errorf(code, format, args...)
		if offset > 0 {
			p.Line = 1 + bytes.Count(data[:min(offset-1, int64(len(data)))], []byte("\n"))
		}
		return problem.List{p}
	}
	if len(data) > MaxSize {
		return fail(0, "the file is larger than the limit of %d MiB", MaxSize>>20)
	}
	data = plain.Decode(data)
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.DisallowUnknownFields()
	err := dec.Decode(v)

	var syntax *json.SyntaxError
	var mismatch *json.UnmarshalTypeError
	switch {
	case errors.Is(err, io.EOF):
		return fail(0, "the file is empty; want a JSON object")
	case errors.Is(err, io.ErrUnexpectedEOF):
		return fail(int64(len(data)), "the JSON ends before its brackets are closed")
	case errors.As(err, &syntax):
		return fail(syntax.Offset, "not JSON: %s", explain(data, syntax))
	case errors.As(err, &mismatch):
		// The path names embedded Go structs too, which no file has as keys.
		keys := slices.DeleteFunc(strings.Split(mismatch.Field, "."), func(key string) bool { return key != strings.ToLower(key) })
		name := cmp.Or(strings.Join(keys, "."), "the file")
		return fail(mismatch.Offset, "%s must be %s, not a JSON %s", name, describe(mismatch.Type), mismatch.Value)
	case err != nil:
		return fail(0, "%s", strings.Replace(strings.TrimPrefix(err.Error(), "json: "), "unknown field", "unknown key", 1))
	}
	end := dec.InputOffset()
	if rest := bytes.TrimLeft(data[end:], " \t\r\n"); len(rest) > 0 {
		return fail(int64(len(data)-len(rest))+1, "there is more text after the JSON value")
	}
	return nil
}

// explain names the usual slips, and otherwise gives the decoder's own words.
func explain(data []byte, e *json.SyntaxError) string {
	at := min(max(e.Offset-1, 0), int64(len(data)))
	before, rest := bytes.TrimRight(data[:at], " \t\r\n"), data[at:]
	next := func(prefixes ...string) bool {
		return slices.ContainsFunc(prefixes, func(p string) bool { return bytes.HasPrefix(rest, []byte(p)) })
	}
	switch {
	case next("}", "]") && bytes.HasSuffix(before, []byte(",")):
		return fmt.Sprintf("remove the comma before this %q", rest[:1])
	case next("//", "/*", "#"):
		return "JSON has no comments; remove this one"
	case next("```"):
		return "remove the Markdown fence"
	case next("'", "“", "‘"):
		return "keys and strings need straight double quotes"
	case next("NaN", "Infinity"):
		return "a number must be finite"
	}
	return e.Error()
}

func describe(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice, reflect.Array:
		return "a list"
	case reflect.Map, reflect.Struct:
		return "an object"
	case reflect.Float32, reflect.Float64:
		return "a number"
	}
	return "a whole number"
}
