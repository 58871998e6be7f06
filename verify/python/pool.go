package python

import (
	"slices"

	"github.com/cacheon-go/cacheon/internal/forkserver"
	"github.com/cacheon-go/cacheon/internal/pyenv"
	"github.com/cacheon-go/cacheon/verify/sandbox"
)

// Options adjusts a [Pool]. The zero value works.
type Options struct {
	// Sandbox contains each session, apart from the machine and from the pool's other sessions.
	Sandbox sandbox.Policy
	// Launcher is a command that wraps the interpreter, such as a further sandbox.
	// It must pass descriptor 3 on, and leave {dir} or /dev/shm writable. In its
	// arguments {dir} stands for the private folder.
	Launcher []string
	// CacheDir keeps compiled Triton kernels and CUDA extensions between runs, for
	// each bundle apart. Empty means the default of [FindOptions.CacheDir] or, with a Launcher, none.
	CacheDir string
}

// A Pool keeps one Python process that has imported Torch, and forks workers
// from it. That process never sees a bundle, so nothing in memory carries over
// from one session to the next. A Pool is safe for concurrent use.
type Pool struct {
	forks  *forkserver.Pool
	opts   Options
	triton bool
}

// NewPool starts to import Torch and returns at once, so call it early. Any
// error is reported by the sessions. The caller must call Close.
func NewPool(interpreter *Interpreter, opts Options) *Pool {
	var in *pyenv.Interpreter
	if interpreter != nil {
		in = &pyenv.Interpreter{Path: interpreter.Path, Layout: interpreter.layout}
	}
	opts.Launcher = slices.Clone(opts.Launcher)
	forks := forkserver.New(in, forkserver.Options{Sandbox: opts.Sandbox, Launcher: opts.Launcher, CacheDir: opts.CacheDir})
	return &Pool{forks: forks, opts: opts, triton: interpreter != nil && interpreter.Triton}
}

// Close ends the pool's sessions and processes, and removes their folders.
// The sessions must still be closed, to release their buffers.
func (p *Pool) Close() error { return p.forks.Close() }
