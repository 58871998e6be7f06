package node

import (
	"cmp"
	"context"
	"embed"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/forkserver"
	"github.com/cacheon-go/cacheon/internal/pyenv"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/python"
	"github.com/cacheon-go/cacheon/verify/sandbox"
)

//go:embed cacheon_node/*.py
var workerFiles embed.FS

// Options says where SGLang is and how its workers are contained. The zero
// value finds a Python that has SGLang, and installs nothing.
type Options struct {
	// Python says where to look for the interpreter, and whether to install it and SGLang.
	Python python.FindOptions
	// Sandbox and Launcher are those of [python.Options].
	Sandbox  sandbox.Policy
	Launcher []string
}

// An Engine keeps SGLang imported between bundles, and forks fresh workers for
// each. It is safe for concurrent use.
type Engine struct {
	opts    Options
	standby standby

	mu          sync.Mutex
	interpreter *pyenv.Interpreter
	pools       map[string]*forkserver.Pool // by the weights that their workers may read
	closed      bool
}

// New returns an engine, which starts nothing until a bundle needs it. The caller must call Close.
func New(opts Options) *Engine { return &Engine{opts: opts} }

// Close ends every process that the engine started.
func (e *Engine) Close() error {
	e.standby.close()
	e.mu.Lock()
	defer e.mu.Unlock()
	var errs []error
	for _, pool := range e.pools {
		errs = append(errs, pool.Close())
	}
	e.pools, e.closed = nil, true
	return errors.Join(errs...)
}

// Verify judges a bundle of nodes, or one for the prefix cache or the scheduler.
// Nothing of it runs unless it resolves
// and its scan finds no violation. A faulty bundle is an outcome, and so is a
// model or an SGLang that cannot be had: that is NO_DECISION.
//
// Of the options, Model is a folder with a config.json, a Hugging Face ID, the name of
// an arena, [Dense] or [MoE]. Without it, the miniature of the bundle's arena is used or,
// failing that, the built-in ones that the bundle has code for. WorldSize is the
// number of tensor-parallel ranks, each of which is graded.
func (e *Engine) Verify(ctx context.Context, b *manifest.Bundle, opts verify.Options) (*verify.Report, error) {
	return verify.Admitted(ctx, b, opts, func(b *manifest.Bundle, opts verify.Options) ([]verify.Row, error) {
		if schedules(b) {
			return e.verifySchedule(ctx, b, opts)
		}
		if err := unsupported(b, opts); err != nil {
			return nil, err
		}
		return e.verifyNodes(ctx, readSource(b), opts)
	})
}

// unsupported returns why the engine cannot judge a bundle under the options, or nil.
func unsupported(b *manifest.Bundle, opts verify.Options) error {
	rules := b.Rules()
	switch {
	case !rules.UsesAddresses():
		return fmt.Errorf("the rule set %s has no nodes", rules.Name())
	case opts.Case != "":
		return errors.New("a node's batches build on one another, so no case runs alone")
	}
	return checkRanks(opts)
}

// completed fills in the defaults, for a caller that has no bundle to admit.
func completed(opts verify.Options) verify.Options {
	if opts.Catalog = cmp.Or(opts.Catalog, catalog.Current()); opts.Arena == nil {
		opts.Arena, _ = opts.Catalog.Arena("")
	}
	if opts.Progress == nil {
		opts.Progress = func(string) {}
	}
	if dtype, err := catalog.ParseDType(string(cmp.Or(opts.DType, catalog.BFloat16))); err == nil {
		opts.DType = dtype
	}
	return opts
}

// newTrial prepares the judgement of a bundle on one model.
func (e *Engine) newTrial(ctx context.Context, b *source, m *model, opts verify.Options) (*trial, error) {
	pool, err := e.pool(ctx, m)
	if err != nil {
		return nil, err
	}
	return &trial{
		bundle: b.Bundle, source: b, rows: b.Rows(), arena: opts.Arena, policy: b.Rules().Audit(opts.Arena), opts: opts, model: m, pool: pool,
		limit: cmp.Or(opts.Timeout, defaultLimit), seen: map[string]string{},
	}, nil
}

func (e *Engine) find(ctx context.Context) (_ *pyenv.Interpreter, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.interpreter == nil {
		find := pyenv.Options(e.opts.Python)
		find.SGLang = true
		if e.interpreter, err = pyenv.Find(ctx, find); err != nil && ctx.Err() == nil {
			err = problem.List{problem.Errorf("environment_unavailable", "%v", err)}
		}
	}
	return e.interpreter, err
}

func (e *Engine) pool(ctx context.Context, m *model) (*forkserver.Pool, error) {
	interpreter, err := e.find(ctx)
	if err != nil {
		return nil, err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return nil, errors.New("the engine is closed")
	}
	key := strings.Join(m.weights, "\x00")
	if e.pools[key] == nil {
		if e.pools == nil {
			e.pools = map[string]*forkserver.Pool{}
		}
		policy := e.opts.Sandbox
		policy.Read = slices.Concat(policy.Read, m.weights)
		e.pools[key] = forkserver.New(interpreter, forkserver.Options{
			Sandbox: policy, Launcher: e.opts.Launcher, Files: workerFiles, Module: "cacheon_node.rank",
		})
	}
	return e.pools[key], nil
}

// threads is how many each of the two workers computes with. A miniature gains nothing from more than one.
func threads(m *model) int {
	if m.isSmall() {
		return 1
	}
	return max(1, runtime.GOMAXPROCS(0)/2)
}
