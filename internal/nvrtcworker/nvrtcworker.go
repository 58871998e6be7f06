// Package nvrtcworker runs NVRTC on a stranger's source in a contained child.
//
// The child is this program, started again. It is served while packages are
// initialised, so it never reaches main and the program need do nothing for it.
package nvrtcworker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/cuda/nvrtc"
	"github.com/cacheon-go/cacheon/internal/worker"
	"github.com/cacheon-go/cacheon/verify/sandbox"
)

const childFlag = "--cacheon-nvrtc-worker"

func init() {
	if len(os.Args) != 2 || os.Args[1] != childFlag {
		return
	}
	worker.Main(func() error { return worker.Answer(sourceRequest.answer) })
}

type sourceRequest struct {
	NVRTC   string
	Program nvrtc.Program
}

type sourceReply struct {
	Result      *nvrtc.Result
	Refusal     *nvrtc.CompileError
	Error       string
	Unavailable bool
}

// A Compiler says how the child is started. The zero value works.
type Compiler struct {
	// NVRTC is where the library is; see [nvrtc.Load].
	NVRTC string
	// Binary is the child, if not this program.
	Binary   string
	Sandbox  sandbox.Policy
	Launcher []string
}

// Library returns the path of NVRTC as a child must be given it.
func Library(path string) string { return worker.Absolute(cmp.Or(path, os.Getenv("CACHEON_NVRTC"))) }

// CompileInProcess is [Compiler.Compile] with no child, for source that is trusted.
func (c Compiler) CompileInProcess(ctx context.Context, p nvrtc.Program) (*nvrtc.Result, error) {
	return sourceRequest{c.NVRTC, p}.compile(ctx)
}

// Compile is [nvrtc.Compile], except that it drops PTX of several megabytes. A child that
// cannot start, or that dies, gives an error that matches [nvrtc.ErrUnavailable].
func (c Compiler) Compile(ctx context.Context, p nvrtc.Program) (*nvrtc.Result, error) {
	request := sourceRequest{Library(c.NVRTC), p}
	c.Sandbox.Software = slices.Concat(c.Sandbox.Software, Software(request.NVRTC, p.Options))
	var reply sourceReply
	binary, err := worker.Program(c.Binary)
	if err == nil {
		child := worker.Command{Args: []string{binary, childFlag}, Pass: []string{"CONDA_PREFIX"}, Launcher: c.Launcher, Sandbox: c.Sandbox}
		err = worker.Ask(ctx, child, request, &reply)
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil:
		return nil, fmt.Errorf("%w: %w", nvrtc.ErrUnavailable, err)
	case reply.Refusal != nil:
		return nil, reply.Refusal
	case reply.Unavailable:
		return nil, fmt.Errorf("%w%s", nvrtc.ErrUnavailable, strings.TrimPrefix(reply.Error, nvrtc.ErrUnavailable.Error()))
	case reply.Result == nil:
		return nil, errors.New(reply.Error)
	}
	return reply.Result, nil
}

func (r sourceRequest) compile(ctx context.Context) (*nvrtc.Result, error) {
	compiler, err := nvrtc.Load(r.NVRTC)
	if err != nil {
		return nil, err
	}
	return compiler.Compile(ctx, r.Program)
}

func (r sourceRequest) answer() sourceReply {
	result, err := r.compile(context.Background())
	if refusal, ok := errors.AsType[*nvrtc.CompileError](err); ok {
		return sourceReply{Refusal: abridged(refusal)}
	} else if err != nil {
		return sourceReply{Error: err.Error(), Unavailable: errors.Is(err, nvrtc.ErrUnavailable)}
	}
	if len(result.PTX)+len(result.CUBIN)+len(result.Log) > 5<<20 { // a reply holds 8 MiB of base 64
		result.PTX = nil
	}
	return sourceReply{Result: result}
}

// abridged fits a refusal into a reply, at the expense of its warnings first.
func abridged(e *nvrtc.CompileError) *nvrtc.CompileError {
	const maxLog, maxDiagnostics, maxText = 64 << 10, 100, 4000
	clip := func(s string, n int) string { return s[:min(len(s), n)] }
	kept := e.Diagnostics
	if len(kept) > maxDiagnostics {
		kept = slices.DeleteFunc(kept, func(d nvrtc.Diagnostic) bool { return d.Severity != "error" })
		kept = kept[:min(len(kept), maxDiagnostics)]
	}
	for i, d := range kept {
		kept[i].File, kept[i].Message = clip(d.File, maxText), clip(d.Message, maxText)
	}
	return &nvrtc.CompileError{Log: clip(e.Log, maxLog), Diagnostics: kept}
}
