package jsonfile

import (
	"errors"
	"fmt"
	"testing"

	"github.com/cacheon-go/cacheon/problem"
)

func TestDecodeNamesTheSlip(t *testing.T) {
	type Embedded struct {
		N int `json:"n"`
	}
	for text, want := range map[string]string{
		"{\"n\": 1,\n}":         `2: not JSON: remove the comma before this "}"`,
		"{\n// one\n\"n\": 1}":  "2: not JSON: JSON has no comments; remove this one",
		"```json\n{}\n```":      "1: not JSON: remove the Markdown fence",
		"{'n': 1}":              "1: not JSON: keys and strings need straight double quotes",
		"{“n”: 1}":              "1: not JSON: keys and strings need straight double quotes",
		`{"n": NaN}`:            "1: not JSON: a number must be finite",
		`{"n" 1}`:               "1: not JSON: invalid character '1' after object key",
		"{\n\n\"n\": \"four\"}": "3: n must be a whole number, not a JSON string",
		`[]`:                    "1: the file must be an object, not a JSON array",
	} {
		list, _ := errors.AsType[problem.List](Decode([]byte(text), &struct{ Embedded }{}, "code"))
		if len(list) != 1 || fmt.Sprintf("%d: %s", list[0].Line, list[0].Message) != want {
			t.Errorf("%q: got %v, want %s", text, list, want)
		}
	}
}
