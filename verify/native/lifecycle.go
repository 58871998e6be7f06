package native

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/cacheon-go/cacheon/cuda"
	"github.com/cacheon-go/cacheon/manifest/direct"
)

// The validator's limits on the resources that are alive at once.
const (
	maxResourceBytes = 16 << 30
	maxResources     = 4096
)

// A store holds an executor's resources and remembers which lifecycle steps have run.
type store struct {
	frames  map[scope]map[string]*frame
	sets    map[setKey][]*cuda.Buffer // by resource; nil for a resource of another lifetime
	done    map[stepKey]bool
	pending []pendingDestroy

	owned []*cuda.Buffer
	bytes int64
	key   []byte // scratch
}

// Resources are never shared between plans or streams.
type scope struct {
	plan   *direct.Plan
	stream *cuda.Stream
}

// A frame holds the resources that calls with equal keys share, with init and prepare already run.
type frame struct{ buffers []*cuda.Buffer }

type setKey struct {
	scope
	lifetime direct.Lifetime
	identity string
}

type stepKey struct {
	scope
	role     direct.Role
	step     *direct.Export // nil for a role whose steps run together
	identity string
}

type pendingDestroy struct {
	step    *direct.Export
	args    []direct.Arg
	targets []target
}

// provide binds the resources of the call in e.args, and readies them on first use.
func (e *Executor) provide(plan *direct.Plan, s *cuda.Stream, f *fence) error {
	for i := range e.artifact.Resources {
		if err := e.shapeResource(&e.artifact.Resources[i]); err != nil {
			return err
		}
	}
	key := e.store.key[:0]
	for _, lifetime := range [...]direct.Lifetime{direct.LifetimeEngine, direct.LifetimePrepared, direct.LifetimeCall} {
		key = e.appendSetIdentity(key, lifetime)
	}
	e.store.key = key
	in := scope{plan, s}
	fr := e.store.frames[in][string(key)]
	if fr == nil {
		var err error
		if fr, err = e.newFrame(in); err != nil {
			return err
		}
		e.store.frames[in][string(key)] = fr
	}
	for i, b := range fr.buffers {
		r := &e.artifact.Resources[i]
		if f != nil && r.Lifetime == direct.LifetimeCall {
			var err error
			if b, err = f.place(b.Len(), max(r.Alignment, e.artifact.Sources[r.Source].AssumedAlign)); err == nil {
				err = scribble(s, b)
			}
			if err != nil {
				return ours(err)
			}
		}
		e.bindResource(r, b)
	}
	return nil
}

func (e *Executor) shapeResource(r *direct.Resource) (err error) {
	arg := &e.args[r.Source]
	if arg.Shape, err = r.Shape(arg.Shape[:0], e.args); err != nil {
		return err
	}
	arg.ElementSize, arg.Stride = int64(r.ElementSize), append(arg.Stride[:0], arg.Shape...)
	stride, count := int64(1), int64(1)
	for axis, n := range slices.Backward(arg.Shape) {
		arg.Stride[axis], stride, count = stride, stride*max(n, 1), count*n
	}
	e.targets[r.Source] = target{dtype: r.DType, size: int(count) * r.ElementSize}
	return nil
}

func (e *Executor) bindResource(r *direct.Resource, b *cuda.Buffer) {
	e.args[r.Source].Address, e.targets[r.Source].buffer = uint64(b.Ptr()), b
}

// appendSetIdentity appends what tells one set of resources of that lifetime from
// another: their shapes or, if they are prepared, the arguments that size them.
func (e *Executor) appendSetIdentity(key []byte, lifetime direct.Lifetime) []byte {
	for i := range e.artifact.Resources {
		switch r := &e.artifact.Resources[i]; {
		case r.Lifetime != lifetime:
		case lifetime == direct.LifetimePrepared:
			key = e.appendIdentity(key, r.SizedBy)
		default:
			key = appendInts(key, e.args[r.Source].Shape)
		}
	}
	return key
}

func (e *Executor) appendIdentity(key []byte, sources []int) []byte {
	for _, i := range sources {
		arg := &e.args[i]
		if e.artifact.Sources[i].Kind == direct.ScalarSource {
			n, _ := arg.Value.Any().(int64) // only integers size resources or describe a group
			key = binary.AppendVarint(key, n)
			continue
		}
		key = appendInts(appendInts(binary.AppendUvarint(key, arg.Address), arg.Shape), arg.Stride)
		key = append(append(key, e.targets[i].dtype...), 0)
	}
	return key
}

func appendInts(key []byte, values []int64) []byte {
	key = binary.AppendUvarint(key, uint64(len(values)))
	for _, v := range values {
		key = binary.AppendVarint(key, v)
	}
	return key
}

func (e *Executor) newFrame(in scope) (*frame, error) {
	st := &e.store
	if st.frames == nil {
		st.frames, st.sets, st.done = map[scope]map[string]*frame{}, map[setKey][]*cuda.Buffer{}, map[stepKey]bool{}
	}
	if st.frames[in] == nil {
		st.frames[in] = map[string]*frame{}
	}
	fr := &frame{buffers: make([]*cuda.Buffer, len(e.artifact.Resources))}
	for i := range fr.buffers {
		r := &e.artifact.Resources[i]
		key := setKey{in, r.Lifetime, string(e.appendSetIdentity(nil, r.Lifetime))}
		if st.sets[key] == nil {
			st.sets[key] = make([]*cuda.Buffer, len(fr.buffers))
		}
		if st.sets[key][i] == nil {
			b, err := e.allocate(r, in.stream)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", r.Name, err)
			}
			st.sets[key][i] = b
		}
		fr.buffers[i] = st.sets[key][i]
		e.bindResource(r, fr.buffers[i])
	}
	var initialised []byte
	for _, step := range in.plan.Steps {
		if step.Role == direct.Init {
			initialised = e.appendIdentity(initialised, step.Uses)
		}
	}
	if err := e.once(stepKey{in, direct.Init, nil, string(initialised)}); err != nil {
		return nil, err
	}
	if err := e.once(stepKey{in, direct.Prepare, nil, string(e.appendSetIdentity(nil, direct.LifetimePrepared))}); err != nil {
		return nil, err
	}
	for _, step := range in.plan.Steps {
		if step.Role == direct.Destroy {
			e.deferDestroy(stepKey{in, direct.Destroy, step, string(e.appendIdentity(nil, step.Uses))})
		}
	}
	return fr, nil
}

var errCapturing = errors.New("this cannot be done during a graph capture: call once before it, on the same stream with the same tensors")

func (e *Executor) allocate(r *direct.Resource, s *cuda.Stream) (*cuda.Buffer, error) {
	st, size := &e.store, e.targets[r.Source].size
	if s.Capturing() {
		return nil, fmt.Errorf("allocation: %w", errCapturing)
	}
	if charge := int64(size + r.Alignment - 1); len(st.owned) >= maxResources || charge > maxResourceBytes-st.bytes {
		return nil, fmt.Errorf("%d more bytes would exceed the limit of 16 GiB in %d buffers (%d bytes in %d are in use)", charge, maxResources, st.bytes, len(st.owned))
	}
	whole, err := e.gpu.Alloc(size + r.Alignment - 1)
	if err != nil {
		return nil, err
	}
	st.owned, st.bytes = append(st.owned, whole), st.bytes+int64(whole.Len())
	b, err := whole.Slice(int(-whole.Ptr()%cuda.Ptr(r.Alignment)), size)
	if err != nil {
		return nil, err
	}
	return b, scribble(s, b)
}

// scribble fills a resource with NaNs and -1s. Fresh device memory is often zero,
// which would hide a plan's reliance on that.
func scribble(s *cuda.Stream, b *cuda.Buffer) error { return s.Fill(b, []byte{0xff}) }

// once runs the steps of a role, unless they have run for that key.
func (e *Executor) once(key stepKey) error {
	if e.store.done[key] {
		return nil
	}
	for _, step := range key.plan.Steps {
		if step.Role != key.role {
			continue
		}
		if key.stream.Capturing() {
			return fmt.Errorf("%s step %q: %w", step.Role, step.Name, errCapturing)
		}
		for _, r := range e.artifact.Resources {
			if r.Lifetime == direct.LifetimeCall && slices.Contains(step.Uses, r.Source) {
				return fmt.Errorf("%s step %q names %s, which the validator has not yet allocated at that point", step.Role, step.Name, r.Name)
			}
		}
		if err := e.run(step, key.stream); err != nil {
			return err
		}
	}
	e.store.done[key] = true
	return nil
}

func (e *Executor) deferDestroy(key stepKey) {
	if e.store.done[key] {
		return
	}
	e.store.done[key] = true
	d := pendingDestroy{step: key.step, args: slices.Clone(e.args), targets: slices.Clone(e.targets)}
	for i, arg := range d.args {
		d.args[i].Shape, d.args[i].Stride = slices.Clone(arg.Shape), slices.Clone(arg.Stride)
	}
	e.store.pending = append(e.store.pending, d)
}

// destroy runs the destroy steps on a stream of its own, since the callers' may be closed.
func (e *Executor) destroy() error {
	for in := range e.store.frames {
		if err := in.stream.Synchronize(); err != nil && !errors.Is(err, cuda.ErrClosed) {
			return err
		}
	}
	s, err := e.gpu.NewStream(0)
	if err != nil {
		return err
	}
	for _, d := range e.store.pending {
		e.args, e.targets = d.args, d.targets
		err = cmp.Or(err, e.run(d.step, s))
	}
	return cmp.Or(err, s.Synchronize(), s.Close())
}

func (st *store) free() (err error) {
	for _, b := range st.owned {
		err = cmp.Or(err, b.Close())
	}
	*st = store{}
	return err
}
