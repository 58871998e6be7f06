package pyast

import (
	_ "embed"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

func (f *File) encodingError(offset int, message string) *Error {
	err := f.errorAt(int32(offset), message)
	err.Encoding = true
	return err
}

func (f *File) checkEncoding() *Error {
	s := f.Source
	if strings.HasPrefix(s, "\xff\xfe") || strings.HasPrefix(s, "\xfe\xff") {
		return f.encodingError(0, "the file is saved as UTF-16, not UTF-8")
	}
	if !utf8.ValidString(s) {
		for i, r := range s {
			if r == utf8.RuneError && !strings.HasPrefix(s[i:], string(utf8.RuneError)) {
				return f.encodingError(i, fmt.Sprintf("the file is not UTF-8: byte 0x%02x is invalid", s[i]))
			}
		}
	}
	if i := strings.IndexByte(s, 0); i >= 0 {
		return f.errorAt(int32(i), "source code cannot contain null bytes")
	}
	if strings.HasPrefix(s, "\ufeff") {
		return f.errorAt(0, "the file starts with a byte order mark (U+FEFF)")
	}
	return nil
}

// checkCodingLine refuses a coding line under which an import would fail, or
// would read other text than [Parse] did.
func (f *File) checkCodingLine() *Error {
	offset := 0
	for range 2 {
		line, _, _ := strings.Cut(f.Source[min(offset, len(f.Source)):], "\n")
		text := strings.TrimLeft(line, " \t\f")
		if text != "" && text[0] != '#' {
			break
		}
		if name := declaredCoding(text); name != "" {
			if message := codecFault(name, f.Source); message != "" {
				return f.encodingError(offset, fmt.Sprintf("the coding line names '%.40s', %s", name, message))
			}
			break
		}
		offset += len(line) + 1
	}
	return nil
}

func declaredCoding(comment string) string {
	for found := true; found; {
		if _, comment, found = strings.Cut(comment, "coding"); comment == "" || comment[0] != ':' && comment[0] != '=' {
			continue
		}
		name, n := strings.TrimLeft(comment[1:], " \t"), 0
		for n < len(name) && name[n] < utf8.RuneSelf && (isWord(name[n]) || name[n] == '-' || name[n] == '.') {
			n++
		}
		if n > 0 {
			return name[:n]
		}
	}
	return ""
}

// asciiCodecs lists, between blanks, the names of Python's codecs that read ASCII as ASCII.
//
//go:embed ascii_codecs.txt
var asciiCodecs string

func codecFault(name, source string) string {
	name = strings.ReplaceAll(strings.ToLower(name), "-", "_")
	// The tokenizer lets a suffix follow a few names, as in Emacs's "utf-8-unix".
	for _, stem := range []string{"utf_8", "latin_1", "iso_8859_1", "iso_latin_1"} {
		if strings.HasPrefix(name+"_", stem+"_") {
			name = strings.Replace(stem, "iso_latin", "latin", 1)
		}
	}
	name = strings.Join(strings.FieldsFunc(name, func(r rune) bool { return r == '_' }), "_")
	switch name {
	case "utf_8", "utf8", "utf", "u8", "utf8_ucs2", "utf8_ucs4", "cp65001":
		return ""
	}
	if !slices.Contains(strings.Fields(asciiCodecs), name) {
		return "which Python does not know or which does not read text as UTF-8 does"
	}
	if strings.ContainsFunc(source, func(r rune) bool { return r >= utf8.RuneSelf }) {
		return "which reads this file's non-ASCII text differently from UTF-8"
	}
	return ""
}
