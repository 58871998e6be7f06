package native

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/cacheon-go/cacheon/cuda"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify"
)

// A program is device code together with the way to launch it.
type program interface {
	load(gpu *cuda.Context) (warnings problem.List, err error)
	prepare(s *cuda.Stream, args []argument) (any, error)
	// call queues the work. If f is not nil, any scratch memory comes from it.
	call(s *cuda.Stream, args []argument, f *fence) error
	// alignment returns what the kernels declare of that argument's address, or 0.
	alignment(arg string) int
	close() error
}

// A runner takes a session's steps on a GPU, in a child or in this process. It
// is not safe for concurrent use.
type runner struct {
	gpu        *cuda.Context
	machine    verify.Machine
	main, side *cuda.Stream
	program    program
	loaded     bool

	buffers  map[string]*mirror
	prepared map[string]any
	graphs   map[string]*cuda.Graph
	fence    fence
	timer    timer
}

func newRunner(d *cuda.Driver, ordinal int, p program) (*runner, error) {
	gpu, err := d.Open(ordinal)
	if err != nil {
		return nil, err
	}
	r := &runner{
		gpu: gpu, program: p, fence: fence{gpu: gpu}, timer: timer{gpu: gpu},
		buffers: map[string]*mirror{}, prepared: map[string]any{}, graphs: map[string]*cuda.Graph{},
	}
	dev := gpu.Device()
	devices, errDevices := d.Devices()
	free, errFree := gpu.FreeMemory()
	virtual, errVirtual := dev.Attribute(cuda.VirtualMemoryManagementSupported)
	var errMain, errSide error
	r.main, errMain = gpu.NewStream(0)
	r.side, errSide = gpu.NewStream(0)
	if err := cmp.Or(errDevices, errFree, errVirtual, errMain, errSide); err != nil {
		_ = gpu.Close()
		return nil, err
	}
	r.machine = verify.Machine{
		Device: verify.CUDA, Architecture: fmt.Sprintf("sm%d%d", dev.Major, dev.Minor), Name: dev.Name,
		GPUs: len(devices), Memory: free, Graphs: true, Fences: virtual != 0,
	}
	return r, nil
}

func (r *runner) Machine() verify.Machine { return r.machine }

func (r *runner) close() error { return errors.Join(r.program.close(), r.gpu.Close()) }

func (r *runner) Step(step verify.Step) (reply verify.Reply) {
	if err := r.step(step, &reply); err != nil {
		fault := *faultOf(err)
		reply.Fault = &fault
	}
	return reply
}

func (r *runner) step(step verify.Step, reply *verify.Reply) (err error) {
	switch step.Op {
	case verify.OpLoad:
		reply.Warnings, err = r.program.load(r.gpu)
		r.loaded = err == nil
		return err
	case verify.OpStage:
		return ours(r.transfer(step.Regions, (*mirror).upload))
	case verify.OpFetch:
		return ours(r.transfer(step.Regions, (*mirror).download))
	case verify.OpRelease:
		return ours(r.release(step.Name))
	case verify.OpReplay:
		return ours(cmp.Or(r.replay(step.Name), r.gpu.Synchronize()))
	}
	if !r.loaded {
		return unavailable(fmt.Errorf("a %q step before the kernel is loaded", step.Op))
	}
	args, err := r.arguments(nil, "", step.Args)
	if err != nil {
		return ours(err)
	}
	switch step.Op {
	case verify.OpPrepare:
		r.prepared[step.Name], err = r.program.prepare(r.main, args)
		return err
	case verify.OpCall:
		if step.Fence {
			return r.fencedCall(args)
		}
		return r.program.call(r.main, args, nil)
	case verify.OpWarm:
		if err := r.gpu.Synchronize(); err != nil {
			return ours(err)
		}
		return cmp.Or(r.program.call(r.side, args, nil), ours(r.gpu.Synchronize()))
	case verify.OpCapture:
		return r.capture(step, args)
	case verify.OpTime:
		run := func() error { return r.program.call(r.main, args, nil) }
		if step.Name != "" {
			run = func() error { return ours(r.replay(step.Name)) }
		}
		before := func(sample int) error { return ours(r.copy(step.Copies, sample)) }
		times, err := r.timer.sample(r.main, step.Count, step.FlushL2, before, run)
		if err == nil {
			reply.Times = [][]float64{times}
		}
		return err
	}
	return unavailable(fmt.Errorf("unknown step %q", step.Op))
}

func (r *runner) capture(step verify.Step, args []argument) error {
	if err := cmp.Or(r.release(step.Name), r.gpu.Synchronize()); err != nil {
		return ours(err)
	}
	g, err := r.side.Capture(func() error {
		for range max(step.Count, 1) {
			if err := r.program.call(r.side, args, nil); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	r.graphs[step.Name] = g
	return ours(r.gpu.Synchronize())
}

func (r *runner) replay(name string) error {
	g := r.graphs[name]
	if g == nil {
		return fmt.Errorf("no graph %q", name)
	}
	err := r.main.Replay(g)
	if errors.Is(err, cuda.ErrClosed) { // the Host freed memory that its graph uses
		return faultOf(err)
	}
	return err
}

func (r *runner) release(name string) error {
	g := r.graphs[name]
	delete(r.graphs, name)
	delete(r.prepared, name)
	if g == nil {
		return nil
	}
	return g.Close()
}

// arguments appends args, with the attributes of objects after their object.
func (r *runner) arguments(out []argument, prefix string, args []verify.Arg) ([]argument, error) {
	for _, arg := range args {
		a := argument{Arg: arg}
		a.Name = prefix + arg.Name
		var err error
		switch arg.Kind {
		case verify.ArgTensor:
			a.tensor, err = r.tensor(arg.View)
		case verify.ArgPrepared:
			var ok bool
			if a.prepared, ok = r.prepared[arg.Text]; !ok {
				err = fmt.Errorf("no prepared value %q", arg.Text)
			}
		}
		if err != nil {
			return nil, fmt.Errorf("argument %s: %w", a.Name, err)
		}
		if out, err = r.arguments(append(out, a), a.Name+".", arg.Fields); err != nil {
			return nil, err
		}
	}
	return out, nil
}
