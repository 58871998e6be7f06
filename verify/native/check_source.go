package native

import (
	"context"

	"github.com/cacheon-go/cacheon/cuda/nvrtc"
	"github.com/cacheon-go/cacheon/internal/nvrtcworker"
)

// CheckSource reports whether p compiles. It needs no GPU, nor a call to
// [ServeIfChild]. NVRTC runs in a contained child unless opts say otherwise, so
// source that crashes it or never ends costs only that child, and an #include
// reaches only the toolkit and the folders that p's options name.
//
// The errors are those of [nvrtc.Compile]. A child that cannot start, or that
// dies, gives one that matches [nvrtc.ErrUnavailable].
func CheckSource(ctx context.Context, p nvrtc.Program, opts Options) error {
	c := nvrtcworker.Compiler{NVRTC: opts.NVRTC, Binary: opts.Binary, Sandbox: opts.Sandbox, Launcher: opts.Launcher}
	compile := c.Compile
	if opts.InProcess {
		compile = c.CompileInProcess
	}
	_, err := compile(ctx, p)
	return err
}
