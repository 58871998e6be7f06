// Package plain turns the bytes of a file into text. It is the only package
// that knows of byte order marks, apart from Python's own rule in package pyast.
//
//	text := plain.Decode(data)           // a file that only we read
//	text, marked := plain.CutMark(data)  // a bundle's file, which must be UTF-8
package plain

import (
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode returns data as UTF-8 without a byte order mark. Data with a UTF-16
// mark is converted, and data with no mark is returned as it is.
func Decode[T string | []byte](data T) T {
	// The decoders replace what is malformed, so they never fail.
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), []byte(data))
	return T(text)
}

// DecodeJoined is [Decode] for files that may have been joined with cat, each
// of which brought its own mark.
func DecodeJoined(data string) string { return strings.ReplaceAll(Decode(data), "\ufeff", "") }

// CutMark returns data without a leading UTF-8 byte order mark, and whether it
// had one. It converts nothing, because the validator and the compilers read a
// bundle's bytes as they are and we must see the same ones.
func CutMark(data string) (text string, marked bool) { return strings.CutPrefix(data, "\ufeff") }

// Unmarked is [CutMark] for a caller that does not report the mark.
func Unmarked(data string) string {
	text, _ := CutMark(data)
	return text
}
