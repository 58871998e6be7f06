package forkserver

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/cacheon-go/cacheon/problem"
)

// A GPU is a device that the workers can use.
type GPU struct {
	Name, Architecture string
	// Memory is the free bytes of the first GPU, and 0 for the others.
	Memory int64
}

// A Survey lists the GPUs that Torch will see inside the sandbox and the launcher.
type Survey struct {
	GPUs []GPU
	// WhyNone is the reason if there is no GPU.
	WhyNone error

	ended chan struct{}
}

// Survey asks the driver once for the pool. That takes far less time than importing Torch.
func (p *Pool) Survey(ctx context.Context) (*Survey, error) {
	if !slices.ContainsFunc([]string{"/dev/nvidiactl", "/dev/dxg"}, func(node string) bool {
		_, err := os.Stat(node)
		return err == nil
	}) {
		return &Survey{WhyNone: errors.New("this machine has no NVIDIA driver")}, nil
	}
	p.mu.Lock()
	if p.survey == nil && p.ctx.Err() == nil {
		p.survey = &Survey{ended: make(chan struct{})}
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

func (s *Survey) run(p *Pool) {
	defer close(s.ended)
	process, err := p.start("gpus")
	if err != nil {
		s.WhyNone = err
		return
	}
	defer process.Close()
	ctx, cancel := context.WithTimeout(p.ctx, 2*time.Minute)
	defer cancel()
	defer context.AfterFunc(ctx, process.Close)()
	var answer struct {
		GPUs    []GPU
		WhyNone string `json:"why_none"`
	}
	if err := process.Conn.Receive(&answer); err != nil {
		s.WhyNone = fmt.Errorf("the driver did not answer%s", process.Output.Quote())
		return
	}
	s.GPUs, s.WhyNone = answer.GPUs, errors.New(problem.Escape(answer.WhyNone))
}
