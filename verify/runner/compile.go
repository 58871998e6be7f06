package runner

import (
	"context"
	"io/fs"

	"github.com/cacheon-go/cacheon/cuda/nvrtc"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/verify/compile"
	"github.com/cacheon-go/cacheon/verify/native"
	"github.com/cacheon-go/cacheon/verify/python"
)

// Compile is [python.Pool.Compile] under this runner's launcher. It starts Python
// only for a bundle that uses Triton.
func (r *Runner) Compile(ctx context.Context, b *manifest.Bundle, opts python.CompileOptions) (_ *compile.Report, err error) {
	var pool *python.Pool
	if python.UsesTriton(b) {
		if pool, err = r.startPool(ctx); err != nil {
			return nil, err
		}
	}
	if opts.Catalog == nil {
		opts.Catalog = r.opts.Catalog
	}
	if opts.NVRTC == nil {
		opts.NVRTC = r.checkSource
	}
	return pool.Compile(ctx, b, opts)
}

// CompileCUDA is [compile.CUDA] in this runner's sandbox and launcher.
func (r *Runner) CompileCUDA(ctx context.Context, fsys fs.FS, name string, opts compile.Options) (*compile.Report, error) {
	if opts.NVRTC == nil {
		opts.NVRTC = r.checkSource
	}
	return compile.CUDA(ctx, fsys, name, opts)
}

func (r *Runner) checkSource(ctx context.Context, p nvrtc.Program) error {
	return native.CheckSource(ctx, p, r.native())
}
