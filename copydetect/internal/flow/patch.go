package flow

import (
	"bytes"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/internal/text/pyast"
)

// Patch returns the definitions in the lines that a unified diff adds, with the diff's own
// line numbers. Lines that it only moves or indents are left out, since the patch's author did
// not write them.
func Patch(src []byte) (f File) {
	defer bounded(&f)
	var added, removed []byte
	var old []uint32
	first, python := 0, false
	flush := func() {
		for _, d := range changedCode(added, python).Definitions {
			f.charge(512 + len(d.Name) + 4*len(d.Steps))
			d.First, d.Last = d.First+first, d.Last+first
			f.Definitions, f.Mentions = append(f.Definitions, d), append(f.Mentions, d.Name)
			f.Uses = append(f.Uses, Use{Name: d.Name})
		}
		for _, d := range changedCode(removed, python).Definitions {
			old = append(append(old, d.Steps...), d.Normal...)
		}
	}
	number := 0
	for line := range bytes.Lines(src) {
		number++
		switch line = bytes.TrimRight(line, "\r\n"); {
		case bytes.HasPrefix(line, []byte("+++ ")):
			flush()
			path, _, _ := strings.Cut(string(line), "\t")
			added, removed, first, python = nil, nil, number, strings.HasSuffix(strings.Trim(path, `" `), ".py")
			continue
		case bytes.HasPrefix(line, []byte("+")):
			added = append(added, line[1:]...)
		case bytes.HasPrefix(line, []byte("-")) && !bytes.HasPrefix(line, []byte("--- ")):
			removed = append(append(removed, line[1:]...), '\n')
		}
		added = append(added, '\n')
	}
	flush()
	slices.Sort(old)
	moved := func(s uint32) bool { _, found := slices.BinarySearch(old, s); return found }
	for i, d := range f.Definitions {
		f.Definitions[i].Steps, f.Definitions[i].Normal = slices.DeleteFunc(d.Steps, moved), slices.DeleteFunc(d.Normal, moved)
		f.Definitions[i].Outlines = nil // what is left is no whole function
	}
	f.Definitions = slices.DeleteFunc(f.Definitions, func(d Definition) bool { return len(d.Steps) < minSteps })
	return f
}

// changedCode reads Python that does not parse alone as if it were C, one
// statement a line: operators and calls look alike in both.
func changedCode(src []byte, python bool) File {
	if !python {
		return fragment(src)
	}
	if f, err := pyast.Parse(src); err == nil && f.Root.First != nil {
		for n := f.Root.First; n != nil; n = n.Next {
			if n.IsFunction() || n.Is(pyast.ClassDef) {
				read := Python(f, nil)
				require(!read.TooLarge)
				return read
			}
		}
	}
	var statements []byte
	open := 0
	for line := range bytes.Lines(src) {
		code, _, _ := bytes.Cut(bytes.TrimSpace(line), []byte("#"))
		statements = append(statements, bytes.ReplaceAll(code, []byte("//"), []byte("/"))...)
		open = max(0, open+bytes.Count(code, []byte("("))-bytes.Count(code, []byte(")")))
		if open == 0 && len(code) > 0 {
			statements = append(statements, ';')
		}
		statements = append(statements, '\n')
	}
	return fragment(statements)
}
