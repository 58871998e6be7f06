package remote

import (
	"context"
	"fmt"

	"github.com/cacheon-go/cacheon/internal/forkserver"
	"github.com/cacheon-go/cacheon/verify"
)

// ChooseMachine decides where the ranks that a pool forks for a session will run.
func ChooseMachine(ctx context.Context, pool *forkserver.Pool, setup verify.Setup) (verify.Machine, error) {
	s := &forkserver.Survey{}
	if setup.Device != verify.CPU {
		var err error
		if s, err = pool.Survey(ctx); err != nil {
			return verify.Machine{}, err
		}
	}
	return place(s, setup)
}

// place picks GPUs if they were asked for, or if no device was and each rank can have its own.
func place(s *forkserver.Survey, setup verify.Setup) (verify.Machine, error) {
	m := verify.Machine{Device: verify.CPU}
	enough := len(s.GPUs) >= setup.Ranks
	switch {
	case setup.Device == verify.CUDA && len(s.GPUs) == 0:
		return verify.Machine{}, fmt.Errorf("CUDA is not available: %w", s.WhyNone)
	case setup.Device == verify.CUDA, setup.Device == "" && enough:
		m.Name, m.Architecture, m.Memory = s.GPUs[0].Name, s.GPUs[0].Architecture, s.GPUs[0].Memory
		for _, gpu := range s.GPUs[:min(setup.Ranks, len(s.GPUs))] {
			if gpu.Architecture != m.Architecture {
				return verify.Machine{}, fmt.Errorf("the GPUs differ (%s and %s): choose like ones with CUDA_VISIBLE_DEVICES", m.Architecture, gpu.Architecture)
			}
		}
		m.Device, m.GPUs, m.Graphs = verify.CUDA, len(s.GPUs), enough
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
