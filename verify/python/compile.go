package python

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/cuda/nvrtc"
	"github.com/cacheon-go/cacheon/internal/closure"
	"github.com/cacheon-go/cacheon/internal/nvrtcworker"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/compile"
	"github.com/cacheon-go/cacheon/verify/reference"
)

// CompileOptions adjusts [Pool.Compile]. The zero value compiles for the default arena.
type CompileOptions struct {
	// Catalog is the rule set to admit the bundle under; nil means the bundle's own.
	Catalog *catalog.Catalog
	// Arena supplies the architecture, dtype, model and world size.
	Arena *catalog.Arena
	// Architecture, such as "sm90", replaces the arena's.
	Architecture string
	// Definitions supply the shapes of slots of your own, as in verify.Options.
	Definitions []*reference.Definition
	// Admission hands on what [verify.Admit] returned for the bundle.
	Admission *verify.Admission
	// Seed jitters the slot's shapes. Those as written, and the probes, are compiled whatever it is.
	Seed int64
	// Model and RealWidths choose the model in which nodes are traced, as in verify.Options.
	Model      string
	RealWidths bool
	// Trace, if set, takes the place of tracing on a slot's shapes. Nodes need the one that runner.Runner supplies.
	Trace compile.Tracer
	// SASS and ImageFiles are those of [compile.Options].
	SASS       bool
	ImageFiles map[string]string
	// Timeout limits one CUDA file, or one call of an entry with all that it
	// compiles. Zero means ten minutes.
	Timeout time.Duration
	// Parity resolves the bundle exactly as the validator does, and Strict makes warnings errors.
	Parity, Strict bool
	// NVRTC is [nvrtc.Compile]. If it is nil, that runs in a contained child.
	NVRTC func(context.Context, nvrtc.Program) (*nvrtc.Result, error)
	// Toolkit, if set, builds CUDA sources in place of the pool.
	Toolkit compile.Toolkit
	// Progress is told what is about to be compiled.
	Progress func(string)
}

// Compile compiles a bundle's device code with no GPU. It builds the CUDA sources, calls
// each entry on its slot's shapes, and compiles every Triton and CuTe launch as the arena
// would, without running it. This runs the bundle's Python, but only once the bundle has
// resolved and its scan has found no violation.
//
// A bundle's faults are in the report. The error wraps [ErrNoTriton] if the
// bundle uses Triton and the pool's interpreter lacks it. The pool may be nil if
// [UsesTriton] is false; what would have needed it is then named as not compiled.
func (p *Pool) Compile(ctx context.Context, b *manifest.Bundle, opts CompileOptions) (*compile.Report, error) {
	if b == nil || b.Tree == nil {
		return nil, errors.New("python: no bundle")
	}
	arena, _ := b.Arena()
	opts.Catalog, opts.Arena = cmp.Or(opts.Catalog, b.Rules()), cmp.Or(opts.Arena, arena, catalog.DefaultArena())
	opts.Timeout = cmp.Or(opts.Timeout, compile.DefaultTimeout)
	if opts.NVRTC == nil && p != nil {
		opts.NVRTC = nvrtcworker.Compiler{Sandbox: p.opts.Sandbox, Launcher: p.opts.Launcher}.Compile
	}
	admission, err := verify.Admit(ctx, b, verify.Options{Catalog: opts.Catalog, Parity: opts.Parity, Admission: opts.Admission})
	if err != nil {
		return nil, err
	}
	if opts.Toolkit == nil && p != nil {
		opts.Toolkit = p
	}
	trace := opts.Trace
	switch {
	case admission.Problems().Err() != nil, !Launches(b):
		trace = nil
	case trace != nil:
	case UsesTriton(b) && (p == nil || !p.triton):
		return nil, fmt.Errorf("%w: `cacheon setup --triton` installs one", ErrNoTriton)
	case p != nil:
		trace = func(ctx context.Context, rows []manifest.Row, r *compile.Report, ran *verify.Coverage) error {
			for _, row := range rows {
				if err := p.traceRow(ctx, b, row, opts, r, ran); err != nil {
					return err
				}
			}
			return nil
		}
	}
	return compile.Bundle(ctx, admission, trace, opts.Options())
}

// Options returns those that also apply to a file by itself.
func (o CompileOptions) Options() compile.Options {
	return compile.Options{
		Arena: o.Arena, Architecture: o.Architecture, Timeout: o.Timeout, Strict: o.Strict, SASS: o.SASS,
		ImageFiles: o.ImageFiles, NVRTC: o.NVRTC, Toolkit: o.Toolkit, Progress: o.Progress,
	}
}

// Launches reports whether a bundle's Python may launch kernels of its own: Triton's, CuTe DSL's or an extension's.
func Launches(b *manifest.Bundle) bool {
	return UsesTriton(b) || UsesCuTe(b) || compile.BuildsExtensions(b)
}

// UsesCUDA reports whether a bundle needs what [FindOptions.CUDA] installs.
func UsesCUDA(b *manifest.Bundle) bool {
	return UsesCuTe(b) || b != nil && slices.ContainsFunc(b.Rows(), func(row manifest.Row) bool { return len(row.CUDASources) > 0 })
}

// UsesTriton reports whether some Python file of the bundle has a line that imports Triton.
func UsesTriton(b *manifest.Bundle) bool { return closure.Uses(b, "triton") }

// UsesCuTe is [UsesTriton] for CuTe DSL.
func UsesCuTe(b *manifest.Bundle) bool { return closure.Uses(b, "cutlass") }

func rowName(row manifest.Row) string {
	if row.Variant == manifest.DefaultVariant {
		return row.Slot
	}
	return fmt.Sprintf("%s (variant %s)", row.Slot, row.Variant)
}
