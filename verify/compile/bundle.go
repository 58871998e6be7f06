package compile

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/closure"
	"github.com/cacheon-go/cacheon/internal/unrun"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify"
)

// A Tracer calls the entries of some rows on a pretended GPU of r.Architecture, which
// compiles each launch. It adds what it compiled and found to r, and the code that it reached to ran.
type Tracer func(ctx context.Context, rows []manifest.Row, r *Report, ran *verify.Coverage) error

// Bundle compiles the device code of the rows that apply to the architecture. If the
// admission holds an error, nothing is compiled. Trace is nil for a bundle that launches nothing.
// A bundle's faults are in the report, not in the error.
func Bundle(ctx context.Context, admission *verify.Admission, trace Tracer, opts Options) (*Report, error) {
	opts, err := opts.complete()
	if err != nil {
		return nil, err
	}
	r := &Report{Architecture: opts.Architecture, Problems: admission.Problems()}
	if r.Problems.Err() != nil {
		return r.finish(ctx, opts)
	}
	b := admission.Bundle
	if err := checkExportNames(b, opts.ImageFiles); err != nil {
		return nil, err
	}
	var rows []manifest.Row
	applies := false
	for _, row := range b.Rows() {
		if !row.Domain.Set("architecture").Contains(opts.Architecture) {
			r.Problems = append(r.Problems, problem.Warnf("compile_not_applicable", "%s is not declared for %s, and was not compiled", rowName(row), opts.Architecture).In(row.Place()))
			continue
		}
		if applies = true; len(row.AOTExports) == 0 {
			rows = append(rows, row)
		} else if err := r.compileExports(ctx, row, opts); err != nil {
			return nil, err
		}
	}
	if !applies {
		r.incomplete("", 0, "nothing was compiled for %s", opts.Architecture)
	}
	if err := r.compileCUDA(ctx, JobOf(b, opts.Architecture), opts); err != nil {
		return nil, err
	}
	if rows == nil || r.Problems.Err() != nil {
		return r.finish(ctx, opts)
	}
	traced := unrun.Run{Architecture: opts.Architecture}
	if trace != nil {
		if err := trace(ctx, rows, r, &traced.Record); err != nil {
			return nil, err
		}
	}
	if r.Problems.Err() == nil {
		r.nameUncompiled(b, traced)
	}
	return r.finish(ctx, opts)
}

// JobOf returns the CUDA sources of those of a bundle's rows that apply to an architecture.
func JobOf(b *manifest.Bundle, architecture string) Job {
	if b == nil || b.Tree == nil {
		return Job{}
	}
	job := Job{Files: map[string]string{}, Link: BuildsExtensions(b), Architecture: architecture, Bundle: b.Hash()}
	for _, file := range b.Files() {
		job.Files[file.Path] = file.Data
	}
	for _, row := range b.Rows() {
		if row.Domain.Set("architecture").Contains(architecture) && (job.Link || len(row.AOTExports) == 0) {
			job.Sources = append(job.Sources, row.CUDASources...)
		}
	}
	job.Sources = slices.Compact(slices.Sorted(slices.Values(job.Sources)))
	job.Compile = roots(job)
	return job
}

// BuildsExtensions reports whether the validator builds a bundle's CUDA sources into Torch extensions.
func BuildsExtensions(b *manifest.Bundle) bool {
	return b != nil && slices.ContainsFunc(b.RebuildSteps(), func(s manifest.RebuildStep) bool { return s.Feature == catalog.FeatureBuildCUDAExt })
}

// roots returns the sources that are compiled by themselves: each .cu file and, where the
// files feed a library's own compiler, each header that no other source includes.
func roots(job Job) []string {
	included := map[string]bool{}
	for _, source := range job.Sources {
		for name := range maps.Values(includes(source, job.Files)) {
			included[name] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(job.Sources), func(source string) bool {
		return !strings.HasSuffix(source, ".cu") && (job.Link || included[source])
	})
}

var (
	// otherCompiler matches a line that hands device code to TileLang or Torch's own builder.
	otherCompiler = regexp.MustCompile(`(?m)^[^#\n"']*(@tilelang\.jit|\bload_inline\(|\bcpp_extension\.load\()`)
	tritonKernel  = regexp.MustCompile(`(?m)^[ \t]*@(?:\w+\.)?jit\b[^:]*?def (\w+)`)
	launch        = regexp.MustCompile(`(\w+)\[`)
	cuteKernel    = regexp.MustCompile(`(?m)^[ \t]*@(?:\w+\.)?cute\.kernel\b[^:]*?def (\w+)`)
)

// nameUncompiled warns of the device code that the trace did not reach.
func (r *Report) nameUncompiled(b *manifest.Bundle, traced unrun.Run) {
	const unreached = "the kernel %s was not compiled: the entry can reach it, but no traced call launched it"
	named := map[string]bool{}
	for _, k := range r.Kernels {
		named[k.Name] = true
	}
	for _, k := range unrun.Kernels(b, traced) {
		r.incomplete(k.Path, k.Line, unreached, k.Message)
		named[k.Message] = true
	}
	var defined, launched []string
	for _, name := range closure.Of(b).Python {
		source, _ := b.File(name)
		line := func(offset int) int { return 1 + strings.Count(source[:offset], "\n") }
		for _, match := range tritonKernel.FindAllStringSubmatch(source, -1) {
			defined = append(defined, match[1])
		}
		for _, match := range launch.FindAllStringSubmatch(source, -1) {
			launched = append(launched, match[1])
		}
		if at := otherCompiler.FindStringIndex(source); at != nil {
			r.incomplete(name, line(at[0]), "this device code is not Triton, CuTe DSL or a CUDA file, so only `cacheon verify` on a GPU compiles it")
		}
		for _, at := range cuteKernel.FindAllStringSubmatchIndex(source, -1) {
			kernel := source[at[2]:at[3]]
			if !slices.ContainsFunc(r.Kernels, func(k Kernel) bool { return k.isCuTe(kernel) }) {
				r.incomplete(name, line(at[0]), unreached, kernel)
			}
			for i, k := range r.Kernels {
				if k.isCuTe(kernel) && (k.Path == "" || len(kernel) > len(k.Name)) {
					r.Kernels[i].Name, r.Kernels[i].Path, r.Kernels[i].Line = kernel, name, line(at[0])
				}
			}
		}
	}
	for _, name := range defined {
		if !named[name] && slices.Contains(launched, name) {
			r.Unused, named[name] = append(r.Unused, name), true
		}
	}
}

// isCuTe reports whether CuTe DSL made k of a function with the name.
func (k Kernel) isCuTe(name string) bool {
	return k.Compiler == "cute" && strings.HasPrefix(k.Config, "kernel_cutlass_"+name+"_")
}

func rowName(row manifest.Row) string {
	if row.Variant == manifest.DefaultVariant {
		return row.Slot
	}
	return row.Slot + " (variant " + row.Variant + ")"
}
