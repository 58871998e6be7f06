package copydetect

import (
	"errors"
	"strings"

	"github.com/cacheon-go/cacheon/copydetect/internal/flow"
	"github.com/cacheon-go/cacheon/copydetect/internal/parity"
	"github.com/cacheon-go/cacheon/internal/pyast"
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
	defs     []definition
	mentions []string
	faults   problem.List
}

func newSource(path string, f flow.File, m parity.Module) source {
	s := source{Module: m, defs: make([]definition, len(f.Definitions)), mentions: f.Mentions}
	for i, d := range f.Definitions {
		d.Name = strings.Clone(d.Name) // or it would pin the whole file in memory
		s.defs[i] = newDefinition(path, d)
	}
	return s
}

func unreadable(path string, line, column int, message string) problem.List {
	p := problem.Errorf("source_unreadable", "cannot be checked for copies: %s", message).At(path, line)
	p.Column = column
	return problem.List{p}
}

// readPython takes the results of parsing a file.
func readPython(path string, f *pyast.File, err error) source {
	if e, ok := errors.AsType[*pyast.Error](err); ok {
		return source{faults: unreadable(path, e.Line, e.Column, e.Message)}
	}
	var m parity.Module
	if err == nil {
		m, err = parity.Python(f)
	}
	if err != nil {
		return source{faults: unreadable(path, 0, 0, err.Error())}
	}
	return newSource(path, flow.Python(f), m)
}

func readNative(path string, text []byte, lang language) source {
	if lang == patchSource {
		return newSource(path, flow.Patch(text), parity.Module{Fragments: parity.Patch(text)})
	}
	f, err := flow.CUDA(text)
	s := newSource(path, f, parity.Module{Fragments: parity.CUDA(text)})
	if err != nil {
		s.faults = unreadable(path, err.Line, 0, err.Message)
	}
	return s
}
