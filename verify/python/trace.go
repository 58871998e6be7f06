package python

import (
	"context"
	"encoding/json"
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

// codeCertain marks the warning with which a worker says that its fault owes nothing to the pretended GPU.
const codeCertain = "certain"

// traceRow calls a row's entry on each of its cases, in a worker that compiles each launch and runs none.
func (p *Pool) traceRow(ctx context.Context, b *manifest.Bundle, row manifest.Row, opts CompileOptions, r *compile.Report, ran *verify.Coverage) error {
	opts.Architecture = r.Architecture
	slot, _ := opts.Catalog.Slot(row.Slot)
	if opts.Catalog.UsesAddresses() {
		r.Problems = append(r.Problems, problem.Warnf(compile.CodeIncomplete, "%s was not traced, as that needs SGLang; runner.Runner does it", rowName(row)).In(row.Place()))
		return nil
	}
	cases, probes, err := casesToTrace(slot, row.Domain, opts)
	if err != nil && !errors.Is(err, reference.ErrNoDefinition) {
		return err
	}
	if len(cases) == 0 {
		r.Problems = append(r.Problems, problem.Warnf(compile.CodeIncomplete, "no known shape of %s lies in its domain, so it was not traced", rowName(row)).In(row.Place()))
		return nil
	}
	setup := verify.Setup{Slot: slot.ID, Device: verify.CPU, Ranks: cases[0].Config.Ranks, Group: slot.Kind == catalog.Collective}
	s, err := (&kernel{pool: p, bundle: b, row: row, offline: opts.Architecture, unbuilt: true}).Start(ctx, setup)
	if err != nil {
		return err
	}
	defer s.Close()

	before, stopped := len(r.Kernels), false
	for i, c := range slices.Concat(cases, probes) {
		// The validator runs no probe, so for its answer they serve only to reach further kernels.
		if i >= len(cases) && opts.Parity && (stopped || len(unrun.Kernels(b, unrun.Run{Architecture: opts.Architecture, Record: *ran})) == 0) {
			break
		}
		if opts.Progress != nil {
			opts.Progress(fmt.Sprintf("compiling %s on %v", rowName(row), c.Shape))
		}
		replies, err := traceCase(ctx, s, c, i, opts)
		if err != nil {
			return err
		}
		fault, certain := firstFault(replies), false
		for _, reply := range replies {
			ran.Add(reply.Ran)
			certain = certain || reply.Fault == fault && reply.Warnings.Has(codeCertain)
		}
		if fault == nil || !fault.Fatal && setup.Ranks == 1 {
			if err := collect(ctx, s, setup.Ranks, i >= len(cases), r); err != nil {
				return err
			}
		}
		if fault == nil {
			continue
		}
		certain = certain && fault.Blame == verify.BlameCandidate || fault.Kind == verify.FaultLoad && p.failsToLoad(ctx, b, row, setup, fault, opts)
		found := r.Stopped(fault, certain, row, fmt.Sprintf("%s, %v", c.Config.DType, c.Shape))
		if stopped = true; found.Severity == problem.Error || fault.Fatal || i == 0 && fault.Step == 0 {
			break
		}
	}
	if len(r.Kernels) == before && !stopped && !compile.BuildsExtensions(b) {
		r.Problems = append(r.Problems, problem.Warnf("compile_no_launch", "%s launched no kernel on its slot's shapes", rowName(row)).At(row.Source, 0))
	}
	return nil
}

// collect adds to r what the ranks have compiled since they were last asked.
func collect(ctx context.Context, s verify.Session, ranks int, probe bool, r *compile.Report) error {
	return answers(ctx, s, ranks, verify.Step{Op: opCollect, Timeout: tryLimit}, func(text []byte) error {
		var units []compile.Unit
		err := json.Unmarshal(text, &units)
		for _, u := range units {
			u.Probe = probe
			r.Add(u)
		}
		return err
	})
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
