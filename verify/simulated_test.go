package verify_test

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/cacheon-go/cacheon/verify"
)

// A simulatedGPU runs a Go function as if on a device: it sees only what was
// staged, and the judge only what was fetched. A graph repeats its call.
type simulatedGPU struct {
	f verify.Func
	// wake delays the answer about the machine.
	wake time.Duration
	// fault, if set, may refuse a step.
	fault func(rank int, step verify.Step) *verify.Fault
	// frozen makes a graph do nothing, as when its work went to another stream.
	frozen, noGraphs bool
}

func (g simulatedGPU) Start(ctx context.Context, setup verify.Setup) (verify.Session, error) {
	setup.Device = verify.CPU
	inner, err := g.f.Start(ctx, setup)
	return &simulatedSession{Session: inner, gpu: g, host: map[string][]byte{}, device: map[string][]byte{}, graphs: map[string][]verify.Arg{}}, err
}

type simulatedSession struct {
	verify.Session
	gpu    simulatedGPU
	graphs map[string][]verify.Arg

	mu           sync.Mutex
	host, device map[string][]byte
}

func (s *simulatedSession) Machine(context.Context) (verify.Machine, error) {
	time.Sleep(s.gpu.wake)
	return verify.Machine{Device: verify.CUDA, Architecture: "sm90", GPUs: 1, Graphs: !s.gpu.noGraphs}, nil
}

func (s *simulatedSession) Alloc(name string, size int) (data []byte, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.host[name] = make([]byte, size)
	s.device[name], err = s.Session.Alloc(name, size)
	return s.host[name], err
}

func (s *simulatedSession) move(to, from map[string][]byte, regions []verify.Region) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range regions {
		copy(to[r.Buffer][:r.Size], from[r.Buffer])
	}
}

// Do takes the ranks' steps in lockstep.
func (s *simulatedSession) Do(ctx context.Context, steps [][]verify.Step) ([]verify.Reply, error) {
	replies := make([]verify.Reply, len(steps))
	for i := range steps[0] {
		next := make([][]verify.Step, len(steps))
		for rank := range steps {
			step := steps[rank][i]
			if s.gpu.fault != nil {
				if f := s.gpu.fault(rank, step); f != nil {
					f.Step, replies[rank].Fault = i, f
					return replies, nil
				}
			}
			switch graph := fmt.Sprint(rank, step.Name); step.Op {
			case verify.OpStage:
				s.move(s.device, s.host, step.Regions)
			case verify.OpFetch:
				s.move(s.host, s.device, step.Regions)
			case verify.OpCapture:
				s.graphs[graph] = step.Args
			case verify.OpReplay:
				if !s.gpu.frozen {
					next[rank] = []verify.Step{{Op: verify.OpCall, Args: s.graphs[graph]}}
				}
			default:
				next[rank] = []verify.Step{step}
			}
		}
		done, err := s.Session.Do(ctx, next)
		if err != nil {
			return nil, err
		}
		failed := false
		for rank, reply := range done {
			replies[rank].Times = append(replies[rank].Times, reply.Times...)
			if reply.Fault != nil {
				reply.Fault.Step, replies[rank].Fault, failed = i, reply.Fault, true
			}
		}
		if failed {
			break
		}
	}
	return replies, nil
}
