package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/cacheon-go/cacheon/intake"
	"github.com/cacheon-go/cacheon/lint"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
)

// An annotator writes a report for a program to read.
type annotator func(r *lint.Report, w io.Writer, folder string) error

// annotator returns the writer that --format names, which is nil for text.
func (a *app) annotator(format string) (annotator, error) {
	write, known := map[string]annotator{"text": nil, "sarif": (*lint.Report).WriteSARIF, "github": (*lint.Report).WriteGitHub}[format]
	switch {
	case !known:
		return nil, fmt.Errorf("--format is %q; give text, sarif or github", format)
	case write != nil && a.json:
		return nil, errors.New("--json and --format each choose the output; give one of them")
	}
	return write, nil
}

// annotate writes the problems of every gate, with paths from the working folder.
func (a *app) annotate(write annotator, r *intake.Report, tree *manifest.Tree, folder string) error {
	a.applied = nil // no line about the rules may follow
	a.clearProgress()
	if r.Decision == intake.NoDecision && !r.Static {
		fmt.Fprintln(a.stderr, "cacheon: no decision:", problem.Escape(r.Gate("verify").Note))
	}
	if here, err := os.Getwd(); err == nil {
		if relative, err := filepath.Rel(here, folder); err == nil && filepath.IsLocal(relative) {
			folder = relative
		}
	}
	var problems problem.List
	for _, g := range r.Gates {
		problems = append(problems, g.Problems...)
	}
	return write(lint.NewReport(tree, r.Rules, problems), a.stdout, folder)
}
