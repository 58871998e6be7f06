package native

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/cuda"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/tensor"
)

// A Host is the Go code that launches an image's kernels for one slot. An error
// or a panic in it is the kernel's failure.
type Host struct {
	// Name tells a child which of the hosts given to [ServeIfChild] to run.
	Name string
	// Entry queues the slot's work on the call's stream. It is also called under
	// graph capture, so it must not wait for the device.
	Entry func(*Call) error
	// Prepare is for the slots that have such a step. Its result comes back to
	// Entry as [Call.Prepared].
	Prepare func(*Call) (any, error)
	// Alignment is what the kernels assume of a tensor's address, if more than 32
	// bytes: a power of two up to 256. It holds when tensors are put against
	// unmapped memory, at the price of missing reads that stay inside the padding.
	Alignment int
}

// A Call is one call of a [Host]. Arguments go by the names in the slot's
// signature, and an object's attributes by "object.attribute". Asking for one
// that the call lacks gives a zero value and fails the call.
type Call struct {
	// GPU is for memory of the host's own, which is freed when the session ends.
	GPU    *cuda.Context
	Stream *cuda.Stream
	Module *cuda.Module
	// Prepared is the result of [Host.Prepare], if the slot has that step.
	Prepared any

	args []argument
	err  error
}

// A Tensor is an argument in device memory.
type Tensor struct {
	tensor.Layout
	// Buffer starts at the first element and ends with the last.
	Buffer *cuda.Buffer
}

// An argument is a step's argument with its tensor, if any, found on the device.
type argument struct {
	verify.Arg
	tensor   Tensor
	prepared any
}

// Launch queues the module's kernel of that name; see [cuda.Stream.Launch]. As in
// Triton, a grid of no blocks launches nothing, so a host needs no test for an empty batch.
func (c *Call) Launch(kernel string, config cuda.LaunchConfig, args ...any) error {
	k, err := c.Module.Kernel(kernel)
	if err != nil {
		return &verify.Fault{Kind: verify.FaultMissing, Blame: verify.BlameCandidate, Message: strings.TrimPrefix(err.Error(), "cuda: Kernel: "), Fix: `declare the kernel extern "C" to keep its name`}
	}
	if config.Grid.X == 0 {
		return nil
	}
	return c.Stream.Launch(k, config, args...)
}

// Tensor returns a tensor argument.
func (c *Call) Tensor(name string) Tensor { return c.find(name, verify.ArgTensor).tensor }

// Int returns an integer argument.
func (c *Call) Int(name string) int { return int(c.find(name, verify.ArgInt).Int) }

// Float returns a floating-point argument.
func (c *Call) Float(name string) float64 { return c.find(name, verify.ArgFloat).Float }

// Bool returns a boolean argument.
func (c *Call) Bool(name string) bool { return c.find(name, verify.ArgBool).Bool }

// Text returns a string argument.
func (c *Call) Text(name string) string { return c.find(name, verify.ArgString).Text }

// Has reports whether the call has such an argument.
func (c *Call) Has(name string) bool {
	return slices.ContainsFunc(c.args, func(a argument) bool { return a.Name == name })
}

func (c *Call) find(name string, kind verify.ArgKind) *argument {
	for i := range c.args {
		if a := &c.args[i]; a.Name == name && a.Kind == kind {
			return a
		}
	}
	var have []string
	for _, a := range c.args {
		have = append(have, fmt.Sprintf("%s (%s)", a.Name, a.Kind))
	}
	c.err = cmp.Or(c.err, fmt.Errorf("the call has no %s argument %q, only %s", kind, name, strings.Join(have, ", ")))
	return new(argument)
}

// hosted is the program of a Host.
type hosted struct {
	host   Host
	name   string
	build  *build
	gpu    *cuda.Context
	module *cuda.Module
}

func (h *hosted) load(gpu *cuda.Context) (_ problem.List, err error) {
	h.gpu = gpu
	h.module, err = h.build.load(gpu, h.name)
	return nil, err
}

func (h *hosted) prepare(s *cuda.Stream, args []argument) (prepared any, err error) {
	if h.host.Prepare == nil {
		return nil, &verify.Fault{Kind: verify.FaultMissing, Blame: verify.BlameCandidate, Message: "the slot has a prepare step, but the host has no Prepare"}
	}
	err = h.run(s, args, func(c *Call) (err error) {
		prepared, err = h.host.Prepare(c)
		return err
	})
	return prepared, err
}

func (h *hosted) call(s *cuda.Stream, args []argument, _ *fence) error {
	return h.run(s, args, h.host.Entry)
}

func (h *hosted) run(s *cuda.Stream, args []argument, f func(*Call) error) (err error) {
	c := &Call{GPU: h.gpu, Stream: s, Module: h.module, args: args}
	for _, a := range args {
		if a.Kind == verify.ArgPrepared {
			c.Prepared = a.prepared
		}
	}
	defer func() {
		if v := recover(); v != nil {
			err = fmt.Errorf("panic: %v", v)
		}
		err = cmp.Or(c.err, err)
	}()
	return f(c)
}

func (h *hosted) alignment(string) int { return h.host.Alignment }

func (h *hosted) close() error { return nil }
