package runner

import (
	"context"
	"io/fs"

	"github.com/cacheon-go/cacheon/cuda/nvrtc"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/verify/native"
	"github.com/cacheon-go/cacheon/verify/python"
)

// Compile is [python.Pool.Compile] under this runner's launcher. It starts Python
// only for a bundle that uses Triton.
func (r *Runner) Compile(ctx context.Context, b *manifest.Bundle, opts python.CompileOptions) (_ *python.CompileReport, err error) {
	var pool *python.Pool
	if python.UsesTriton(b) {
		if pool, err = r.startPool(ctx); err != nil {
			return nil, err
		}
	}
	return pool.Compile(ctx, b, r.compileOptions(opts))
}

// CompileCUDA is [python.CompileCUDA] under this runner's launcher.
func (r *Runner) CompileCUDA(ctx context.Context, fsys fs.FS, name string, opts python.CompileOptions) (*python.CompileReport, error) {
	return python.CompileCUDA(ctx, fsys, name, r.compileOptions(opts))
}

func (r *Runner) compileOptions(opts python.CompileOptions) python.CompileOptions {
	if opts.Catalog == nil {
		opts.Catalog = r.opts.Catalog
	}
	if opts.NVRTC == nil {
		opts.NVRTC = func(ctx context.Context, p nvrtc.Program) error { return native.CheckSource(ctx, p, r.native()) }
	}
	return opts
}
