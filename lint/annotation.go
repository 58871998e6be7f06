package lint

import (
	"cmp"
	"path"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/cacheon-go/cacheon/internal/text/lines"
	"github.com/cacheon-go/cacheon/problem"
)

// fileOf returns the file to annotate. A problem of the whole bundle goes on its
// manifest, since GitHub drops an annotation that has no file.
func fileOf(p problem.Problem, folder string) string {
	return path.Join(filepath.ToSlash(folder), cmp.Or(p.Path, "manifest.toml"))
}

// advice returns a problem's message and fix, with no control character but line ends.
func advice(p problem.Problem) string {
	text := problem.Escape(p.Message)
	lead := "\nFix: "
	for line := range strings.Lines(p.Fix) {
		text, lead = text+lead+problem.Escape(strings.TrimSuffix(line, "\n")), "\n"
	}
	return text
}

// inCharacters returns p with columns that count code points instead of bytes.
func inCharacters(t *lines.Table, p problem.Problem) problem.Problem {
	convert := func(line, column int) int {
		text := t.Line(line)
		before := text[:max(min(column-1, len(text)), 0)]
		return column - len(before) + utf8.RuneCountInString(before)
	}
	p.Column, p.EndColumn = convert(p.Line, p.Column), convert(p.EndLine, p.EndColumn)
	return p
}
