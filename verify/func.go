package verify

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/cacheon-go/cacheon/verify/tensor"
)

// A Func is a kernel written in Go. It runs on the CPU in this process, so it
// must be trusted. In a collective each rank calls it on a goroutine of its own.
// A panic is a failure. A Func that outlasts the time limit is abandoned, since
// a goroutine cannot be stopped.
type Func func(c *Call) error

// A Call holds the arguments of one call of a [Func], under their names in the
// slot's signature. Those of prepare are there too, with the attributes of an
// object under their own names. Asking for an argument that is not there panics.
type Call struct {
	// Rank counts from 0 to Ranks-1.
	Rank, Ranks int

	args    map[string]Arg
	tensors map[string]*tensor.Tensor
	group   *goGroup
}

func (c *Call) arg(name string, kind ArgKind) Arg {
	a, ok := c.args[name]
	if !ok || a.Kind != kind {
		panic(fmt.Sprintf("the call has no %s argument %q", kind, name))
	}
	return a
}

// Has reports whether the call has an argument of that name.
func (c *Call) Has(name string) bool { _, ok := c.args[name]; return ok }

// Tensor returns an input or an output.
func (c *Call) Tensor(name string) *tensor.Tensor { return c.tensors[c.arg(name, ArgTensor).Name] }

// Float returns a floating-point scalar.
func (c *Call) Float(name string) float64 { return c.arg(name, ArgFloat).Float }

// Int returns an integer scalar.
func (c *Call) Int(name string) int { return int(c.arg(name, ArgInt).Int) }

// Bool returns a flag.
func (c *Call) Bool(name string) bool { return c.arg(name, ArgBool).Bool }

// Text returns a string.
func (c *Call) Text(name string) string { return c.arg(name, ArgString).Text }

// AllReduce replaces values with their sum over the ranks, all of which must call it.
func (c *Call) AllReduce(values []float32) error { return c.group.allReduce(c.Rank, values) }

// Start implements [Kernel].
func (f Func) Start(_ context.Context, setup Setup) (Session, error) {
	if setup.Device == CUDA {
		return nil, errors.New("a Go function runs on the CPU only")
	}
	s := &funcSession{f: f, buffers: map[string][]byte{}, prepared: make([]map[string][]Arg, setup.Ranks)}
	for r := range s.prepared {
		s.prepared[r] = map[string][]Arg{}
	}
	return s, nil
}

type funcSession struct {
	f        Func
	prepared []map[string][]Arg // by rank

	mu      sync.Mutex
	buffers map[string][]byte
}

func (s *funcSession) Machine(context.Context) (Machine, error) { return Machine{Device: CPU}, nil }

func (s *funcSession) Alloc(name string, size int) ([]byte, error) {
	data := make([]byte, size)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.buffers[name] = data
	return data, nil
}

func (s *funcSession) Free(name string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.buffers, name)
	return nil
}

func (s *funcSession) Close() error { return nil }

func (s *funcSession) Do(ctx context.Context, steps [][]Step) ([]Reply, error) {
	replies, group := make([]Reply, len(steps)), newGoGroup(len(steps))
	var wg sync.WaitGroup
	for rank := range steps {
		wg.Go(func() {
			defer group.leave(rank)
			for i, step := range steps[rank] {
				if f := s.take(ctx, step, rank, group, &replies[rank]); f != nil {
					f.Step, replies[rank].Fault = i, f
					return
				}
			}
		})
	}
	wg.Wait()
	return replies, ctx.Err()
}

func (s *funcSession) take(ctx context.Context, step Step, rank int, group *goGroup, reply *Reply) *Fault {
	switch step.Op {
	case OpLoad, OpStage, OpFetch:
	case OpPrepare:
		s.prepared[rank][step.Name] = step.Args
	case OpRelease:
		delete(s.prepared[rank], step.Name)
	case OpCall, OpWarm:
		return s.call(ctx, step, rank, group)
	case OpTime:
		samples := make([]float64, step.Count)
		for i := range samples {
			s.copy(step.Copies, i)
			start := time.Now()
			if f := s.call(ctx, step, rank, group); f != nil {
				return f
			}
			samples[i] = float64(time.Since(start))
		}
		s.copy(step.Copies, step.Count)
		reply.Times = append(reply.Times, samples)
	default:
		return &Fault{Kind: FaultUnavailable, Blame: BlameInfrastructure, Message: fmt.Sprintf("a Go function cannot %s", step.Op)}
	}
	return nil
}

// copy makes the copies that come before a timed sample.
func (s *funcSession) copy(copies []Copy, before int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range copies {
		if c.Before == before {
			copy(s.buffers[c.To][c.ToOffset:], s.buffers[c.From][c.FromOffset:][:c.Size])
		}
	}
}

// adopt adds arguments to a call, with the attributes of objects and the arguments of prepare.
func (s *funcSession) adopt(c *Call, args []Arg) error {
	for _, a := range args {
		var err error
		switch c.args[a.Name] = a; a.Kind {
		case ArgTensor:
			s.mu.Lock()
			data := s.buffers[a.View.Buffer]
			s.mu.Unlock()
			c.tensors[a.Name], err = tensor.Over(data[a.View.Offset:], tensor.Layout{DType: a.View.DType, Shape: slices.Clone(a.View.Shape), Strides: slices.Clone(a.View.Strides)})
			if err == nil {
				c.tensors[a.Name].Data = data[a.View.Offset:][:c.tensors[a.Name].Bytes()]
			}
		case ArgObject:
			err = s.adopt(c, a.Fields)
		case ArgPrepared:
			err = s.adopt(c, s.prepared[c.Rank][a.Text])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// call runs the function once, and checks that its tensors still have their storage and layout.
func (s *funcSession) call(ctx context.Context, step Step, rank int, group *goGroup) *Fault {
	c := &Call{Rank: rank, Ranks: len(s.prepared), args: map[string]Arg{}, tensors: map[string]*tensor.Tensor{}, group: group}
	if err := s.adopt(c, step.Args); err != nil {
		return &Fault{Kind: FaultUnavailable, Blame: BlameInfrastructure, Message: err.Error()}
	}
	storage := map[string][]byte{}
	for name, t := range c.tensors {
		storage[name] = t.Data
	}
	done := make(chan error, 1)
	go func() {
		err := errors.New("the function ended its goroutine")
		defer func() {
			if p := recover(); p != nil {
				err = fmt.Errorf("panic: %v", p)
			}
			done <- err
		}()
		err = s.f(c)
	}()
	if step.Timeout > 0 {
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, step.Timeout)
		defer cancel()
	}
	select {
	case <-ctx.Done():
		return &Fault{Kind: FaultTimeout, Blame: BlameCandidate, Message: fmt.Sprintf("no answer in %v", step.Timeout), Fatal: true}
	case err := <-done:
		if errors.Is(err, errRankLeft) {
			return &Fault{Kind: FaultAborted, Blame: BlameCandidate, Message: err.Error()}
		} else if err != nil {
			return &Fault{Kind: FaultRaised, Blame: BlameCandidate, Message: err.Error()}
		}
	}
	for _, a := range step.Args {
		if t, was := c.tensors[a.Name], storage[a.Name]; a.Kind == ArgTensor && (len(t.Data) != len(was) || len(was) > 0 && &t.Data[0] != &was[0] ||
			t.DType != a.View.DType || !slices.Equal(t.Shape, a.View.Shape) || !slices.Equal(t.Strides, a.View.Strides)) {
			return &Fault{Kind: FaultRebound, Blame: BlameCandidate, Arg: a.Name}
		}
	}
	return nil
}

var errRankLeft = errors.New("left the group")

// A goGroup is the process group of one request's goroutines. When a rank leaves,
// the others fail instead of waiting for it.
type goGroup struct {
	mu      sync.Mutex
	changed sync.Cond
	parts   [][]float32
	joined  int
	round   int
	err     error
}

func newGoGroup(ranks int) *goGroup {
	g := &goGroup{parts: make([][]float32, ranks)}
	g.changed.L = &g.mu
	return g
}

func (g *goGroup) leave(rank int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.err == nil {
		g.err = fmt.Errorf("rank %d %w without joining the all-reduce", rank, errRankLeft)
	}
	g.changed.Broadcast()
}

func (g *goGroup) allReduce(rank int, values []float32) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.parts[rank] = values
	if g.joined++; g.joined < len(g.parts) || g.err != nil {
		for round := g.round; round == g.round; g.changed.Wait() {
			if g.err != nil {
				return g.err
			}
		}
		return nil
	}
	sum := g.parts[0]
	for _, part := range g.parts[1:] {
		if len(part) != len(sum) {
			return fmt.Errorf("the ranks reduce %d and %d values", len(sum), len(part))
		}
		for i, v := range part {
			sum[i] += v
		}
	}
	for _, part := range g.parts[1:] {
		copy(part, sum)
	}
	g.joined, g.round = 0, g.round+1
	g.changed.Broadcast()
	return nil
}
