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

// Compile compiles a bundle's device code with no GPU. It calls each entry on
// its slot's shapes, and compiles every Triton launch as the arena would, without
// running it. Stand-alone CUDA C goes through NVRTC. This runs the bundle's Python,
// but only once the bundle has resolved and its scan has found no violation.
//
// A bundle's faults are in the report. The error wraps [ErrNoTriton] if the
// bundle uses Triton and the pool's interpreter lacks it. The pool may be nil if
// [UsesTriton] is false.
func (p *Pool) Compile(ctx context.Context, b *manifest.Bundle, opts CompileOptions) (*compile.Report, error) {
	if b == nil || b.Tree == nil {
		return nil, errors.New("python: no bundle")
	}
	arena, _ := b.Arena()
	opts.Catalog, opts.Arena = cmp.Or(opts.Catalog, b.Rules()), cmp.Or(opts.Arena, arena, catalog.DefaultArena())
	opts.Timeout = cmp.Or(opts.Timeout, compile.DefaultTimeout)
	if opts.NVRTC == nil && p != nil {
		opts.NVRTC = nvrtcworker.Compiler{Sandbox: p.opts.Sandbox, Launcher: p.opts.Launcher}.Check
	}
	admission, err := verify.Admit(ctx, b, verify.Options{Catalog: opts.Catalog, Parity: opts.Parity, Admission: opts.Admission})
	if err != nil {
		return nil, err
	}
	var trace compile.Tracer
	if admission.Problems().Err() == nil && UsesTriton(b) {
		if p == nil || !p.triton {
			return nil, fmt.Errorf("%w: `cacheon setup --triton` installs one", ErrNoTriton)
		}
		trace = func(ctx context.Context, row manifest.Row, r *compile.Report, ran *verify.Coverage) error {
			return p.traceRow(ctx, b, row, opts, r, ran)
		}
	}
	return compile.Bundle(ctx, admission, trace, compile.Options{
		Arena: opts.Arena, Architecture: opts.Architecture, Timeout: opts.Timeout, Strict: opts.Strict, NVRTC: opts.NVRTC, Progress: opts.Progress,
	})
}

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

func rowName(row manifest.Row) string {
	if row.Variant == manifest.DefaultVariant {
		return row.Slot
	}
	return fmt.Sprintf("%s (variant %s)", row.Slot, row.Variant)
}
