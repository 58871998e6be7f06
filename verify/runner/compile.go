package runner

import (
	"cmp"
	"context"
	"io/fs"

	"github.com/cacheon-go/cacheon/cuda/nvrtc"
	"github.com/cacheon-go/cacheon/internal/nvrtcworker"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/compile"
	"github.com/cacheon-go/cacheon/verify/python"
)

// Compile is [python.Pool.Compile] under this runner's launcher, with [node.Engine.Tracer]
// for nodes. It starts Python only for a bundle that needs it.
func (r *Runner) Compile(ctx context.Context, b *manifest.Bundle, opts python.CompileOptions) (_ *compile.Report, err error) {
	opts.Catalog = cmp.Or(opts.Catalog, r.opts.Catalog)
	r.wantCompilers(b)
	var pool *python.Pool
	switch {
	case !python.Launches(b), opts.Trace != nil:
	case cmp.Or(opts.Catalog, b.Rules()).UsesAddresses():
		opts.Trace = r.nodes.Tracer(b, opts)
	default:
		if pool, err = r.startPool(ctx); err != nil {
			return nil, err
		}
	}
	if opts.ImageFiles == nil {
		opts.ImageFiles = r.opts.ImageFiles
	}
	if opts.NVRTC == nil {
		opts.NVRTC = r.nvrtc
	}
	if opts.Toolkit == nil {
		opts.Toolkit = toolkit{r}
	}
	return pool.Compile(ctx, b, opts)
}

// CompileCUDA is [compile.CUDA] in this runner's sandbox and launcher.
func (r *Runner) CompileCUDA(ctx context.Context, fsys fs.FS, name string, opts compile.Options) (*compile.Report, error) {
	if opts.NVRTC == nil {
		opts.NVRTC = r.nvrtc
	}
	if opts.Toolkit == nil {
		opts.Toolkit = toolkit{r}
	}
	return compile.CUDA(ctx, fsys, name, opts)
}

// prebuild is [python.Pool.Prebuild] for a bundle that may run. It returns the bundle's
// admission, if it has one, and leaves every error for the verification to meet.
func (r *Runner) prebuild(ctx context.Context, b *manifest.Bundle, opts verify.Options) *verify.Admission {
	admission, err := verify.Admit(ctx, b, opts)
	if err != nil {
		return nil
	}
	if admission.Problems().Err() == nil {
		r.wantCompilers(b)
		if pool, err := r.startPool(ctx); err == nil {
			if opts.Progress != nil {
				opts.Progress("building the CUDA sources")
			}
			pool.Prebuild(ctx, b)
		}
	}
	return admission
}

// wantCompilers has nvcc and CuTe DSL installed with the pool's Python, if the bundle needs them and the runner may install.
func (r *Runner) wantCompilers(b *manifest.Bundle) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.opts.Python.CUDA = r.opts.Python.CUDA || python.UsesCUDA(b)
}

func (r *Runner) nvrtc(ctx context.Context, p nvrtc.Program) (*nvrtc.Result, error) {
	return nvrtcworker.Compiler{Binary: r.opts.Binary, Sandbox: r.opts.Sandbox, Launcher: r.opts.Launcher}.Compile(ctx, p)
}

// A toolkit starts the runner's pool when it is first needed.
type toolkit struct{ *Runner }

func (t toolkit) Build(ctx context.Context, job compile.Job) ([]compile.Built, error) {
	pool, err := t.startPool(ctx)
	if err != nil {
		return nil, err
	}
	return pool.Build(ctx, job)
}

func (t toolkit) Disassemble(ctx context.Context, cubins [][]byte) ([]string, error) {
	pool, err := t.startPool(ctx)
	if err != nil {
		return nil, err
	}
	return pool.Disassemble(ctx, cubins)
}
