// Package unrun finds the code of a bundle that the arena would run and that a
// run on this machine did not, so that a verdict covers only what ran.
//
// It joins a worker's [Record] to the bundle's syntax. Most code that did not run
// is harmless: an argument check, a fallback, a helper that nothing calls. What
// counts is code behind a test that the arena answers differently, and device
// code that the code which ran can reach.
package unrun

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
)

// Code is the code of every problem that this package reports.
const Code = "code_not_run"

// maxProblems bounds a report. The first few places say all that an author needs.
const maxProblems = 16

// A Record is what ran, as line numbers by the path of a file in the bundle.
// A function is known by its first line, which is that of its first decorator.
type Record struct {
	Lines map[string][]int `json:"lines,omitempty"`
	// Entered holds the functions that were called.
	Entered map[string][]int `json:"entered,omitempty"`
	// Launched holds the Triton kernels that were launched.
	Launched map[string][]int `json:"launched,omitempty"`
}

// Add merges another record into r.
func (r *Record) Add(other Record) {
	merge := func(into *map[string][]int, from map[string][]int) {
		for path, lines := range from {
			if *into == nil {
				*into = map[string][]int{}
			}
			all := slices.Concat((*into)[path], lines)
			slices.Sort(all)
			(*into)[path] = slices.Compact(all)
		}
	}
	merge(&r.Lines, other.Lines)
	merge(&r.Entered, other.Entered)
	merge(&r.Launched, other.Launched)
}

// Limit drops from a worker's record what cannot be a line of the bundle, which bounds its size.
func (r Record) Limit(tree *manifest.Tree) {
	for _, files := range []map[string][]int{r.Lines, r.Entered, r.Launched} {
		for path, lines := range files {
			if source, ok := tree.File(path); ok {
				files[path] = slices.DeleteFunc(lines, func(line int) bool { return line < 1 || line > len(source) })
			} else {
				delete(files, path)
			}
		}
	}
}

// A Run says what was run, and where.
type Run struct {
	// Rows are those of the bundle that ran.
	Rows []manifest.Row
	// Architecture is that of the GPU, such as "sm90", and empty on the CPU.
	Architecture string
	// Captured means that the entries also ran while a CUDA graph was being captured.
	Captured bool
	// Record is the sum over rows and ranks.
	Record Record
}

// Find returns an error for each place that the arena would run and the run did
// not. A nil arena means the default. It is meant for a run that raised nothing.
func Find(b *manifest.Bundle, arena *catalog.Arena, run Run) problem.List {
	arena = cmp.Or(arena, catalog.DefaultArena())
	var found problem.List
	for _, row := range b.Rows() {
		ran := slices.ContainsFunc(run.Rows, func(r manifest.Row) bool { return r.Slot == row.Slot && r.Variant == row.Variant })
		if !ran && ForArenaOnly(row, arena, run.Architecture) {
			found = append(found, problem.Errorf(Code, "variant '%s' of %s is declared for the arena's %s, and did not run here", row.Variant, row.Slot, arena.Architecture).
				In(row.Place()).WithFix("Verify it on an %s GPU.", arena.Architecture))
		}
	}
	return append(found, InCode(b, arena, run)...)
}

// InCode is [Find] without the problems about rows that did not run, for a caller that
// reports those itself.
func InCode(b *manifest.Bundle, arena *catalog.Arena, run Run) problem.List {
	found := newProgram(b, cmp.Or(arena, catalog.DefaultArena()), run).search().Sorted()
	return found[:min(len(found), maxProblems)]
}

// Kernels returns, at its definition, each Triton kernel that a run on the
// arena's own GPU could have launched and did not. The message is the kernel's name.
func Kernels(b *manifest.Bundle, run Run) problem.List {
	p := newProgram(b, &catalog.Arena{Architecture: run.Architecture}, run)
	p.search()
	return p.unlaunched.Sorted()
}

// ForArenaOnly reports whether a row serves the arena's GPU and dtype, but not the
// architecture given, which is empty for the CPU.
func ForArenaOnly(row manifest.Row, arena *catalog.Arena, architecture string) bool {
	declared := row.Domain.Set("architecture")
	return declared.Contains(arena.Architecture) && !declared.Contains(architecture) && row.Domain.Set("dtype").Contains(string(arena.DType))
}

// Refusal reports whether a line that raised is the bundle's own check of the
// machine, such as "assert x.is_cuda", which the arena would pass. The problem says so.
func Refusal(b *manifest.Bundle, arena *catalog.Arena, run Run, path string, line int) (problem.Problem, bool) {
	p := newProgram(b, cmp.Or(arena, catalog.DefaultArena()), run)
	if !p.refusesMachine(path, line) {
		return problem.Problem{}, false
	}
	return problem.Errorf(Code, "the bundle refuses to run on %s, so the code past this check did not run", p.here).
		At(path, line).WithFix("%s", p.advice(otherMachine)), true
}

// A reason says why the arena may run code that did not run here. The values are
// ordered by strength, so that max combines two of them.
type reason int

const (
	// never means that the arena certainly does not run it.
	never reason = iota - 1
	// settled means that the arena gives the test the same answer as this run did.
	settled
	// otherCall means that the test depends on the call, and the arena makes calls that we did not.
	otherCall
	// otherSize means that the test asks for one particular size, which no case had.
	otherSize
	// failedImport means that a module that the arena has could not be imported.
	failedImport
	// otherMachine means that the test asks about the device.
	otherMachine
)

// explain words a reason for a problem's message.
func (p *program) explain(why reason) string {
	switch why {
	case otherMachine:
		return fmt.Sprintf("it is behind a test of the device, and this is %s, not the arena's %s GPU", p.here, p.arena.architecture)
	case failedImport:
		return "it needs a module that the arena has and that could not be imported here"
	case otherSize:
		return "it is kept for a size that no case had"
	}
	return "no case reached it"
}

// advice returns the fix for a problem with the reason.
func (p *program) advice(why reason) string {
	switch {
	case why == failedImport:
		return "Verify with a Python that has the module."
	case why == otherMachine && p.here.architecture != "":
		return fmt.Sprintf("Verify on an %s GPU, with one for each rank.", p.arena.architecture)
	case why == otherMachine, why == otherCall && p.here.architecture == "":
		return "Verify on a GPU."
	}
	return "Give that path a variant whose domain declares its sizes, so that cases are made for it, or remove it."
}
