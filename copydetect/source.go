package copydetect

import (
	"context"
	"errors"
	"strings"

	"github.com/cacheon-go/cacheon/copydetect/internal/flow"
	"github.com/cacheon-go/cacheon/copydetect/internal/parity"
	"github.com/cacheon-go/cacheon/internal/parallel"
	"github.com/cacheon-go/cacheon/internal/text/pyast"
	"github.com/cacheon-go/cacheon/problem"
)

type language uint8

const (
	pythonSource language = iota + 1
	cudaSource
	patchSource
)

// A source is one file, read for both rules.
type source struct {
	parity.Module
	path   string
	faults problem.List
	// linkSources computes the other fields from read and cuda.
	read     flow.File
	cuda     []byte
	readings [2]reading
	mentions []string
	uses     []flow.Use
}

// readSources reads files that may use each other's functions, imports and macros.
// The parser is asked for the Python ones.
// The result is of no use if the budget is then spent.
func readSources(paths []string, languageOf func(string) language, text func(i int) string, parse func(i int) (*pyast.File, error), budget *flow.Budget) []source {
	files, trees, errs := make([]source, len(paths)), make([]*pyast.File, len(paths)), make([]error, len(paths))
	parallel.For(context.Background(), len(paths), 1, func(i, _ int) {
		if languageOf(paths[i]) == pythonSource {
			trees[i], errs[i] = parse(i)
		}
	})
	modules := newModules(paths, trees)
	budget.Each(len(paths), func(i int) int { return len(text(i)) }, func(i int) *flow.File {
		if lang := languageOf(paths[i]); lang == pythonSource {
			files[i] = readPython(paths[i], trees[i], errs[i], modules.origin(paths[i]))
		} else {
			files[i] = readNative(paths[i], []byte(text(i)), lang)
		}
		if files[i].read.TooLarge {
			files[i].cuda, files[i].faults = nil, unreadable(paths[i], 0, 0, "it is too large or too tangled")
		}
		return &files[i].read
	})
	if !budget.Spent() {
		linkSources(files, budget)
	}
	return files
}

// linkSources reads the files' helpers and macros in place, and makes their definitions.
func linkSources(files []source, budget *flow.Budget) {
	var python, native []*flow.File
	var texts [][]byte
	for i := range files {
		if f := &files[i]; f.cuda != nil {
			native, texts = append(native, &f.read), append(texts, f.cuda)
		} else {
			python = append(python, &f.read)
		}
	}
	flow.Link(python, budget)
	flow.Link(native, budget)
	flow.ExpandMacros(native, texts, budget)
	for i := range files {
		f := &files[i]
		f.readings = [...]reading{literal: f.reading(literal), normal: f.reading(normal)}
		f.mentions, f.uses, f.read, f.cuda = f.read.Mentions, f.read.Uses, flow.File{}, nil
	}
}

func (f *source) reading(in form) (r reading) {
	seen := map[uint64]bool{}
	define := func(d flow.Definition) definition {
		if in == normal {
			d = d.Normalised()
		} else {
			d.Outlines = nil
		}
		d.Normal, d.NormalLinked = nil, nil
		d.Name = strings.Clone(d.Name) // or it would pin the whole file in memory
		return newDefinition(f.path, d)
	}
	for _, d := range f.read.Definitions {
		if def := define(d); len(def.Steps) > 0 {
			r.defs, seen[def.hash] = append(r.defs, def), true
		}
	}
	for _, d := range f.read.Wholes {
		if w := define(d); len(w.Steps) > 0 && !seen[w.hash] {
			r.wholes, seen[w.hash] = append(r.wholes, w), true
		}
	}
	return r
}

func unreadable(path string, line, column int, message string) problem.List {
	p := problem.Errorf("source_unreadable", "cannot be checked for copies: %s", message).At(path, line)
	p.Column = column
	return problem.List{p}
}

// readPython takes the results of parsing a file.
func readPython(path string, f *pyast.File, err error, origin flow.Origin) source {
	if e, ok := errors.AsType[*pyast.Error](err); ok {
		return source{faults: unreadable(path, e.Line, e.Column, e.Message)}
	}
	if err != nil {
		return source{faults: unreadable(path, 0, 0, err.Error())}
	}
	m, err := parity.Python(f)
	if err != nil {
		return source{read: flow.File{TooLarge: true}}
	}
	return source{Module: m, path: path, read: flow.Python(f, origin)}
}

func readNative(path string, text []byte, lang language) source {
	if lang == patchSource {
		return source{Module: parity.Module{Fragments: parity.Patch(text)}, path: path, read: flow.Patch(text)}
	}
	f, err := flow.CUDA(text)
	s := source{Module: parity.Module{Fragments: parity.CUDA(text)}, path: path, read: f, cuda: text}
	if err != nil {
		s.faults = unreadable(path, err.Line, 0, err.Message)
	}
	return s
}
