package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/intake"
	"github.com/cacheon-go/cacheon/internal/text/jsonfile"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/spf13/cobra"
)

const (
	exitUndecided = 1
	exitRefused   = 2
)

// An app holds what all commands share: streams, global flags and the exit status.
//
// A command prints its result and calls refuse or undecided if that is the
// verdict. An error that it returns means no decision: run prints it, as JSON
// too, and exits with 1.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer

	json, parity, strict   bool
	catalogFile, arenaFile string
	unsealFile             string
	expectHash             string
	rulesName              string
	// catalog and arena are nil unless a flag pins them: each bundle then names its own.
	catalog *catalog.Catalog
	arena   *catalog.Arena
	// applied is the rule set that produced the result, and notice is the warning to print if that
	// set is retired.
	applied *catalog.Catalog
	notice  string

	started  bool // the command line was well formed
	status   int
	writeErr error

	progressMu    sync.Mutex
	progressShown bool
}

// refuse records that the subject was refused or failed.
func (a *app) refuse() { a.status = exitRefused }

// undecided records that no decision was reached. A refusal outranks it.
func (a *app) undecided() { a.status = max(a.status, exitUndecided) }

// start loads what the global flags name.
func (a *app) start(cmd *cobra.Command) error {
	// An unset shell variable must not turn a check off, or bring the default back.
	for _, name := range []string{"rules", "catalog", "arena", "unseal", "expect-hash"} {
		if f := cmd.Flag(name); f.Changed && f.Value.String() == "" {
			return fmt.Errorf("--%s is empty", name)
		}
	}
	a.started = true
	limitMemory(cmd)
	return a.pinRules()
}

// rules returns the rules of intake under the global flags.
func (a *app) rules() intake.Rules {
	return intake.Rules{Catalog: a.catalog, Arena: a.arena, Parity: a.parity}
}

// parseFile parses a JSON file and places any problems in it.
func parseFile[T any](path string, parse func([]byte) (T, error)) (v T, err error) {
	f, err := os.Open(path)
	if err != nil {
		return v, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, jsonfile.MaxSize+1))
	if err != nil {
		return v, err
	}
	v, err = parse(data)
	if list, ok := errors.AsType[problem.List](err); ok {
		list = slices.Clone(list)
		for i := range list {
			list[i].Path = path
		}
		return v, list
	}
	if err != nil {
		return v, fmt.Errorf("%s: %w", path, err)
	}
	return v, nil
}
