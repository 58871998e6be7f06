// Package document reads TOML and JSON exactly as the validator's Python does,
// into plain values that remember their places, and checks them against a JSON
// Schema in plain sentences.
//
//	doc, err := document.ParseTOML(text)
//	place := doc.Place("ops", "0", "entry")
package document

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/cacheon-go/cacheon/internal/text/plain"
	"github.com/cacheon-go/cacheon/problem"
)

// MaxDepth is the deepest nesting of arrays, tables and objects that is read.
const MaxDepth = 400

// maxValues bounds the memory that one document takes.
const maxValues = 100_000

// A Document is a parsed file. It is safe for concurrent use.
type Document struct {
	// Value holds map[string]any, []any and scalars.
	Value any
	// Values counts the keys and values, roughly, as a measure of memory.
	Values  int
	root    *place
	repeats []repeat
	source
}

// A repeat is the later of two equal keys in one JSON object.
type repeat struct {
	key string
	at  span
}

// Repeats yields each JSON key that replaced an earlier one, with its place.
func (d *Document) Repeats(yield func(key string, at problem.Place) bool) {
	for _, r := range d.repeats {
		if !yield(r.key, d.place(r.at)) {
			return
		}
	}
}

// A SyntaxError says why a file cannot be read.
type SyntaxError struct {
	// Column is 0 if only the line is known.
	Line, Column int
	Message, Fix string
	// Stray says that the fix is to remove the byte at that place.
	Stray bool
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

func columnAt(text string, offset int) int {
	return offset - strings.LastIndexByte(text[:offset], '\n')
}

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
