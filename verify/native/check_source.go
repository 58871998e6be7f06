package native

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/cuda/nvrtc"
	"github.com/cacheon-go/cacheon/internal/worker"
)

type sourceRequest struct {
	NVRTC   string
	Program nvrtc.Program
}

type sourceReply struct {
	Refusal     *nvrtc.CompileError
	Error       string
	Unavailable bool
}

// CheckSource reports whether p compiles. It needs no GPU. NVRTC runs in a child
// unless opts say otherwise, so source that crashes it or never ends costs only
// that child, and a launcher decides which files an #include can reach.
//
// The errors are those of [nvrtc.Compile]. A child that cannot start, or that
// dies, gives one that matches [nvrtc.ErrUnavailable].
func CheckSource(ctx context.Context, p nvrtc.Program, opts Options) error {
	request := sourceRequest{opts.nvrtcPath(), p}
	if opts.InProcess {
		return request.compile(ctx)
	}
	var reply sourceReply
	child, err := opts.child(sourceJob)
	if err == nil {
		err = worker.Ask(ctx, child, request, &reply)
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return ctx.Err()
	case err != nil:
		return fmt.Errorf("%w: %v", nvrtc.ErrUnavailable, err)
	case reply.Refusal != nil:
		return reply.Refusal
	case reply.Unavailable:
		return fmt.Errorf("%w%s", nvrtc.ErrUnavailable, strings.TrimPrefix(reply.Error, nvrtc.ErrUnavailable.Error()))
	case reply.Error != "":
		return errors.New(reply.Error)
	}
	return nil
}

func (r sourceRequest) compile(ctx context.Context) error {
	compiler, err := nvrtc.Load(r.NVRTC)
	if err == nil {
		_, err = compiler.Compile(ctx, r.Program)
	}
	return err
}

func (r sourceRequest) answer() sourceReply {
	err := r.compile(context.Background())
	if refusal, ok := errors.AsType[*nvrtc.CompileError](err); ok {
		return sourceReply{Refusal: abridged(refusal)}
	} else if err != nil {
		return sourceReply{Error: err.Error(), Unavailable: errors.Is(err, nvrtc.ErrUnavailable)}
	}
	return sourceReply{}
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
