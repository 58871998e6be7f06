package python

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cacheon-go/cacheon/internal/closure"
	"github.com/cacheon-go/cacheon/internal/forkserver"
	"github.com/cacheon-go/cacheon/internal/worker"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/compile"
	"github.com/cacheon-go/cacheon/verify/internal/remote"
)

const (
	maxRanks = 64
	// buildLimit is the validator's time for one CUDA source.
	buildLimit = 20 * time.Minute
)

// Kernel returns a row of a bundle as a kernel. Each of its sessions forks
// fresh workers. The caller resolves and scans the bundle first.
func (p *Pool) Kernel(b *manifest.Bundle, row manifest.Row) verify.Kernel {
	return &kernel{pool: p, bundle: b, row: row}
}

type kernel struct {
	pool   *Pool
	bundle *manifest.Bundle
	row    manifest.Row
	// offline, if set, is the architecture for which launches are compiled and not run.
	offline string
	// unbuilt puts stand-ins in place of the CUDA extensions.
	unbuilt bool
	// cache, if set, names a folder of the cache in place of the bundle's own.
	cache string
}

// A payload tells a worker what to load, and where to run it.
type payload struct {
	Machine     verify.Machine    `json:"machine"`
	Files       map[string][]byte `json:"files"`
	Source      string            `json:"source"`
	Entry       string            `json:"entry"`
	Prepare     string            `json:"prepare"`
	Override    bool              `json:"override"`
	CUDASources []string          `json:"cuda_sources"`
	Cache       string            `json:"cache"`
	Offline     string            `json:"offline"`
	Triton      bool              `json:"triton"`
	Unbuilt     bool              `json:"unbuilt"`
}

func (k *kernel) Start(ctx context.Context, setup verify.Setup) (verify.Session, error) {
	if k.bundle == nil || k.bundle.Tree == nil {
		return nil, errors.New("python: no bundle")
	}
	if setup.Ranks < 1 || setup.Ranks > maxRanks {
		return nil, fmt.Errorf("a session has 1 to %d ranks, not %d", maxRanks, setup.Ranks)
	}
	if setup.Device != "" && setup.Device != verify.CPU && setup.Device != verify.CUDA {
		return nil, fmt.Errorf("unknown device %q", setup.Device)
	}
	server, err := k.pool.forks.Server()
	if err != nil {
		return nil, err
	}
	machine := func(ctx context.Context) (verify.Machine, error) {
		m, err := remote.ChooseMachine(ctx, k.pool.forks, setup)
		if m.Device == verify.CPU && k.pool.triton && UsesTriton(k.bundle) {
			m.Interpreted = setup.Interpret
		}
		return m, err
	}
	spawn := func(ctx context.Context) ([]*worker.Child, any, error) {
		m, err := machine(ctx)
		if err != nil {
			return nil, nil, err
		}
		load := payload{
			Machine: m, Files: map[string][]byte{}, Source: k.row.Source, Entry: k.row.Entry, Prepare: k.row.Prepare,
			Override: k.row.OverridePoint != "", CUDASources: k.cudaSources(cmp.Or(k.offline, m.Architecture)), Cache: k.pool.forks.Cache(cmp.Or(k.cache, k.bundle.Hash())), Offline: k.offline, Unbuilt: k.unbuilt,
			Triton: UsesTriton(k.bundle),
		}
		for _, f := range k.bundle.Files() {
			load.Files[f.Path] = []byte(f.Data)
		}
		ranks, err := server.Fork(ctx, forkserver.Request{
			Ranks:  setup.Ranks,
			Triton: (m.Device == verify.CUDA || k.offline != "" || m.Interpreted != "") && load.Triton,
			Cache:  load.Cache, Group: setup.Group, GPUs: min(m.GPUs, setup.Ranks),
		})
		return ranks, load, err
	}
	ranks := remote.NewSession(ctx, remote.Config{Setup: setup, Source: k.bundle.Tree, Spawn: spawn, Machine: machine})
	return &session{Session: ranks, kernel: k, server: server, setup: setup, tried: map[string]string{}}, nil
}

// Bundle lets the judge compare the code that ran with the bundle's source.
func (k *kernel) Bundle() *manifest.Bundle { return k.bundle }

// cudaSources returns what the validator builds for an architecture, or for any if it is empty.
func (k *kernel) cudaSources(architecture string) []string {
	if !compile.BuildsExtensions(k.bundle) {
		return nil
	}
	var sources []string
	for _, row := range k.bundle.Rows() {
		if architecture == "" || row.Domain.Set("architecture").Contains(architecture) {
			sources = append(sources, row.CUDASources...)
		}
	}
	slices.Sort(sources)
	return slices.Compact(sources)
}

// unexercised names the parts of the bundle that only the validator's engine runs.
func (k *kernel) unexercised() problem.List {
	const code = "not_exercised"
	var list problem.List
	for _, patch := range k.bundle.Patches() {
		list = append(list, problem.Warnf(code, "the patch to %s was not applied: only the validator's engine builds and runs it", patch.Target).At(patch.Path, 0))
	}
	if k.row.OverridePoint != "" && k.binds(k.row.Entry) {
		list = append(list, problem.Warnf(code, "only %s_ref was run: like the validator, verify never calls an override's %[1]s", k.row.Entry).At(k.row.Source, 0))
	}
	if k.row.Setup != "" {
		list = append(list, problem.Warnf(code, "the setup function %s was not called: only the validator's engine calls it", k.row.Setup).At(k.row.Source, 0))
	}
	return list
}

// binds reports whether the row's source may give a name a value.
func (k *kernel) binds(name string) bool {
	f, err := closure.Parse(k.bundle.Tree, k.row.Source)
	return err != nil || len(f.Names().Stars) > 0 || f.Names().Module.Lookup(name) != nil
}
