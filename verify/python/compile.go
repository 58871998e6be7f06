package python

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/cuda/nvrtc"
	"github.com/cacheon-go/cacheon/internal/closure"
	"github.com/cacheon-go/cacheon/internal/nvrtcworker"
	"github.com/cacheon-go/cacheon/internal/unrun"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/reference"
)

// codeIncomplete is the warning that says what could not be compiled here, and why.
const codeIncomplete = "compile_incomplete"

// CompileOptions adjusts [Pool.Compile]. The zero value compiles for the default arena.
type CompileOptions struct {
	Catalog *catalog.Catalog
	// Arena supplies the architecture, dtype, model and world size.
	Arena *catalog.Arena
	// Architecture, such as "sm90", replaces the arena's.
	Architecture string
	// Definitions supply the shapes of slots of your own, as in verify.Options.
	Definitions []*reference.Definition
	// Admission hands on what [verify.Admit] returned for the bundle.
	Admission *verify.Admission
	// Seed jitters the slot's shapes.
	Seed int64
	// Timeout limits one CUDA file, or one call of an entry with all that it
	// compiles. Zero means ten minutes.
	Timeout time.Duration
	// Parity resolves the bundle exactly as the validator does, and Strict makes warnings errors.
	Parity, Strict bool
	// NVRTC compiles one CUDA file, with the errors of [nvrtc.Compile]. If it is nil,
	// that runs in a contained child.
	NVRTC func(context.Context, nvrtc.Program) error
	// Progress is told what is about to be compiled.
	Progress func(string)
}

// A CompileReport says whether a bundle's device code compiles.
type CompileReport struct {
	// OK means that nothing was refused and nothing left out. If it is false and
	// Problems holds no error, there is no decision, and a warning says why.
	OK           bool   `json:"ok"`
	Architecture string `json:"architecture"`
	// Compiled names the Triton kernels and CUDA files that compiled.
	Compiled []string     `json:"compiled"`
	Problems problem.List `json:"problems"`
}

// Compile compiles a bundle's device code with no GPU. It calls each entry on
// its slot's shapes, and compiles every Triton launch as the arena would, without
// running it. Stand-alone CUDA C goes through NVRTC. This runs the bundle's Python,
// but only once the bundle has resolved and its scan has found no violation.
//
// A bundle's faults are in the report. The error wraps [ErrNoTriton] if the
// bundle uses Triton and the pool's interpreter lacks it. The pool may be nil if
// [UsesTriton] is false.
func (p *Pool) Compile(ctx context.Context, b *manifest.Bundle, opts CompileOptions) (*CompileReport, error) {
	if b == nil || b.Tree == nil {
		return nil, errors.New("python: no bundle")
	}
	arena, _ := b.Arena()
	opts.Catalog, opts.Arena = cmp.Or(opts.Catalog, b.Rules()), cmp.Or(opts.Arena, arena)
	if opts.NVRTC == nil && p != nil {
		opts.NVRTC = nvrtcworker.Compiler{Sandbox: p.opts.Sandbox, Launcher: p.opts.Launcher}.Check
	}
	opts, err := opts.complete()
	if err != nil {
		return nil, err
	}
	r := &CompileReport{Architecture: opts.Architecture, Compiled: []string{}}
	admission, err := verify.Admit(ctx, b, verify.Options{Catalog: opts.Catalog, Parity: opts.Parity, Admission: opts.Admission})
	if err != nil {
		return nil, err
	}
	if r.Problems = admission.Problems(); r.Problems.Err() != nil {
		return r.finish(opts), nil
	}
	triton := UsesTriton(b)
	if triton && (p == nil || !p.triton) {
		return nil, fmt.Errorf("%w: `cacheon setup --triton` installs one", ErrNoTriton)
	}
	var sources []string
	traced := unrun.Run{Architecture: opts.Architecture}
	for _, row := range b.Rows() {
		switch {
		case !row.Domain.Set("architecture").Contains(opts.Architecture):
			r.Problems = append(r.Problems, problem.Warnf("compile_not_applicable", "%s is not declared for %s, and was not compiled", rowName(row), opts.Architecture).At("manifest.toml", row.Line()))
			continue
		case len(row.AOTExports) > 0:
			r.incomplete("manifest.toml", row.Line(), "the aot_exports of %s are built only by the validator", rowName(row))
		case triton:
			if err := p.traceRow(ctx, b, row, opts, r, &traced.Record); err != nil {
				return nil, err
			}
		}
		sources = append(sources, row.CUDASources...)
	}
	if r.Problems.Err() == nil && !r.Problems.Has(codeIncomplete) {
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

// UsesTriton reports whether some Python file of the bundle has a line that imports Triton.
func UsesTriton(b *manifest.Bundle) bool {
	if b == nil || b.Tree == nil {
		return false
	}
	imports := regexp.MustCompile(`\bfrom[\s\\]+triton\b|\bimport[\s\\]+([\w.]+([\s\\]+as[\s\\]+\w+)?[\s\\]*,[\s\\]*)*triton\b`)
	return slices.ContainsFunc(b.Files(), func(f manifest.File) bool {
		return strings.HasSuffix(f.Path, ".py") && strings.Contains(f.Data, "triton") && imports.MatchString(f.Data)
	})
}

func (o CompileOptions) complete() (CompileOptions, error) {
	if o.Catalog == nil {
		o.Catalog = catalog.Default()
	}
	if o.Arena == nil {
		o.Arena = catalog.DefaultArena()
	}
	if o.Progress == nil {
		o.Progress = func(string) {}
	}
	if o.NVRTC == nil {
		o.NVRTC = nvrtcworker.Compiler{}.Check
	}
	o.Timeout = cmp.Or(o.Timeout, 10*time.Minute)
	written := cmp.Or(o.Architecture, o.Arena.Architecture, catalog.DefaultArena().Architecture)
	match := regexp.MustCompile(`^(?:sm[_-]?)?([1-9]\d?)\.?(\d)[af]?$`).FindStringSubmatch(strings.ToLower(strings.TrimSpace(written)))
	if match == nil {
		return o, fmt.Errorf("%q is no architecture: write one like sm90 or sm103", written)
	}
	o.Architecture = "sm" + match[1] + match[2]
	return o, nil
}

func (r *CompileReport) incomplete(path string, line int, format string, args ...any) {
	r.Problems = append(r.Problems, problem.Warnf(codeIncomplete, format, args...).At(path, line))
}

func (r *CompileReport) finish(opts CompileOptions) *CompileReport {
	slices.Sort(r.Compiled)
	r.Compiled, r.Problems = slices.Compact(r.Compiled), r.Problems.Sorted()
	for i, p := range r.Problems {
		if opts.Strict && p.Code != codeIncomplete { // what this machine lacks is never the bundle's fault
			r.Problems[i].Severity = problem.Error
		}
	}
	r.OK = r.Problems.Err() == nil && !r.Problems.Has(codeIncomplete)
	return r
}

func rowName(row manifest.Row) string {
	if row.Variant == manifest.DefaultVariant {
		return row.Slot
	}
	return fmt.Sprintf("%s (variant %s)", row.Slot, row.Variant)
}
