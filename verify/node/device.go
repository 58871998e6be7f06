package node

import (
	"cmp"
	"context"
	"slices"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/forkserver"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/internal/remote"
	"github.com/cacheon-go/cacheon/verify/python"
)

// place chooses the trial's machine. Unless a device is named, one rank gets the GPU if there is one.
func (t *trial) place(ctx context.Context) (err error) {
	setup := verify.Setup{Device: t.opts.Device, Ranks: 1}
	if ranksOf(t.opts) > 1 {
		setup.Device = verify.CPU
	}
	if t.machine, err = remote.ChooseMachine(ctx, t.pool, setup); err != nil && ctx.Err() == nil {
		err = problem.List{problem.Errorf("environment_unavailable", "%v", err)}
	}
	t.interpret()
	return err
}

// interpret has the CPU stand in for the arena's GPU, if the bundle has Triton kernels.
func (t *trial) interpret() {
	if t.machine.Device == verify.CPU && python.UsesTriton(t.bundle) {
		t.machine.Interpreted = cmp.Or(t.arena.Architecture, catalog.DefaultArena().Architecture)
	}
}

// onDevice adds the trial's device to what a worker is forked with. The bundle is nil if it loads none.
func (t *trial) onDevice(b *manifest.Bundle, req *forkserver.Request, setup map[string]any) {
	if setup["interpret"] = t.machine.Interpreted; t.machine.Device != verify.CUDA {
		setup["device"], setup["cache"], req.Triton = verify.CPU, req.Cache, t.machine.Interpreted != ""
		return
	}
	// SGLang's Triton kernels take seconds to compile. No worker that loads a bundle can write this folder.
	req.GPUs, req.Triton, req.Shared = 1, true, t.pool.Cache("stock")
	if setup["stock_cache"] = req.Shared; b == nil {
		req.Cache = req.Shared
	} else {
		setup["cuda_sources"] = cudaSources(b, t.machine.Architecture)
	}
	setup["device"], setup["gpu"], setup["cache"] = verify.CUDA, t.machine.Architecture, req.Cache
}

// cudaSources returns the files that the validator would build into extensions for a GPU.
func cudaSources(b *manifest.Bundle, architecture string) (sources []string) {
	if !slices.ContainsFunc(b.RebuildSteps(), func(s manifest.RebuildStep) bool { return s.Feature == catalog.FeatureBuildCUDAExt }) {
		return nil
	}
	for _, row := range b.Rows() {
		if row.Domain.Set("architecture").Contains(architecture) {
			sources = append(sources, row.CUDASources...)
		}
	}
	slices.Sort(sources)
	return slices.Compact(sources)
}
