package python_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/internal/testing/casefile"
	"github.com/cacheon-go/cacheon/internal/testing/gputest"
	"github.com/cacheon-go/cacheon/internal/testing/sweep"
	"github.com/cacheon-go/cacheon/internal/testing/torchtest"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/compile"
	"github.com/cacheon-go/cacheon/verify/python"
)

// need skips a test unless the interpreter can make the check that has the word in its name.
func need(t *testing.T, word string) {
	t.Helper()
	abilities := torchtest.Interpreter(t).Abilities(t.Context())
	if a := abilities[slices.IndexFunc(abilities, func(a python.Ability) bool { return strings.Contains(a.Check, word) })]; a.Can {
		return
	} else if os.Getenv("CACHEON_REQUIRE_NVCC") == "1" {
		t.Fatal(a.Note)
	} else {
		t.Skip(a.Note)
	}
}

func status(r *compile.Report) string {
	switch {
	case r.Problems.Err() != nil:
		return "2"
	case r.OK:
		return "0"
	}
	return "1"
}

func TestCompileOnALaptop(t *testing.T) {
	for _, c := range casefile.Glob(t, "testdata/laptop/*.txtar") {
		t.Run(c.Name, func(t *testing.T) {
			if strings.HasPrefix(c.Name, "extension") {
				if need(t, "extensions"); !sweep.Long() {
					t.Skip("Torch's headers take minutes; set CACHEON_LONG=1")
				}
			}
			t.Parallel()
			opts := python.CompileOptions{Strict: strings.HasSuffix(c.Header["command"], "--strict")}
			// The validator's shapes alone show the spills, in far less time.
			opts.Parity = c.Name == "register-spills" && !sweep.Long()
			r, err := torchtest.TritonPool(t).Compile(t.Context(), c.Bundle(t), opts)
			if err != nil || status(r) != c.Header["exit"] {
				t.Errorf("want status %s, got %+v, %v", c.Header["exit"], r, err)
			}
		})
	}
}

func TestCompileMeetsASingleRowAtEverySeed(t *testing.T) {
	t.Parallel()
	b, seeds := casefile.Read(t, "../runner/testdata/kernels/cuda-silu-cast-of-single-row.txtar").Bundle(t), int64(2)
	if sweep.Long() {
		seeds = 20
	}
	for seed := range seeds {
		r, err := torchtest.TritonPool(t).Compile(t.Context(), b, python.CompileOptions{Seed: seed})
		wantReport(t, r, err, "error candidate_kernel_does_not_compile kernels/kernel.py:9", "")
	}
}

// launcher is a bundle whose entry ends, on line 10, with a line of the test's.
const launcher = `import torch
import triton
import triton.language as tl
@triton.jit
def mark(p):
    tl.store(p, 1)
def run(x, out):
    n = torch.zeros(1, dtype=torch.int32, device=x.device)
    mark[(1,)](n)
    %s
`

func TestCompileBlamesOnlyWhatAGPUWouldMeet(t *testing.T) {
	const fails, unsure = "error kernel_raised kernels/k.py:10", "warning compile_incomplete kernels/k.py:10"
	for line, want := range map[string]string{
		"mark[(1,)](n, 2)":                              fails,
		"mark[(x.shape[0] / 2,)](n)":                    fails,
		"mark[(1, x.shape[0])](n)":                      fails,
		"mark[(1,)](n.cpu())":                           fails,
		"x * torch.ones(x.shape[-1])":                   fails,
		"x.reshape(7, -1)":                              fails,
		"mark[(1,)](n, num_warps=3)":                    fails,
		"x.shap":                                        fails,
		"[][n.item() - 1]":                              unsure,
		"assert 'B300' in torch.cuda.get_device_name()": unsure,
		"torch.cuda.cudart().absent":                    unsure,
		"mark[(1,)](torch.zeros(1, dtype=n.dtype).pin_memory()); mark[(1,)](torch.tensor([1]).to(n)); mark[(1,)](n.cpu().cuda() * torch.tensor(2))": "",
	} {
		t.Run(line[:min(len(line), 30)], func(t *testing.T) {
			t.Parallel()
			r, err := torchtest.TritonPool(t).Compile(t.Context(), bundleOf(t, files{"kernels/k.py": fmt.Sprintf(launcher, line)}), python.CompileOptions{})
			wantReport(t, r, err, want, map[bool]string{true: "mark"}[want != fails])
		})
	}
}

func TestCompileTracesWhatIsKeptForGraphs(t *testing.T) {
	t.Parallel()
	b := bundleOf(t, files{"kernels/k.py": fmt.Sprintf(launcher, "if torch.cuda.is_current_stream_capturing(): mark[(1,)](7)")})
	r, err := torchtest.TritonPool(t).Compile(t.Context(), b, python.CompileOptions{})
	wantReport(t, r, err, "error candidate_kernel_does_not_compile kernels/k.py:6", "")
}

func TestCompileNamesAKernelForAnotherDType(t *testing.T) {
	t.Parallel()
	const other = "if x.dtype == torch.float16: half[(1,)](n)\n@triton.jit\ndef half(p): pass"
	r, err := torchtest.TritonPool(t).Compile(t.Context(), bundleOf(t, files{"kernels/k.py": fmt.Sprintf(launcher, other)}), python.CompileOptions{})
	if wantReport(t, r, err, "", "mark"); !slices.Equal(r.Unused, []string{"half"}) {
		t.Errorf("unused: %q", r.Unused)
	}
}

func TestCompileWantsAnAllocatorForDescriptors(t *testing.T) {
	t.Parallel()
	const call = "tile[(1,)](x.new_zeros(32, 32))\n@triton.jit\ndef tile(p):\n" +
		"    d = tl.make_tensor_descriptor(p, [32, 32], [32, 1], [32, 32])\n    d.store([0, 0], d.load([0, 0]))"
	r, err := torchtest.TritonPool(t).Compile(t.Context(), bundleOf(t, files{"kernels/k.py": fmt.Sprintf(launcher, call)}), python.CompileOptions{})
	wantReport(t, r, err, "error kernel_raised kernels/k.py:10", "")
}

// tiled has one configuration that fits any GPU, and one that fits none.
const tiled = `import triton
import triton.language as tl
@triton.autotune([triton.Config({}, num_stages=n, num_warps=4) for n in (2, 20)], key=[])
@triton.jit(do_not_specialize=["n"])
def product(a, n):
    tile = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    total = tl.zeros((64, 64), tl.float32)
    for k in range(n):
        total += tl.dot(tl.load(a + tile + k * 4096), tl.load(a + tile + k * 8192))
    tl.store(a + tile, total)
def run(x, out):
    product[(1,)](x.new_zeros(4096).bfloat16(), 0)
`

func TestCompileGivesEachConfiguration(t *testing.T) {
	t.Parallel()
	r, err := torchtest.TritonPool(t).Compile(t.Context(), bundleOf(t, files{"kernels/k.py": tiled}), python.CompileOptions{Architecture: "sm90", SASS: true})
	if wantReport(t, r, err, "", "product"); len(r.Kernels) != 2 {
		t.Fatalf("%+v", r.Kernels)
	}
	fits, large := r.Kernels[0], r.Kernels[1]
	if fits.Config != "num_warps=4 num_stages=2" || fits.Line != 3 || fits.Threads != 128 || fits.Shared != 32<<10 || fits.Occupancy == 0 || fits.Registers < 32 {
		t.Errorf("%+v", fits)
	}
	if large.Shared <= large.SharedLimit || large.SharedLimit != 227<<10 || large.Occupancy != 0 {
		t.Errorf("%+v", large)
	}
	if !strings.Contains(fits.Code.PTX, "wgmma") || !strings.Contains(fits.Code.SASS, "HGMMA") {
		t.Errorf("the code holds no matrix instruction")
	}
}

// cuteKernel takes what its kernel stores.
const cuteKernel = `import cutlass.cute as cute
from cutlass.cute.runtime import from_dlpack
import cutlass, torch
@cute.kernel
def double(x: cute.Tensor):
    i, _, _ = cute.arch.thread_idx()
    x[i] = %s
@cute.jit
def launch(x: cute.Tensor):
    double(x).launch(grid=(1, 1, 1), block=(128, 1, 1))
ready = {}
def run(x, out):
    t = from_dlpack(torch.ones(128, device=x.device))
    if not ready:
        ready[0] = cute.compile(launch, t)
    ready[0](t)
`

func TestCompileCuTe(t *testing.T) {
	need(t, "CuTe")
	t.Parallel()
	compiled := func(value string) (*compile.Report, error) {
		return torchtest.Pool(t).Compile(t.Context(), bundleOf(t, files{"kernels/k.py": fmt.Sprintf(cuteKernel, value)}), python.CompileOptions{})
	}
	r, err := compiled("x[i] * 2")
	if wantReport(t, r, err, "", "double"); len(r.Kernels) != 1 || r.Kernels[0].Line != 4 || r.Kernels[0].Registers == 0 || r.Kernels[0].Threads != 128 {
		t.Errorf("%+v", r.Kernels)
	}
	r, err = compiled("cutlass.utils.SmemAllocator().allocate_tensor(cutlass.Float32, cute.make_layout(70000))[i]")
	if wantReport(t, r, err, "error candidate_kernel_does_not_compile kernels/k.py:4", ""); len(r.Kernels) != 1 || r.Kernels[0].Shared != 280000 {
		t.Errorf("%+v", r.Kernels)
	}
	r, err = compiled("cute.absent(x)")
	wantReport(t, r, err, "error candidate_kernel_does_not_compile kernels/k.py:7", "")
}

// plainExtension builds in seconds, as it includes neither Torch nor pybind11.
const plainExtension = `#include <Python.h>
__global__ void idle(int* p) { if (p) *p = %s; }
static PyObject* go(PyObject*, PyObject*) { idle<<<1, 1>>>(nullptr); return PyLong_FromLong(cudaDeviceSynchronize()); }
static PyMethodDef methods[] = {{"go", go, METH_VARARGS, "go(arg0: int) -> None"}, {}};
static PyModuleDef def = {PyModuleDef_HEAD_INIT, "fast", nullptr, 0, methods};
#define INIT_(name) PyInit_##name
#define INIT(name) INIT_(name)
PyMODINIT_FUNC INIT(TORCH_EXTENSION_NAME)() { return PyModule_Create(&def); }
`

func extensionBundle(t *testing.T, value, call string) *manifest.Bundle {
	return bundleOf(t, files{
		"manifest.toml": manifestText + "\ncuda_sources = [\"kernels/fast.cu\"]\n",
		"rebuild.json":  `{"steps": [{"type": "repo_python", "path": "build_cuda_ext.py"}]}`,
		"kernels/k.py":  "import fast\ndef run(x, out):\n    " + call + "\n", "kernels/fast.cu": fmt.Sprintf(plainExtension, value),
	})
}

func TestCompileExtension(t *testing.T) {
	need(t, "extensions")
	t.Parallel()
	cache := t.TempDir()
	pool := ownPool(t, python.Options{CacheDir: cache})
	for _, tt := range []struct{ value, call, problems, compiled string }{
		{"1", "fast.go(1)", "", "kernels/fast.cu"},
		{"1", "fast.go(1, 2)", "error kernel_raised kernels/k.py:3", "kernels/fast.cu"},
		{"absent", "fast.go(1)", "error candidate_kernel_does_not_compile kernels/fast.cu:2", ""},
		{"absent", "fast.go(2)", "error candidate_kernel_does_not_compile kernels/fast.cu:2", ""},
	} {
		r, err := pool.Compile(t.Context(), extensionBundle(t, tt.value, tt.call), python.CompileOptions{Architecture: "sm89"})
		if wantReport(t, r, err, tt.problems, tt.compiled); r.OK && (len(r.Kernels) != 1 || r.Kernels[0].Name != "idle" || r.Kernels[0].Line != 2) {
			t.Errorf("%+v", r.Kernels)
		}
	}
	// Bundles that differ only in their Python share a build, and a refusal.
	for _, kind := range []string{"so", "refused"} {
		if kept, _ := filepath.Glob(filepath.Join(cache, "bundles", "nvcc-*", "extensions", "*."+kind)); len(kept) != 1 {
			t.Errorf("want one .%s, got %q", kind, kept)
		}
	}
}

func TestGPUExtensionIsBuiltOnce(t *testing.T) {
	gputest.Require(t)
	t.Parallel()
	cache, b := t.TempDir(), extensionBundle(t, "1", "out.fill_(7 + fast.go(1))")
	var built []os.FileInfo
	for range 2 {
		s, err := ownPool(t, python.Options{CacheDir: cache}).Kernel(b, b.Rows()[0]).Start(t.Context(), verify.Setup{Device: verify.CUDA, Ranks: 1})
		if err != nil {
			t.Fatal(err)
		}
		defer s.Close()
		if replies, err := s.Do(t.Context(), [][]verify.Step{{load}}); err != nil || replies[0].Fault != nil {
			t.Fatal(replies, err)
		}
		libraries, _ := filepath.Glob(filepath.Join(cache, "bundles", "*", "extensions", "*.so"))
		for _, library := range libraries {
			info, _ := os.Stat(library)
			built = append(built, info)
		}
	}
	if len(built) != 2 || !built[0].ModTime().Equal(built[1].ModTime()) {
		t.Errorf("after each of two runs the cache held %v", built)
	}
}

// Triton fills in its own figures from the driver when it loads a kernel.
func TestGPUTritonFiguresAreTheDrivers(t *testing.T) {
	gputest.Require(t)
	t.Parallel()
	const report = "    k = product[(1,)](x.new_zeros(4096).bfloat16(), 0)\n    raise ValueError(k.n_regs, k.n_spills * 4, k.metadata.shared)\n"
	rig := start(t, torchtest.TritonPool(t), verify.Setup{Device: verify.CUDA, Ranks: 1}, files{"kernels/k.py": tiled + report})
	f := rig.do(load, verify.Step{Op: verify.OpStage}, call)[0].Fault
	machine, _ := rig.Machine(t.Context())
	r, err := torchtest.TritonPool(t).Compile(t.Context(), bundleOf(t, files{"kernels/k.py": tiled}), python.CompileOptions{Architecture: machine.Architecture})
	wantReport(t, r, err, "", "product")
	if k := r.Kernels[0]; f == nil || f.Message != fmt.Sprintf("ValueError: (%d, %d, %d)", k.Registers, k.Local, k.Shared) {
		t.Errorf("the driver: %v\nours: %+v", f, k)
	}
}
