// Package lines converts between offsets in a file and the lines and columns of a
// [problem.Problem].
package lines

import (
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/internal/text/plain"
	"github.com/cacheon-go/cacheon/problem"
)

// A Table holds where each line of a text starts. A line ends at LF, CRLF or CR,
// and the first starts after any byte order mark.
type Table struct {
	text   string
	starts []int
}

// Of returns the table of a text.
func Of(text string) *Table {
	rest, _ := plain.CutMark(text)
	t := &Table{text, []int{len(text) - len(rest)}}
	for i := range len(text) {
		if text[i] == '\n' || text[i] == '\r' && !strings.HasPrefix(text[i:], "\r\n") {
			t.starts = append(t.starts, i+1)
		}
	}
	return t
}

// Position returns the line and column of an offset.
func (t *Table) Position(offset int) (line, column int) {
	line, _ = slices.BinarySearch(t.starts, offset+1)
	line = max(line, 1)
	return line, max(offset-t.starts[line-1], 0) + 1
}

// Offset returns the offset of a line and column that lie in the text.
func (t *Table) Offset(line, column int) int { return t.starts[line-1] + column - 1 }

// Line returns a line without its end, or "" if the text has no such line.
func (t *Table) Line(line int) string {
	if line < 1 || line > len(t.starts) {
		return ""
	}
	end := len(t.text)
	if line < len(t.starts) {
		end = t.starts[line]
	}
	return strings.TrimRight(t.text[t.starts[line-1]:end], "\r\n")
}

// Files gives the content of a bundle's files. A manifest.Tree is one.
type Files interface {
	File(path string) (string, bool)
}

// Tables makes the table of each file when it is first asked for.
type Tables struct {
	Files  Files
	byPath map[string]*Table
}

// Of returns the table of a file, which is empty if there is no such file.
func (t *Tables) Of(path string) *Table {
	if t.byPath[path] == nil {
		if t.byPath == nil {
			t.byPath = map[string]*Table{}
		}
		text, _ := t.Files.File(path)
		t.byPath[path] = Of(text)
	}
	return t.byPath[path]
}

// Complete gives p a start and an end if it has a line but lacks them. It then
// runs from its column, or the line's first character, to the line's last.
func (t *Tables) Complete(p *problem.Problem) {
	if p.Line == 0 || p.EndLine > 0 {
		return
	}
	line := strings.TrimRight(t.Of(p.Path).Line(p.Line), " \t")
	if p.Column == 0 {
		p.Column = len(line) - len(strings.TrimLeft(line, " \t")) + 1
	}
	p.EndLine, p.EndColumn = p.Line, max(len(line)+1, p.Column)
}

// Complete applies [Tables.Complete] to a list in place, and returns it.
func Complete(list problem.List, files Files) problem.List {
	t := Tables{Files: files}
	for i := range list {
		t.Complete(&list[i])
	}
	return list
}
