package bench_test

import (
	"context"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/reference"
	"gonum.org/v1/gonum/floats"
)

var silu, _ = catalog.Default().Slot("activation.silu_and_mul")

func shape(tokens, d int) reference.Shape {
	return reference.Shape{{Key: "num_tokens", Value: tokens}, {Key: "d", Value: d}}
}

func count(b bool) int {
	if b {
		return 1
	}
	return 0
}

func siluAndMul(c *verify.Call) error {
	x, out := c.Tensor("x"), c.Tensor("out")
	d := out.Width()
	row := make([]float32, 2*d)
	for r := range out.Rows() {
		x.Read(row, 2*d*r)
		for i, gate := range row[:d] {
			row[i] = gate / (1 + float32(math.Exp(float64(-gate)))) * row[d+i]
		}
		out.Write(row[:d], d*r)
	}
	return nil
}

// A device runs Go kernels for their results, and makes up their times: it
// slows steadily, and each sample and each session is a little off.
type device struct {
	t            *testing.T
	processNoise float64

	mu    sync.Mutex
	rng   *rand.Rand
	drift float64

	open, started atomic.Int32
}

func newDevice(t *testing.T) *device {
	d := &device{t: t, rng: rand.New(rand.NewPCG(1, 1))}
	t.Cleanup(func() {
		if n := d.open.Load(); n != 0 {
			t.Errorf("%d sessions were left open", n)
		}
	})
	return d
}

func (d *device) noise(sd float64) float64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.drift += 1e-5
	return math.Exp(sd*d.rng.NormFloat64() + d.drift)
}

// A simulated kernel takes cost(rows) nanoseconds, or half that with a warm cache.
type simulated struct {
	*device
	cost func(rows int) float64
	// f is siluAndMul if nil.
	f verify.Func
	// tamper may change the reply to a session's nth OpTime, and says whether the kernel runs in it.
	tamper func(n int, reply *verify.Reply) (runs bool)
}

func (d *device) kernel(factor float64) simulated {
	return simulated{device: d, cost: func(rows int) float64 { return factor * 10_000 * float64(rows) }}
}

func (k simulated) Start(ctx context.Context, setup verify.Setup) (verify.Session, error) {
	if setup.Device = verify.CPU; k.f == nil {
		k.f = siluAndMul
	}
	inner, err := k.f.Start(ctx, setup)
	k.open.Add(1)
	k.started.Add(1)
	return &session{Session: inner, simulated: k, offset: k.noise(k.processNoise) / k.noise(0), graphs: map[string][]verify.Arg{}}, err
}

// overhead is what a worker spends on a sample besides the kernel. Tests that
// sleep for it run in a bubble of package synctest, where that takes no time.
const overhead = 250 * time.Microsecond

type session struct {
	verify.Session
	simulated
	offset float64
	graphs map[string][]verify.Arg
	reads  int
}

func (s *session) Machine(context.Context) (verify.Machine, error) {
	return verify.Machine{Device: verify.CUDA, Architecture: "sm90", Name: "<simulated>", GPUs: 1, Graphs: true}, nil
}

func (s *session) Close() error {
	s.open.Add(-1)
	return s.Session.Close()
}

func (s *session) Do(ctx context.Context, steps [][]verify.Step) ([]verify.Reply, error) {
	var reply verify.Reply
	for _, step := range steps[0] {
		if step.Name != "" && (step.Op == verify.OpReplay || step.Op == verify.OpTime) {
			step.Args = s.graphs[step.Name]
		}
		switch step.Op {
		case verify.OpCapture:
			s.graphs[step.Name] = step.Args
			continue
		case verify.OpReplay:
			step.Op = verify.OpCall
		case verify.OpTime:
			samples := s.sample(step)
			time.Sleep(overhead*time.Duration(step.Count) + time.Duration(floats.Sum(samples)))
			reply.Times = append(reply.Times, samples)
			if s.reads++; s.tamper != nil && !s.tamper(s.reads, &reply) {
				continue
			}
		}
		replies, err := s.Session.Do(ctx, [][]verify.Step{{step}})
		if err != nil || replies[0].Fault != nil {
			return replies, err
		}
	}
	return []verify.Reply{reply}, nil
}

func (s *session) sample(step verify.Step) []float64 {
	samples := make([]float64, step.Count)
	for i := range samples {
		samples[i] = s.cost(step.Args[0].View.Shape[0]) * s.offset * s.noise(0.004) / float64(2-count(step.FlushL2))
	}
	samples[0] *= 3 // the switch from another process
	return samples
}
