package problem

import (
	"cmp"
	"slices"
	"strings"
)

// A Place is a stretch of a file, in the units of [Problem].
type Place struct {
	Path               string
	Line, Column       int
	EndLine, EndColumn int
}

// At returns p placed at a line of a file.
func (p Problem) At(path string, line int) Problem { return p.In(Place{Path: path, Line: line}) }

// In returns p placed at a stretch of a file.
func (p Problem) In(at Place) Problem {
	p.Path, p.Line, p.Column, p.EndLine, p.EndColumn = at.Path, at.Line, at.Column, at.EndLine, at.EndColumn
	return p
}

// An Edit is a fix that a program can apply: Text replaces the bytes from Start up
// to End of the problem's file, as it is stored. The zero Edit changes nothing.
type Edit struct {
	Start int    `json:"start"`
	End   int    `json:"end"`
	Text  string `json:"text"`
}

// Apply returns the content of the file at path with the edits of its problems
// made. Of edits that overlap it makes the first, and it skips any that lie
// outside the content.
func (l List) Apply(path, content string) string {
	var edits []Edit
	for _, p := range l {
		if p.Path == path && p.Edit != (Edit{}) {
			edits = append(edits, p.Edit)
		}
	}
	slices.SortStableFunc(edits, func(a, b Edit) int { return cmp.Compare(a.Start, b.Start) })
	var out strings.Builder
	done := 0
	for _, e := range slices.Compact(edits) {
		if done <= e.Start && e.Start <= e.End && e.End <= len(content) {
			out.WriteString(content[done:e.Start])
			out.WriteString(e.Text)
			done = e.End
		}
	}
	return out.String() + content[done:]
}
