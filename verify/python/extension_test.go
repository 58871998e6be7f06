//go:build linux

package python_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/internal/testing/torchtest"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/python"
	"github.com/cacheon-go/cacheon/verify/sandbox"
)

// standInNVCC logs its arguments, and builds the source as plain C.
const standInNVCC = `#!/bin/sh
case $1 in --version|--list-gpu-code) echo sm_90; exit; esac
echo "$@" >> "$0.log"
for arg; do
	shift
	case $arg in "$TMPDIR") touch "$arg/k.cubin" "$arg/k.ptx" ;; --*|-Xptxas*|-arch*|-Xcompiler*|-l*) ;; *) set -- "$@" "$arg" ;; esac
done
exec cc -fPIC -x c "$@"
`

const plainModule = `#include <Python.h>
#include %q
#define INIT_(name) PyInit_##name
#define INIT(name) INIT_(name)
static PyModuleDef def = {PyModuleDef_HEAD_INIT, "fast"};
PyObject* INIT(TORCH_EXTENSION_NAME)(void) {
  PyObject* m = PyModule_Create(&def);
  PyModule_AddIntConstant(m, "gain", GAIN);
  return m;
}
`

// TestExtensionBuild drives the worker's builder from a bundle, since a session builds only on a GPU.
func TestExtensionBuild(t *testing.T) {
	bin, cache := t.TempDir(), t.TempDir()
	pool := python.NewPool(torchtest.Interpreter(t), python.Options{Sandbox: sandbox.Policy{Write: []string{bin, cache}}})
	defer pool.Close()
	if _, err := exec.LookPath("cc"); err != nil {
		t.Skip(err)
	}
	nvcc := filepath.Join(bin, "nvcc")
	if err := os.WriteFile(nvcc, []byte(standInNVCC), 0o755); err != nil {
		t.Fatal(err)
	}
	build := func(path, include, header string) (*rig, *verify.Fault) {
		r := start(t, pool, onCPU, files{
			"kernels/fast.cu": fmt.Sprintf(plainModule, include), "kernels/gain.cuh": header, "kernels/undeclared.cuh": header,
			"kernels/k.py": fmt.Sprintf(`import os, pathlib
from cacheon_worker import extension
os.environ.update(PATH=%q, CACHEON_NVCC=%q)
extension.load_all(extension.build_all(pathlib.Path(__file__).parents[1], ["kernels/fast.cu", "kernels/gain.cuh"], "sm90", %q))
import fast
def run(x, out):
    out.fill_(fast.gain)
`, path, nvcc, cache)})
		return r, r.do(load, call)[0].Fault
	}
	path := bin + ":" + os.Getenv("PATH")
	for _, gain := range []float32{7, 7, 8} {
		r, f := build(path, "gain.cuh", fmt.Sprint("#define GAIN ", gain))
		if f != nil && strings.Contains(f.Message, "Python.h is not") {
			t.Skip(f)
		} else if f != nil {
			t.Fatalf("%#v", f)
		}
		r.want(gain)
	}
	if log, _ := os.ReadFile(filepath.Join(bin, "nvcc.log")); strings.Count(string(log), "-O3 --use_fast_math --std=c++17 -Xcompiler=-fPIC -arch=sm_90a ") != 2 {
		t.Errorf("want a build for each of two contents, got:\n%s", log)
	}
	libraries, _ := filepath.Glob(filepath.Join(cache, "extensions", "*.so"))
	for _, library := range libraries {
		os.Truncate(library, 20)
	}
	if _, f := build(path, "gain.cuh", "#define GAIN 8"); f != nil || len(libraries) == 0 {
		t.Errorf("with %d truncated libraries in the cache: %#v", len(libraries), f)
	}
	if _, f := build(path, "gain.cuh", "\n#error No space left: Killed"); f == nil || f.Kind != verify.FaultCompile || f.Trace[0].Path != "kernels/gain.cuh" || f.Trace[0].Line != 2 {
		t.Errorf("a compiler error: %#v", f)
	}
	if _, f := build(path, "undeclared.cuh", "#define GAIN 1"); f == nil || f.Kind != verify.FaultCompile || !strings.Contains(f.Message, "undeclared.cuh") {
		t.Errorf("an undeclared header: %#v", f)
	}
	if _, f := build(bin, "gain.cuh", "#define GAIN 9"); f == nil || f.Kind == verify.FaultCompile || !strings.Contains(f.Message, "cannot build") {
		t.Errorf("no host compiler: %#v", f)
	}
	nvcc = ""
	if _, f := build(path, "gain.cuh", "#define GAIN 7"); f == nil || f.Kind == verify.FaultCompile || !strings.Contains(f.Message, "nvcc is missing") {
		t.Errorf("no toolchain: %#v", f)
	}
}
