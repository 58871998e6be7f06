// Package parity makes the validator's copy decision. Its hashes are not the
// validator's, but two of them are equal when the validator's are.
package parity

import (
	"bytes"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/zeebo/xxh3"
)

// A Print is a bundle as the validator's rule sees it. Its slices are sorted sets.
type Print struct {
	Slots             []string
	Exact, Normalized uint64
	Fragments         []uint64
	Skeletons         []uint64
}

// The validator's names for its decisions.
const (
	OtherSlots  = "different_reward_namespace"
	Exact       = "exact_delta_identity"
	Normalized  = "normalized_delta_identity"
	Containment = "symmetric_delta_containment"
	NoMatch     = "advisory_only"
)

// Compare returns the rule that decides a pair, in either order, and whether it makes the later one a copy.
func Compare(a, b *Print) (rule string, copied bool) {
	switch {
	case !slices.ContainsFunc(a.Slots, func(s string) bool { return slices.Contains(b.Slots, s) }):
		return OtherSlots, false
	case a.Exact == b.Exact:
		return Exact, true
	case a.Normalized == b.Normalized:
		return Normalized, true
	}
	if n := common(a.Fragments, b.Fragments); n > 0 && n == min(len(a.Fragments), len(b.Fragments)) {
		return Containment, true
	}
	return NoMatch, false
}

// Overlap reports whether two prints share a fragment or a skeleton.
func Overlap(a, b *Print) bool {
	return common(a.Fragments, b.Fragments) > 0 || common(a.Skeletons, b.Skeletons) > 0
}

func common(a, b []uint64) (n int) {
	if len(a) > len(b) {
		a, b = b, a
	}
	for _, h := range a {
		if _, ok := slices.BinarySearch(b, h); ok {
			n++
		}
	}
	return n
}

// CUDA returns the fragments of a CUDA source: its bytes, and its text without
// comments or runs of white space. Like the validator, it does not spare string literals.
func CUDA(src []byte) []uint64 {
	text := make([]byte, 0, len(src))
	for rest := src; ; {
		before, comment, _ := bytes.Cut(rest, []byte("/*"))
		_, after, closed := bytes.Cut(comment, []byte("*/"))
		if !closed {
			text = append(text, rest...)
			break
		}
		text, rest = append(append(text, before...), ' '), after
	}
	normal := make([]byte, 0, len(text))
	for line := range bytes.Lines(text) {
		code, _, _ := bytes.Cut(line, []byte("//"))
		normal = appendWords(normal, code)
	}
	return []uint64{xxh3.Hash(src), xxh3.Hash(bytes.TrimSuffix(normal, []byte(" ")))}
}

// Patch returns the fragments of a patch: its bytes, and its file names and changed lines.
func Patch(src []byte) []uint64 {
	var normal []byte
	isLineEnd := func(r rune) bool { return strings.ContainsRune("\n\r\v\f\x1c\x1d\x1e\u0085\u2028\u2029", r) }
	for line := range bytes.FieldsFuncSeq(src, isLineEnd) {
		if line[0] != '+' && line[0] != '-' {
			continue
		}
		if !bytes.HasPrefix(line, []byte("--- ")) && !bytes.HasPrefix(line, []byte("+++ ")) {
			line = line[1:]
		}
		normal = append(bytes.TrimSuffix(appendWords(normal, line), []byte(" ")), '\n')
	}
	return []uint64{xxh3.Hash(src), xxh3.Hash(bytes.TrimSuffix(normal, []byte("\n")))}
}

// appendWords appends each word of text and a space.
func appendWords(to, text []byte) []byte {
	for word := range bytes.FieldsFuncSeq(text, isSpace) {
		to = append(append(to, word...), ' ')
	}
	return to
}

func isSpace(r rune) bool {
	if r < utf8.RuneSelf {
		return '\t' <= r && r <= '\r' || 0x1c <= r && r <= ' '
	}
	return unicode.IsSpace(r)
}
