package forkserver

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"sync"

	"github.com/cacheon-go/cacheon/internal/pyenv"
	"github.com/cacheon-go/cacheon/internal/worker"
	"github.com/cacheon-go/cacheon/verify/sandbox"
)

var errClosed = errors.New("the Python pool is closed")

// Options adjusts a [Pool]. The zero value works.
type Options struct {
	// Sandbox, Launcher and CacheDir are documented in python.Options.
	Sandbox  sandbox.Policy
	Launcher []string
	CacheDir string
	// Files holds further Python packages, each a folder of modules.
	Files fs.FS
	// Module names the module that the forks run. The server calls its warm(name)
	// before a fork, and its serve(wire, folder) in the fork.
	Module string
}

// A Pool keeps a [Server] running. It is safe for concurrent use.
type Pool struct {
	interpreter pyenv.Interpreter
	opts        Options
	ctx         context.Context // ends with Close
	cancel      context.CancelCauseFunc

	mu     sync.Mutex
	server *Server
	survey *Survey
}

// New starts the server and returns without waiting for it. The caller must call Close.
func New(interpreter *pyenv.Interpreter, opts Options) *Pool {
	opts.Launcher = slices.Clone(opts.Launcher)
	if opts.CacheDir != "" || len(opts.Launcher) == 0 {
		opts.CacheDir, _ = pyenv.CacheDir(opts.CacheDir) // with no home, nothing is cached
	}
	p := &Pool{opts: opts}
	p.ctx, p.cancel = context.WithCancelCause(context.Background())
	if interpreter == nil {
		p.cancel(pyenv.ErrNoTorch)
		return p
	}
	p.interpreter = *interpreter
	p.Server()
	return p
}

// Close ends the server and its forks, and removes their folders.
func (p *Pool) Close() error {
	p.cancel(errClosed)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.server != nil {
		p.server.close()
	}
	if p.survey != nil {
		<-p.survey.ended
	}
	return nil
}

// Server returns the server, and replaces it if it has died.
func (p *Pool) Server() (*Server, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ctx.Err() != nil {
		return nil, context.Cause(p.ctx)
	}
	if p.server != nil && p.server.failure() != nil {
		p.server.close()
		p.server = nil
	}
	if p.server == nil {
		process, err := p.start("server")
		if err != nil {
			return nil, err
		}
		p.server = newServer(p.ctx, process, p.interpreter.Path)
	}
	return p.server, nil
}

// start runs the main function of one of the worker's modules in a new interpreter.
func (p *Pool) start(module string) (*worker.Process, error) {
	sources := workerSources(workerFiles, p.opts.Files)
	policy, bundles, byteCode := p.opts.Sandbox, p.cacheFolder(bundlesFolder), p.cacheFolder(byteCodeFolder)
	policy.Software = slices.Concat(policy.Software, p.interpreter.Software())
	policy.Write, policy.Forks = append(slices.Clone(policy.Write), bundles, byteCode), true
	pruneCache(bundles)
	process, err := worker.Start(worker.Command{
		Sandbox:  policy,
		Args:     []string{p.interpreter.Path, "-u", "-c", bootScript},
		Launcher: p.opts.Launcher,
		Env:      p.interpreter.Environ(),
		Pass: []string{
			"PYTHONNOUSERSITE", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "CC", "CPATH", "LIBRARY_PATH",
			"TRITON_PTXAS_PATH", "TRITON_PTXAS_BLACKWELL_PATH", "TRITON_LIBCUDA_PATH", "NCCL_*", "TORCH_NCCL_*",
		},
	})
	if err != nil {
		return nil, err
	}
	// The sources may not fit in the socket's buffer, so they are sent in the background.
	// A send fails only if the process has died, which its reader reports.
	go process.Conn.Send(map[string]any{
		"sources": sources, "main": workerPackage + "." + module, "settings": map[string]any{
			"byte_code": byteCode, "write": worker.AbsolutePaths(p.opts.Sandbox.Write), "rank": cmp.Or(p.opts.Module, workerPackage+".rank"),
		},
	})
	return process, nil
}
