package python

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/cacheon-go/cacheon/internal/worker"
	"github.com/cacheon-go/cacheon/verify/sandbox"
)

var errClosed = errors.New("the Python pool is closed")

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
	// Program replaces the worker of slots, for a pool that is used through [Pool.Fork].
	Program Program
}

// A Pool keeps one Python process that has imported Torch, and forks workers
// from it. That process never sees a bundle, so nothing in memory carries over
// from one session to the next. A Pool is safe for concurrent use.
type Pool struct {
	interpreter Interpreter
	opts        Options
	ctx         context.Context // ends with Close
	cancel      context.CancelCauseFunc

	mu     sync.Mutex
	server *server
	survey *survey
}

// NewPool starts to import Torch and returns at once, so call it early. Any
// error is reported by the sessions. The caller must call Close.
func NewPool(interpreter *Interpreter, opts Options) *Pool {
	opts.Launcher = slices.Clone(opts.Launcher)
	if opts.CacheDir != "" || len(opts.Launcher) == 0 {
		opts.CacheDir, _ = cacheDir(opts.CacheDir) // with no home, nothing is cached
	}
	p := &Pool{opts: opts}
	p.ctx, p.cancel = context.WithCancelCause(context.Background())
	if interpreter == nil {
		p.cancel(ErrNoTorch)
		return p
	}
	p.interpreter = *interpreter
	p.running()
	return p
}

// Close ends the pool's sessions and processes, and removes their folders.
// The sessions must still be closed, to release their buffers.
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

// running returns the server, and replaces it if it has died.
func (p *Pool) running() (*server, error) {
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
		p.server = newServer(process, p.interpreter.Path)
	}
	return p.server, nil
}

// start runs the main function of one of the worker's modules in a new interpreter.
func (p *Pool) start(module string) (*worker.Process, error) {
	sources := workerSources(workerFiles, p.opts.Program.Files)
	policy, bundles, byteCode := p.opts.Sandbox, p.cacheFolder(bundlesFolder), p.cacheFolder(byteCodeFolder)
	policy.Software = slices.Concat(policy.Software, p.interpreter.Software())
	policy.Write, policy.Forks = append(slices.Clone(policy.Write), bundles, byteCode), true
	pruneCache(bundles)
	process, err := worker.Start(worker.Command{
		Sandbox:  policy,
		Args:     []string{p.interpreter.Path, "-u", "-c", bootScript},
		Launcher: p.opts.Launcher,
		Env:      p.environment(),
		Pass: []string{
			"PYTHONNOUSERSITE", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "CC", "CPATH", "LIBRARY_PATH",
			"TRITON_PTXAS_PATH", "TRITON_PTXAS_BLACKWELL_PATH", "TRITON_LIBCUDA_PATH", "NCCL_*", "TORCH_NCCL_*",
		},
	})
	if err != nil {
		return nil, err
	}
	// The frame may outgrow the socket's buffer. If it is lost, the process's end says why.
	go process.Conn.Send(map[string]any{
		"sources": sources, "main": workerPackage + "." + module, "settings": map[string]any{
			"byte_code": byteCode, "write": absolute(p.opts.Sandbox.Write), "rank": cmp.Or(p.opts.Program.Module, workerPackage+".rank"),
		},
	})
	return process, nil
}

func (p *Pool) environment() []string {
	const separator = string(os.PathListSeparator)
	env := []string{
		// A conda environment keeps ptxas and its compilers beside the interpreter.
		"PATH=" + filepath.Dir(p.interpreter.Path) + separator + os.Getenv("PATH"),
		// Idle OpenMP threads would spin on the cores that the judge needs.
		"KMP_BLOCKTIME=1", "GOMP_SPINCOUNT=10000",
		// Most of a simple CPU kernel's time goes to faulting in its temporaries.
		"THP_MEM_ALLOC_ENABLE=1",
		"PYTHONUTF8=1",
	}
	if p.interpreter.userBase != "" {
		env = append(env, "PYTHONUSERBASE="+p.interpreter.userBase)
	}
	if path := p.interpreter.PythonPath(); path != "" {
		env = append(env, "PYTHONPATH="+path)
	}
	return env
}

// absolute keeps paths valid in a worker's folder.
func absolute(paths []string) []string {
	kept := make([]string, len(paths))
	for i, path := range paths {
		kept[i], _ = filepath.Abs(path)
	}
	return kept
}
