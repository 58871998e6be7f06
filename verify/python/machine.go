package python

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/cacheon-go/cacheon/internal/worker"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify"
)

// A survey asks the driver, from inside the launcher, which GPUs Torch will see.
// It takes a fraction of the time that importing Torch does.
type survey struct {
	ended   chan struct{}
	gpus    []verify.Machine
	whyNone error
}

func (p *Pool) gpus(ctx context.Context) (*survey, error) {
	if !slices.ContainsFunc([]string{"/dev/nvidiactl", "/dev/dxg"}, func(node string) bool {
		_, err := os.Stat(node)
		return err == nil
	}) {
		return &survey{whyNone: errors.New("this machine has no NVIDIA driver")}, nil
	}
	p.mu.Lock()
	if p.survey == nil && p.ctx.Err() == nil {
		p.survey = &survey{ended: make(chan struct{})}
		go p.survey.run(p)
	}
	s := p.survey
	p.mu.Unlock()
	if s == nil {
		return nil, context.Cause(p.ctx)
	}
	select {
	case <-s.ended:
		return s, context.Cause(p.ctx)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (s *survey) run(p *Pool) {
	defer close(s.ended)
	process, err := p.start("gpus")
	if err != nil {
		s.whyNone = err
		return
	}
	defer process.Close()
	ctx, cancel := context.WithTimeout(p.ctx, 2*time.Minute)
	defer cancel()
	defer context.AfterFunc(ctx, process.Close)()
	var answer struct {
		GPUs    []verify.Machine
		WhyNone string `json:"why_none"`
	}
	if err := process.Conn.Receive(&answer); err != nil {
		s.whyNone = fmt.Errorf("the driver did not answer%s", worker.Printed(process.Output))
		return
	}
	s.gpus, s.whyNone = answer.GPUs, errors.New(problem.Escape(answer.WhyNone))
}

// machine decides where a session's ranks run.
func (p *Pool) machine(ctx context.Context, setup verify.Setup) (verify.Machine, error) {
	s := &survey{}
	if setup.Device != verify.CPU {
		var err error
		if s, err = p.gpus(ctx); err != nil {
			return verify.Machine{}, err
		}
	}
	return s.place(setup)
}

func (s *survey) place(setup verify.Setup) (verify.Machine, error) {
	m := verify.Machine{Device: verify.CPU}
	enough := len(s.gpus) >= setup.Ranks
	switch {
	case setup.Device == verify.CUDA && len(s.gpus) == 0:
		return verify.Machine{}, fmt.Errorf("CUDA is not available: %w", s.whyNone)
	case setup.Device == verify.CUDA, setup.Device == "" && enough:
		m = s.gpus[0]
		for _, gpu := range s.gpus[:min(setup.Ranks, len(s.gpus))] {
			if gpu.Architecture != m.Architecture {
				return verify.Machine{}, fmt.Errorf("the GPUs differ (%s and %s): choose like ones with CUDA_VISIBLE_DEVICES", m.Architecture, gpu.Architecture)
			}
		}
		m.Device, m.GPUs, m.Graphs = verify.CUDA, len(s.gpus), enough
		m.Memory /= int64((setup.Ranks + m.GPUs - 1) / m.GPUs)
	}
	if setup.Group {
		m.Backend = "gloo"
		if m.Graphs { // NCCL refuses two ranks on one GPU
			m.Backend = "nccl"
		}
	}
	return m, nil
}
