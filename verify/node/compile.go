package node

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"regexp"
	"slices"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/compile"
	"github.com/cacheon-go/cacheon/verify/internal/remote"
	"github.com/cacheon-go/cacheon/verify/python"
)

// Tracer returns what compiles the kernels of a bundle's nodes, for [python.CompileOptions.Trace].
// It serves the batches of [Engine.Verify] on the CPU. Each entry is called on a pretended GPU,
// and then stock answers in its place, so that every later node gets real arguments.
func (e *Engine) Tracer(b *manifest.Bundle, opts python.CompileOptions) compile.Tracer {
	return func(ctx context.Context, _ []manifest.Row, r *compile.Report, ran *verify.Coverage) error {
		if schedules(b) {
			return nil
		}
		own, _ := b.Arena()
		arena := cmp.Or(opts.Arena, own, new(catalog.Arena))
		as := completed(verify.Options{
			Catalog: cmp.Or(opts.Catalog, b.Rules()), Arena: arena, DType: arena.DType, Seed: opts.Seed, Model: opts.Model, RealWidths: opts.RealWidths,
			Device: verify.CPU, Timeout: cmp.Or(opts.Timeout, compile.DefaultTimeout), Progress: opts.Progress,
		})
		source := readSource(b)
		// As in Verify, the first group of models that the bundle fits decides.
		groups := [][]string{{opts.Model}}
		if opts.Model == "" {
			wanted, spare := miniaturesFor(source)
			if groups = [][]string{wanted, spare}; shippedFor(arena) != nil {
				groups = slices.Insert(groups, 0, []string{arena.Name})
			}
		}
		var why problem.List
		for _, group := range groups {
			for _, name := range group {
				found := &compile.Report{Architecture: r.Architecture}
				err := e.traceOn(ctx, source, name, as, found, ran)
				unfit, ok := errors.AsType[problem.List](err)
				switch {
				case err == nil:
					r.Kernels, r.Problems, r.Models = append(r.Kernels, found.Kernels...), append(r.Problems, found.Problems...), append(r.Models, found.Models...)
				case !ok:
					return err
				case why == nil:
					why = unfit
				}
			}
			if r.Models != nil {
				return nil
			}
		}
		for _, p := range why {
			p.Severity, p.Code = problem.Warning, compile.CodeIncomplete
			r.Problems = append(r.Problems, p)
		}
		return nil
	}
}

// traceOn traces a bundle in one model. The error is a [problem.List] if the model cannot be served, or the bundle is for another.
func (e *Engine) traceOn(ctx context.Context, b *source, name string, opts verify.Options, r *compile.Report, ran *verify.Coverage) error {
	m, err := e.findModel(ctx, name, b.Rows(), opts)
	if err != nil {
		return err
	}
	t, err := e.newTrial(ctx, b, m, opts)
	if err != nil {
		return err
	}
	t.machine, t.tallies, t.extent = verify.Machine{Device: verify.CPU}, make([]rowTally, len(t.rows)), extentFor(b, m)
	s := &serving{trial: t, setting: setting{architecture: r.Architecture}}
	defer s.stop()
	failed, err := outcomeOf(s.trace(ctx, r))
	if unserved, ok := errors.AsType[unservedError](err); ok {
		return unserved.List
	} else if err != nil {
		return err
	}
	if ran.Add(s.ran); failed != nil {
		if failed.Code == string(verify.FaultCompile) && ofSizes.MatchString(failed.Message) {
			failed.misfit = otherSize
		} else if ofAnyModel.MatchString(failed.Message) {
			failed.misfit = 0
		}
		if t.excuse(failed); failed.outcome != verify.Fail {
			return problem.List{failed.Problem}
		}
		r.Problems = append(r.Problems, failed.Problem)
	}
	r.Models = []string{m.String()}
	return nil
}

var (
	// ofSizes matches a compiler's refusal that other sizes may avoid, and ofAnyModel an error that no model does.
	ofSizes    = regexp.MustCompile(`Assertion|power of 2|>= ?\d|OutOfResources`)
	ofAnyModel = regexp.MustCompile(`\b(NameError|HostMemoryError|LaunchError): |dynamic_func\(\)`)
)

func (s *serving) trace(ctx context.Context, r *compile.Report) (err error) {
	s.opts.Progress("starting SGLang with " + s.model.String())
	compilers := []string{}
	if python.UsesTriton(s.bundle) {
		compilers = append(compilers, "triton")
	}
	if python.UsesCuTe(s.bundle) {
		compilers = append(compilers, "cute")
	}
	if err := s.forkCandidate(ctx, map[string]any{"kind": "compiled", "compile": map[string]any{
		"architecture": r.Architecture, "compilers": compilers, "cache": s.pool.Cache(s.bundle.Hash()), "cuda_sources": cudaSources(s.bundle, r.Architecture),
	}}); err != nil {
		return err
	}
	// Stock's worker only describes the model.
	stock, err := s.fork(ctx, nil, map[string]any{"role": "stock", "kind": "", "families": families(s.bundle.Rules())})
	if err != nil {
		return err
	}
	described, err := stock.trusted(ctx, startLimit)
	if stock.close(); err != nil {
		return s.unserved(ctx, err)
	}
	s.served = described.Model
	if err := s.load(ctx); err != nil {
		return err
	}
	for _, s.batch = range newWorkload(s.opts.Seed, int(s.model.Vocabulary), s.extent).batches {
		s.opts.Progress("compiling for " + s.batch.String())
		s.candidate.send(map[string]any{"batch": s.batch}, nil, s.limit)
		end, err := s.await(ctx)
		if err != nil {
			return err
		}
		var found struct {
			Units []compile.Unit
			// More is false if no further batch can be traced.
			More bool
			// Doubts ended the traces of calls, perhaps only because the GPU is pretended.
			Doubts []struct {
				Row   uint
				Fault verify.Fault
			}
		}
		if text := end.tensors["found"]; text == nil || json.Unmarshal(text.Data, &found) != nil {
			return s.broke()
		}
		for _, u := range found.Units {
			r.Add(u)
		}
		for _, d := range found.Doubts {
			if d.Row >= uint(len(s.rows)) || remote.CheckFault(&d.Fault) != nil {
				return s.broke()
			}
			r.Stopped(&d.Fault, false, s.rows[d.Row], s.batch.String())
		}
		if !found.More {
			break
		}
	}
	return nil
}
