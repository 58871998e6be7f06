package native

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/cacheon-go/cacheon/cuda"
	"github.com/cacheon-go/cacheon/manifest/direct"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify/tensor"
)

// An Executor runs the launch plans of one manifest row, in this process, with
// no code of the bundle on the host. It is safe for concurrent use.
type Executor struct {
	gpu      *cuda.Context
	artifact *direct.Artifact
	exports  map[*direct.Export]*export
	warnings problem.List
	arity    int

	mu     sync.Mutex
	closed bool
	store  store
	// The call in progress, indexed like the artifact's sources.
	args    []direct.Arg
	targets []target
	layouts []tensor.Layout
}

// NewExecutor loads an image for each of the artifact's exports, by name, and
// checks its kernels against the plan. Source is compiled by the default NVRTC.
func NewExecutor(gpu *cuda.Context, artifact *direct.Artifact, images map[string]Image) (*Executor, error) {
	if err := checkExports(artifact, images); err != nil {
		return nil, err
	}
	return newExecutor(gpu, artifact, startBuilds(artifact, images, func(im Image) *build {
		return startBuild(im, "", func() (cuda.Device, error) { return gpu.Device(), nil })
	}))
}

func newExecutor(gpu *cuda.Context, artifact *direct.Artifact, builds map[string]*build) (*Executor, error) {
	n := len(artifact.Sources)
	e := &Executor{
		gpu: gpu, artifact: artifact, exports: map[*direct.Export]*export{},
		args: make([]direct.Arg, n), targets: make([]target, n), layouts: make([]tensor.Layout, n),
	}
	for i, source := range artifact.Sources {
		e.arity = max(e.arity, source.Arg+1)
		switch source.Name {
		case "group.rank":
			e.args[i].Value = direct.Int(0)
		case "group.size":
			e.args[i].Value = direct.Int(1)
		}
	}
	for declared := range exportsOf(artifact) {
		x, err := admit(gpu, declared, builds[declared.Name])
		if err != nil {
			_ = e.unload()
			return nil, err
		}
		e.exports[declared] = x
		e.warnings = append(e.warnings, x.crosswise()...)
	}
	return e, nil
}

// Problems warns of kernels that may have been swapped, since they are matched by position and not by name.
func (e *Executor) Problems() problem.List { return slices.Clone(e.warnings) }

// Call queues one call on s. The arguments are the slot's, in order: each a
// [Tensor], bool, int, int64 or float64.
//
// The first call on a stream with given shapes allocates resources and runs the
// init and prepare steps, which cannot be captured. Later ones allocate nothing.
// A graph of them must not be replayed once a tensor's buffer or e is closed.
func (e *Executor) Call(s *cuda.Stream, args ...any) error { return e.call(s, args, nil) }

func (e *Executor) call(s *cuda.Stream, args []any, f *fence) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	switch {
	case e.closed || e.artifact == nil:
		return fmt.Errorf("native: executor: %w", cuda.ErrClosed)
	case s == nil:
		return errors.New("native: the stream is nil")
	case len(args) != e.arity:
		return fmt.Errorf("native: the slot takes %d arguments, not %d", e.arity, len(args))
	}
	for i := range e.artifact.Sources {
		if source := &e.artifact.Sources[i]; source.Arg >= 0 && source.Kind != direct.GroupSource {
			if err := e.bind(i, args[source.Arg]); err != nil {
				return fmt.Errorf("native: %s: %w", source.Name, err)
			}
		}
	}
	plan, err := e.artifact.Select(e.args)
	if err != nil {
		return err
	}
	if err := e.provide(plan, s, f); err != nil {
		return err
	}
	for _, step := range plan.Steps {
		if step.Role == direct.Reset || step.Role == direct.Run {
			if err := e.run(step, s); err != nil {
				return err
			}
		}
	}
	return nil
}

// bind sets source i. It must not let value escape, or callers would allocate.
func (e *Executor) bind(i int, value any) error {
	arg := &e.args[i]
	t, isTensor := value.(Tensor)
	if isTensor != (e.artifact.Sources[i].Kind == direct.TensorSource) {
		return fmt.Errorf("want a %s", e.artifact.Sources[i].Kind)
	}
	switch v := value.(type) {
	case Tensor:
		return e.bindTensor(i, t)
	case bool:
		arg.Value = direct.Bool(v)
	case int:
		arg.Value = direct.Int(int64(v))
	case int64:
		arg.Value = direct.Int(v)
	case float64:
		arg.Value = direct.Float(v)
	default:
		return errors.New("want a bool, int, int64 or float64")
	}
	return nil
}

func (e *Executor) bindTensor(i int, t Tensor) error {
	// Checking a layout is much of a call's cost, and most calls repeat the last one's.
	if last := &e.layouts[i]; t.DType == "" || t.DType != last.DType || !slices.Equal(t.Shape, last.Shape) || !slices.Equal(t.Strides, last.Strides) {
		if err := t.Validate(); err != nil {
			return err
		}
		e.bindLayout(i, t.Layout)
	}
	size := e.targets[i].size
	if t.Buffer == nil || t.Buffer.Len() < size {
		return fmt.Errorf("its buffer must have %d bytes", size)
	}
	e.args[i].Address, e.targets[i].buffer = uint64(t.Buffer.Ptr()), t.Buffer
	if e.args[i].Address == 0 && size > 0 {
		return cuda.ErrClosed
	}
	return nil
}

func (e *Executor) bindLayout(i int, l tensor.Layout) {
	last, arg := &e.layouts[i], &e.args[i]
	last.DType, last.Shape, last.Strides = l.DType, append(last.Shape[:0], l.Shape...), append(last.Strides[:0], l.Strides...)
	arg.ElementSize, arg.Shape, arg.Stride = int64(l.DType.Size()), arg.Shape[:0], arg.Stride[:0]
	for axis, n := range l.Shape {
		arg.Shape, arg.Stride = append(arg.Shape, int64(n)), append(arg.Stride, int64(l.Stride(axis)))
	}
	e.targets[i] = target{dtype: planDType(l.DType), size: l.Bytes(), gaps: l.Bytes() != l.Len()*l.DType.Size()}
}

// run does a step's fills and launches.
func (e *Executor) run(step *direct.Export, s *cuda.Stream) error {
	for _, f := range step.Fills {
		if err := e.targets[f.Source].fill(s, f.Value); err != nil {
			return fmt.Errorf("export %q: fill of %s: %w", step.Name, e.artifact.Sources[f.Source].Name, err)
		}
	}
	return e.exports[step].launch(e.gpu, s, e.args)
}

// Close waits for the device, runs the destroy steps for each set of resources
// that was used, frees the resources and unloads the images. During a capture
// it fails and changes nothing.
func (e *Executor) Close() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed || e.artifact == nil {
		return fmt.Errorf("native: executor: %w", cuda.ErrClosed)
	}
	for key := range e.store.frames {
		if key.stream.Capturing() {
			return errors.New("native: an executor cannot be closed during a graph capture")
		}
	}
	e.closed = true
	return errors.Join(e.destroy(), e.store.free(), e.unload())
}

func (e *Executor) unload() error {
	var errs []error
	for _, x := range e.exports {
		errs = append(errs, x.module.Close())
	}
	return errors.Join(errs...)
}
