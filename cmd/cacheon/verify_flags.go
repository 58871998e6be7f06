package main

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/python"
	"github.com/cacheon-go/cacheon/verify/runner"
	"github.com/spf13/cobra"
)

// verifyFlags are those of every command that runs a bundle.
type verifyFlags struct {
	cmd *cobra.Command

	device, dtype, model string
	seed                 int64
	worldSize, tpSize    int
	search               int
	timeout              time.Duration
	large, realWidths    bool

	python  python.FindOptions
	sandbox sandboxFlags
	cubins  []string
}

func (v *verifyFlags) register(cmd *cobra.Command) {
	v.cmd = cmd
	f := cmd.Flags()
	f.StringVar(&v.device, "device", "", "cpu or cuda (default: cuda if there is a GPU for each rank)")
	f.StringVar(&v.dtype, "dtype", "", "bfloat16 (the default), float16 or float32")
	f.Int64Var(&v.seed, "seed", 0, "seed of the shapes and inputs (default: a new one each run; 0 with --parity)")
	f.IntVar(&v.worldSize, "world-size", 0, "number of ranks (default: 2 for a collective, 1 for nodes)")
	f.IntVar(&v.tpSize, "tp-size", 0, "tensor-parallel size, for matching a variant's domain")
	f.StringVar(&v.model, "model", "", "for nodes, a model's folder or Hugging Face ID, an arena, dense or moe; for slots, a profile such as "+catalog.DefaultModel)
	f.BoolVar(&v.realWidths, "real-widths", false, "for nodes, keep the widths of a model that is shrunk")
	f.DurationVar(&v.timeout, "timeout", 0, "time limit of each call (default: 2m, or 10m with a model profile)")
	f.IntVar(&v.search, "search", 0, "draw `N` cases from each slot's contract after the probes (default: up to 64 small ones), or N further workloads for nodes")
	f.BoolVar(&v.large, "large", false, "on CUDA, also probe with more than 2^31 elements")
	f.StringVar(&v.python.Path, "python", "", "`path` of a Python with Torch (default: $CACHEON_PYTHON, the cache, then PATH)")
	f.BoolVar(&v.python.Install, "install-torch", false, "install Python, Torch and, for nodes, SGLang in the user's cache if none is found")
	v.sandbox.register(cmd)
	f.StringArrayVar(&v.cubins, "cubin", nil, "`EXPORT=FILE`: the CUBIN, PTX or .cu file of a launch plan's export (repeatable)")
	for name, values := range map[string][]string{"device": {"cpu", "cuda"}, "dtype": {"bfloat16", "float16", "float32"}} {
		_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp))
	}
}

// preferTriton asks for an interpreter with Triton, if there is one or one may be
// installed. Otherwise Torch alone still serves a bundle that can do without.
func (v *verifyFlags) preferTriton(ctx context.Context) {
	find := v.python
	find.Triton, find.Install = true, false
	_, err := python.Find(ctx, find)
	named := cmp.Or(find.Path, os.Getenv("CACHEON_PYTHON")) != ""
	v.python.Triton = err == nil || v.python.Install && !named && runtime.GOOS == "linux"
}

// open returns what the flags ask for. The caller closes the runner.
func (v *verifyFlags) open(a *app) (*runner.Runner, verify.Options, error) {
	opts := verify.Options{
		Device: verify.Device(strings.ToLower(v.device)), DType: catalog.DType(v.dtype), Seed: v.seed,
		WorldSize: v.worldSize, TPSize: v.tpSize, Model: v.model, RealWidths: v.realWidths, Timeout: v.timeout, Large: v.large, Search: v.search,
		Parity: a.parity, Strict: a.strict, Catalog: a.catalog, Arena: a.arena, Progress: a.progress,
	}
	if err := opts.Validate(); err != nil {
		return nil, opts, err
	}
	if v.cmd.Flags().Changed("world-size") && v.worldSize == 0 {
		return nil, opts, fmt.Errorf("--world-size must be at least 1")
	}
	if v.search < 0 {
		return nil, opts, fmt.Errorf("--search cannot be negative")
	} else if v.search == 0 && v.cmd.Flags().Changed("search") {
		opts.Search = -1
	}
	// A fixed seed would give a kernel the same shapes on every run.
	if !v.cmd.Flags().Changed("seed") && !a.parity {
		opts.Seed = 1 + rand.Int64N(1e9)
	}
	images, err := imageFiles(v.cubins)
	if err != nil {
		return nil, opts, err
	}
	return a.newRunner(v.python, v.sandbox, images), opts, nil
}

func (a *app) newRunner(find python.FindOptions, s sandboxFlags, images map[string]string) *runner.Runner {
	find.Progress, find.Output = a.announce, a.progress
	return runner.New(runner.Options{Python: find, Sandbox: s.policy, Launcher: s.launcher, ImageFiles: images, Catalog: a.catalog})
}
