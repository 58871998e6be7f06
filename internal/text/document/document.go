// Package document reads TOML and JSON exactly as the validator's Python does,
// into plain values that remember their lines, and checks them against a JSON
// Schema in plain sentences.
//
//	doc, err := document.ParseTOML(text)
//	line := doc.Line("ops", "0", "entry")
package document

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/cacheon-go/cacheon/internal/text/plain"
)

// MaxDepth is the deepest nesting of arrays, tables and objects that is read.
const MaxDepth = 400

// maxValues bounds the memory that one document takes.
const maxValues = 100_000

// A Document is a parsed file. It is safe for concurrent use.
type Document struct {
	// Value holds map[string]any, []any and scalars.
	Value any
	// Repeats lists the JSON keys that replaced an earlier one.
	Repeats []Repeat
	// Values counts the keys and values, roughly, as a measure of memory.
	Values int
	root   *place
}

// A Repeat is the later of two equal keys in one object.
type Repeat struct {
	Key  string
	Line int
}

// A place is the line of a value and the places of its parts, by key or index.
type place struct {
	line  int
	parts map[string]*place
	// While TOML is read, the table here and how it came to be.
	table  map[string]any
	origin origin
}

// keepItem records the place of an array's item, unless the array's own serves.
func (p *place) keepItem(index int, item place) {
	if item.line != p.line || item.parts != nil {
		*p.part(strconv.Itoa(index), 0) = item
	}
}

// part returns the place of a key, made at line if it is new.
func (p *place) part(key string, line int) *place {
	if p.parts == nil {
		p.parts = map[string]*place{}
	}
	if p.parts[key] == nil {
		p.parts[key] = &place{line: line}
	}
	return p.parts[key]
}

// Line returns the line of the value at a path of keys and array indexes, or
// that of the nearest value around it. It is 0 for the document itself,
// and in a nil document.
func (d *Document) Line(path ...string) int {
	if d == nil {
		return 0
	}
	p := d.root
	for _, key := range path {
		if p.parts[key] == nil {
			break
		}
		p = p.parts[key]
	}
	return p.line
}

// A SyntaxError says why a file cannot be read.
type SyntaxError struct {
	Line         int
	Message, Fix string
	// OwnLimit says that the file passes a limit which Python does not have.
	OwnLimit bool
}

func (e *SyntaxError) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Message) }

// Text returns the text of a UTF-8 file without its byte order mark, and
// whether it had one.
func Text(data string) (text string, bom bool, err *SyntaxError) {
	const fix = "save the file as UTF-8 without a byte order mark"
	if strings.HasPrefix(data, "\xff\xfe") || strings.HasPrefix(data, "\xfe\xff") || len(data) > 3 && (data[0] == 0 && data[2] == 0 || data[1] == 0 && data[3] == 0) {
		return "", false, &SyntaxError{Message: "the file is saved as UTF-16, not UTF-8", Fix: fix}
	}
	if !utf8.ValidString(data) {
		for i, r := range data {
			if r == utf8.RuneError && !strings.HasPrefix(data[i:], "\uFFFD") {
				return "", false, &SyntaxError{Line: lineAt(data, i), Message: fmt.Sprintf("the file is not UTF-8: it has the byte 0x%02X", data[i]), Fix: fix}
			}
		}
	}
	text, bom = plain.CutMark(data)
	return text, bom, nil
}

// UnixLines turns CRLF and CR into LF, as Python does when it reads a text file.
func UnixLines(text string) string {
	return strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n")
}

func lineAt(text string, offset int) int { return 1 + strings.Count(text[:offset], "\n") }

// pastedCharacter explains a character that word processors put in place of an
// ASCII one, if the line has any.
func pastedCharacter(line string) string {
	switch {
	case strings.ContainsAny(line, "“”‘’"):
		return "the line has typographic quotes; use straight ones (\")"
	case strings.ContainsAny(line, "\u00a0\u2007\u202f\u200b\u3000\uFEFF"):
		return "the line has a no-break or invisible space; use plain spaces"
	}
	return ""
}

func tooManyValues(line int) *SyntaxError {
	return &SyntaxError{Line: line, Message: fmt.Sprintf("the file has more than the limit of %d keys and values", maxValues), OwnLimit: true}
}

func tooDeep(line int) *SyntaxError {
	return &SyntaxError{Line: line, Message: fmt.Sprintf("values nest deeper than the limit of %d levels", MaxDepth), OwnLimit: true}
}
