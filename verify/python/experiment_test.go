//go:build unix

package python_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/internal/testing/gputest"
	"github.com/cacheon-go/cacheon/internal/testing/torchtest"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/python"
)

func ownPool(t *testing.T, opts python.Options) *python.Pool {
	pool := python.NewPool(torchtest.Interpreter(t), opts)
	t.Cleanup(func() { pool.Close() })
	return pool
}

func wantUnavailable(t *testing.T, f *verify.Fault, text string) {
	t.Helper()
	if f == nil || f.Blame != verify.BlameInfrastructure || !strings.Contains(f.Message, text) {
		t.Errorf("want the machine blamed for %q, got %#v", text, f)
	}
}

func TestFullDiskIsNotTheBundlesFault(t *testing.T) {
	t.Parallel()
	pool := ownPool(t, python.Options{Launcher: []string{"sh", "-c", `ulimit -f 2048; exec "$@"`, "sh"}})
	r := start(t, pool, onCPU, files{"kernels/k.py": "import torch\ntorch.save(torch.ones(1 << 20), 'table')\n" + addSeven})
	wantUnavailable(t, r.do(load)[0].Fault, "temporary folder")

	// A group is tried before the bundle loads, so this one's exit never happens.
	r = start(t, pool, verify.Setup{Device: verify.CPU, Ranks: 2, Group: true}, files{"kernels/k.py": "import os\nos._exit(3)"})
	wantUnavailable(t, r.do(load)[0].Fault, "before the bundle was loaded")
}

func TestDamagedOrFullTritonCache(t *testing.T) {
	torchtest.TritonPool(t)
	t.Parallel()
	cache := t.TempDir()
	pool, kernel := ownPool(t, python.Options{CacheDir: cache}), fmt.Sprintf(tritonKernel, "N", "0")
	compiles := func(source string) {
		t.Helper()
		r, err := pool.Compile(t.Context(), bundleOf(t, files{"kernels/k.py": source}), python.CompileOptions{Architecture: "sm90"})
		wantReport(t, r, err, "", "add")
	}
	compiles(kernel)
	for _, suffix := range []string{".cubin", "add.json"} {
		cut := 0
		filepath.WalkDir(cache, func(path string, _ fs.DirEntry, _ error) error {
			if strings.HasSuffix(path, suffix) && os.Truncate(path, 20) == nil {
				cut++
			}
			return nil
		})
		if compiles(kernel); cut == 0 {
			t.Errorf("the cache holds no %s", suffix)
		}
	}
	compiles(`import os
def full(source, target, replace=os.replace):
    if target.startswith(os.environ["TRITON_CACHE_DIR"]):
        raise OSError(28, "No space left on device")
    replace(source, target)
os.replace = full
` + strings.Replace(kernel, "+ 7", "+ 8", 1))
}

func TestAssemblerThatLacksTheArchitecture(t *testing.T) {
	torchtest.TritonPool(t)
	ptxas := filepath.Join(t.TempDir(), "ptxas")
	const script = "#!/bin/sh\ncase $1 in --help|--version) echo 'release 12.9, sm_103'; exit;; esac\necho \"Value 'sm_103a' is not defined\" >&2\nexit 255\n"
	if err := os.WriteFile(ptxas, []byte(script), 0o755); err != nil {
		t.Fatal(err)
	}
	t.Setenv("TRITON_PTXAS_BLACKWELL_PATH", ptxas)
	b := bundleOf(t, files{"kernels/k.py": fmt.Sprintf(tritonKernel, "N", "0")})
	r, err := ownPool(t, python.Options{CacheDir: t.TempDir()}).Compile(t.Context(), b, python.CompileOptions{Architecture: "sm103"})
	wantReport(t, r, err, "warning compile_incomplete kernels/k.py:3, warning compile_incomplete kernels/k.py:7", "")
}

// With its machine code ignored and its PTX not compiled, Torch has no kernel image for the GPU.
func TestGPUWithNoKernelImage(t *testing.T) {
	gputest.Require(t)
	t.Parallel()
	pool := ownPool(t, python.Options{Launcher: []string{"env", "CUDA_FORCE_PTX_JIT=1", "CUDA_DISABLE_PTX_JIT=1"}})
	b := bundleOf(t, files{"kernels/k.py": addSeven})
	slot, _ := b.Rules().Slot(b.Rows()[0].Slot)
	r, err := verify.Run(t.Context(), slot, pool.Kernel(b, b.Rows()[0]), verify.Options{Device: verify.CUDA, Case: "shape-0"})
	if err != nil {
		t.Fatal(err)
	}
	if t.Log(r.Problems); r.Outcome != verify.NoDecision {
		t.Errorf("outcome = %s", r.Outcome)
	}
}
