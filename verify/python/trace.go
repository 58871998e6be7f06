package python

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/unrun"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/compile"
	"github.com/cacheon-go/cacheon/verify/reference"
)

// codeCompiled marks the warnings in which a worker names the kernels that it compiled.
const codeCompiled = "compiled"

// traceRow calls a row's entry on each of its cases, in a worker that compiles each launch and runs none.
func (p *Pool) traceRow(ctx context.Context, b *manifest.Bundle, row manifest.Row, opts CompileOptions, r *compile.Report, ran *verify.Coverage) error {
	opts.Architecture = r.Architecture
	slot, _ := opts.Catalog.Slot(row.Slot)
	cases, probes, err := casesToTrace(slot, row.Domain, opts)
	if err != nil && !errors.Is(err, reference.ErrNoDefinition) {
		return err
	}
	if len(cases) == 0 {
		r.Problems = append(r.Problems, problem.Warnf(compile.CodeIncomplete, "no known shape of %s lies in its domain, so it was not traced", rowName(row)).At("manifest.toml", row.Line()))
		return nil
	}
	setup := verify.Setup{Slot: slot.ID, Device: verify.CPU, Ranks: cases[0].Config.Ranks, Group: slot.Kind == catalog.Collective}
	s, err := (&kernel{pool: p, bundle: b, row: row, offline: opts.Architecture, unbuilt: true}).Start(ctx, setup)
	if err != nil {
		return err
	}
	defer s.Close()

	var compiled []string
	stopped := false
	for i, c := range slices.Concat(cases, probes) {
		// Probes serve only to reach the kernels that the validator's shapes do not.
		if i >= len(cases) && (stopped || len(unrun.Kernels(b, unrun.Run{Architecture: opts.Architecture, Record: *ran})) == 0) {
			break
		}
		if opts.Progress != nil {
			opts.Progress(fmt.Sprintf("compiling %s on %v", rowName(row), c.Shape))
		}
		replies, err := traceCase(ctx, s, c, i, opts)
		if err != nil {
			return err
		}
		for _, reply := range replies {
			ran.Add(reply.Ran)
			for _, w := range reply.Warnings {
				if w.Code == codeCompiled {
					compiled = append(compiled, w.Message)
				}
			}
		}
		fault := firstFault(replies)
		if fault == nil {
			continue
		}
		found := traceProblem(fault, row, c, fault.Kind == verify.FaultLoad && p.failsToLoad(ctx, b, row, setup, fault, opts))
		// One fault shows on many shapes.
		if !slices.ContainsFunc(r.Problems, func(p problem.Problem) bool {
			return p.Code == found.Code && p.Path == found.Path && p.Line == found.Line
		}) {
			r.Problems = append(r.Problems, found)
		}
		if stopped = true; fault.Fatal || i == 0 && fault.Step == 0 {
			break
		}
	}
	if r.Problems.Err() == nil { // a kernel that compiles for one shape may be the one that fails for another
		r.Compiled = append(r.Compiled, compiled...)
	}
	if len(compiled) == 0 && !stopped {
		r.Problems = append(r.Problems, problem.Warnf("compile_no_launch", "%s launched no Triton kernel on its slot's shapes", rowName(row)).At(row.Source, 0))
	}
	return nil
}

// failsToLoad reports whether a load fails at the same line on the plain CPU, and
// through the bundle's fault. If not, the cause may be a gap in the pretended GPU.
func (p *Pool) failsToLoad(ctx context.Context, b *manifest.Bundle, row manifest.Row, setup verify.Setup, f *verify.Fault, opts CompileOptions) bool {
	s, err := (&kernel{pool: p, bundle: b, row: row, unbuilt: true}).Start(ctx, setup)
	if err != nil {
		return false
	}
	defer s.Close()
	replies, _ := s.Do(ctx, slices.Repeat([][]verify.Step{{{Op: verify.OpLoad, Timeout: opts.Timeout}}}, setup.Ranks))
	again := firstFault(replies)
	return again != nil && again.Blame == verify.BlameCandidate && slices.Equal(again.Trace, f.Trace)
}

func traceProblem(f *verify.Fault, row manifest.Row, c *reference.Case, certain bool) problem.Problem {
	var p problem.Problem
	switch {
	case f.Kind == verify.FaultCompile:
		p = problem.Errorf(string(f.Kind), "%s (for %s, %s, on %v)", f.Message, c.Config.Architecture, c.Config.DType, c.Shape)
	case certain, f.Kind == verify.FaultMissing:
		p = problem.Errorf(string(f.Kind), "%s", f.Message)
	default: // the code may have failed only because the kernels before it were not run
		p = problem.Warnf(compile.CodeIncomplete, "tracing stopped on %v: %s", c.Shape, f.Message)
	}
	p.Path, p.Fix = row.Source, f.Fix
	if len(f.Trace) > 0 {
		p = p.At(f.Trace[len(f.Trace)-1].Path, f.Trace[len(f.Trace)-1].Line)
	}
	return p
}
