package compile

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/internal/closure"
	"github.com/cacheon-go/cacheon/internal/unrun"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify"
)

// A Tracer compiles, for r.Architecture, the Triton kernels that a row's entry launches.
// It adds what it compiled and found to r, and the code that it reached to ran.
type Tracer func(ctx context.Context, row manifest.Row, r *Report, ran *verify.Coverage) error

// Bundle compiles the device code of the rows that apply to the architecture. If the
// admission holds an error, nothing is compiled. Trace is nil for a bundle without Triton.
// A bundle's faults are in the report, not in the error.
func Bundle(ctx context.Context, admission *verify.Admission, trace Tracer, opts Options) (*Report, error) {
	opts, err := opts.complete()
	if err != nil {
		return nil, err
	}
	r := &Report{Architecture: opts.Architecture, Compiled: []string{}, Problems: admission.Problems()}
	if r.Problems.Err() != nil {
		return r.finish(opts), nil
	}
	b := admission.Bundle
	var sources []string
	traced := unrun.Run{Architecture: opts.Architecture}
	for _, row := range b.Rows() {
		switch {
		case !row.Domain.Set("architecture").Contains(opts.Architecture):
			r.Problems = append(r.Problems, problem.Warnf("compile_not_applicable", "%s is not declared for %s, and was not compiled", rowName(row), opts.Architecture).At("manifest.toml", row.Line()))
			continue
		case len(row.AOTExports) > 0:
			r.incomplete("manifest.toml", row.Line(), "the aot_exports of %s are built only by the validator", rowName(row))
		case trace != nil:
			if err := trace(ctx, row, r, &traced.Record); err != nil {
				return nil, err
			}
		}
		sources = append(sources, row.CUDASources...)
	}
	if r.Problems.Err() == nil && !r.Problems.Has(CodeIncomplete) {
		for _, k := range unrun.Kernels(b, traced) {
			r.incomplete(k.Path, k.Line, "the kernel %s was not compiled: the entry can reach it, but no traced call launched it", k.Message)
		}
	}
	for _, name := range closure.Of(b).Python {
		if source, _ := b.File(name); len(r.Compiled) > 0 || !r.Problems.Has("compile_not_applicable") {
			if at := otherCompiler.FindStringIndex(source); at != nil {
				r.incomplete(name, 1+strings.Count(source[:at[0]], "\n"), "this device code is neither Triton nor a CUDA file, so only `cacheon verify` on a GPU compiles it")
			}
		}
	}
	for _, file := range b.Files() {
		if strings.HasSuffix(file.Path, ".cu") && slices.Contains(sources, file.Path) {
			if err := r.compileFile(ctx, file, b.File, opts); err != nil {
				return nil, err
			}
		}
	}
	if len(r.Compiled) == 0 && r.Problems.Has("compile_not_applicable") && r.Problems.Err() == nil {
		r.incomplete("", 0, "nothing was compiled for %s", opts.Architecture)
	}
	return r.finish(opts), nil
}

// otherCompiler matches a line that hands device code to CuTe DSL, TileLang or Torch's own builder.
var otherCompiler = regexp.MustCompile(`(?m)^[^#\n"']*(@cute\.(jit|kernel)|@tilelang\.jit|\bload_inline\(|\bcpp_extension\.load\()`)

func rowName(row manifest.Row) string {
	if row.Variant == manifest.DefaultVariant {
		return row.Slot
	}
	return fmt.Sprintf("%s (variant %s)", row.Slot, row.Variant)
}
