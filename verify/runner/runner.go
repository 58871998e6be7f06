// Package runner verifies a bundle of any kind, by giving each row to the
// backend that can run it: a Python worker for Torch and Triton, the CUDA driver
// for launch plans, and SGLang for nodes.
//
//	r := runner.New(runner.Options{})
//	defer r.Close()
//	report, err := r.Verify(ctx, bundle, verify.Options{})
//
// Keep one Runner for many bundles: it imports Torch once, and only if a row
// needs it. Every worker is contained; see package sandbox. To run launch plans,
// a program must begin with [native.ServeIfChild].
package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/compile"
	"github.com/cacheon-go/cacheon/verify/native"
	"github.com/cacheon-go/cacheon/verify/node"
	"github.com/cacheon-go/cacheon/verify/python"
	"github.com/cacheon-go/cacheon/verify/sandbox"
)

// Options says how rows are run. The zero value finds a Python with Torch, and installs nothing.
type Options struct {
	// Python says where to look for the interpreter, and whether to install one.
	Python python.FindOptions
	// Sandbox contains every worker. The zero value is the strictest.
	Sandbox sandbox.Policy
	// Launcher is a command that wraps every worker, such as a further sandbox; see [python.Options].
	Launcher []string
	// Binary is a program that begins with [native.ServeIfChild], for the children
	// that run launch plans and NVRTC. Empty means this program.
	Binary string
	// ImageFiles names the CUBIN, PTX or .cu file of each export of a launch plan.
	ImageFiles map[string]string
	// Catalog gives the slots that launch plans are bound to; nil means the bundle's own rules.
	Catalog *catalog.Catalog
}

// A Runner holds the backends. It is safe for concurrent use.
type Runner struct {
	opts  Options
	nodes *node.Engine

	mu     sync.Mutex
	pool   *python.Pool
	err    error // why there is no pool
	closed bool
}

// New returns a runner, which starts nothing until a row needs it. The caller must call Close.
func New(opts Options) *Runner {
	return &Runner{opts: opts, nodes: node.New(node.Options{Python: opts.Python, Sandbox: opts.Sandbox, Launcher: opts.Launcher})}
}

// Verify is [verify.Bundle] with this runner's kernels or, for a bundle of addresses, [node.Engine.Verify].
func (r *Runner) Verify(ctx context.Context, b *manifest.Bundle, opts verify.Options) (*verify.Report, error) {
	if opts.Catalog == nil {
		opts.Catalog = r.opts.Catalog
	}
	if opts.Device != verify.CPU && compile.BuildsExtensions(b) {
		opts.Admission = r.prebuild(ctx, b, opts)
	}
	if b != nil && cmp.Or(opts.Catalog, b.Rules()).UsesAddresses() {
		return r.nodes.Verify(ctx, b, opts)
	}
	return verify.Bundle(ctx, b, r.Kernel, opts)
}

// Nodes returns the runner's engine, which the runner closes.
func (r *Runner) Nodes() *node.Engine { return r.nodes }

// Kernel returns a row as a kernel. It is a [verify.KernelFor], and does not resolve or scan the bundle.
func (r *Runner) Kernel(ctx context.Context, b *manifest.Bundle, row manifest.Row) (verify.Kernel, error) {
	if len(row.AOTExports) > 0 {
		return r.plans(b, row)
	}
	pool, err := r.startPool(ctx)
	if err != nil {
		return nil, err
	}
	return pool.Kernel(b, row), nil
}

func (r *Runner) plans(b *manifest.Bundle, row manifest.Row) (verify.Kernel, error) {
	cat := r.opts.Catalog
	if cat == nil {
		cat = b.Rules()
	}
	slot, _ := cat.Slot(row.Slot)
	images := map[string]native.Image{}
	for export, file := range r.opts.ImageFiles {
		image, err := native.OpenImage(file)
		if err != nil {
			return nil, fmt.Errorf("the image of export %q: %w", export, err)
		}
		images[export] = image
	}
	return native.Direct(slot, row, images, r.native())
}

func (r *Runner) native() native.Options {
	return native.Options{Binary: r.opts.Binary, Sandbox: r.opts.Sandbox, Launcher: r.opts.Launcher}
}

// startPool returns the runner's Python pool, which the first call starts. The runner closes it.
func (r *Runner) startPool(ctx context.Context) (*python.Pool, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return nil, errors.New("the runner is closed")
	}
	if r.pool == nil && r.err == nil {
		interpreter, err := python.Find(ctx, r.opts.Python)
		if err != nil {
			if ctx.Err() == nil {
				r.err = err
			}
			return nil, err
		}
		r.pool = python.NewPool(interpreter, python.Options{Sandbox: r.opts.Sandbox, Launcher: r.opts.Launcher})
	}
	return r.pool, r.err
}

// Close ends every process that the runner started.
func (r *Runner) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	pool := r.pool
	if r.pool, r.closed = nil, true; pool == nil {
		return r.nodes.Close()
	}
	return errors.Join(pool.Close(), r.nodes.Close())
}
