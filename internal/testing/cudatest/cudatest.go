// Package cudatest lets one test run on a stand-in driver, which it builds with
// the C compiler, and on a real GPU. Both run the kernels of testdata/kernels.cu.
package cudatest

import (
	"cmp"
	"crypto/sha256"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/cuda"
	"github.com/cacheon-go/cacheon/cuda/nvrtc"
	"github.com/cacheon-go/cacheon/internal/testing/gputest"
)

var (
	//go:embed testdata/driver.c
	driverSource string
	//go:embed testdata/kernels.cu
	kernelSource string
)

// A Rig is a driver to test on.
type Rig struct {
	// Driver is the library's path, for [cuda.Load].
	Driver string
	// Real reports that there is a GPU behind it.
	Real bool
}

// GPU returns the real driver. It skips the test without a GPU or NVRTC.
func GPU(t testing.TB) Rig {
	t.Helper()
	gputest.Require(t)
	if _, err := nvrtc.Load(""); err != nil {
		gputest.Missing(t, err)
	}
	return Rig{Real: true}
}

// StandIn returns a stand-in driver whose state no other test shares. The flags
// -DOLD and -DNO_DEVICE make it one for CUDA 12.2 and one with no GPU.
func StandIn(t testing.TB, flags ...string) Rig {
	t.Helper()
	return Rig{Driver: Library(t, map[string]string{"main.c": driverSource, "kernels.cu": kernelSource, "table.h": table()}, flags...)}
}

// Library builds files["main.c"] as a shared library, and returns the path of a
// copy that is the test's own. It skips the test if this program could not load it.
func Library(t testing.TB, files map[string]string, flags ...string) string {
	t.Helper()
	dir := t.TempDir()
	lib := filepath.Join(dir, "lib.so")
	if _, err := cuda.Load(lib); strings.Contains(err.Error(), "needs a build with cgo") {
		t.Skip(err)
	}
	cache, err := os.UserCacheDir()
	cached := filepath.Join(cache, "cacheon", "test", fmt.Sprintf("%x.so", sha256.Sum256(fmt.Append(nil, files, flags))))
	if err != nil {
		cached = filepath.Join(dir, "cached.so")
	}
	if data, err := os.ReadFile(cached); err == nil {
		must(t, os.WriteFile(lib, data, 0o700))
		return lib
	}
	for name, text := range files {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	CC(t, dir, slices.Concat([]string{"-O1", "-shared", "-fPIC", "-Wl,-Bsymbolic", "-o", lib, "main.c", "-lm", "-lpthread"}, flags)...)
	// The cache only saves time, so a failure to fill it is no error.
	data, err := os.ReadFile(lib)
	partial := fmt.Sprint(cached, ".", os.Getpid(), filepath.Base(filepath.Dir(dir)))
	if err == nil && os.MkdirAll(filepath.Dir(cached), 0o700) == nil && os.WriteFile(partial, data, 0o600) == nil {
		_ = os.Rename(partial, cached)
	}
	return lib
}

// CC runs the C compiler in dir. It skips the test if there is none.
func CC(t testing.TB, dir string, args ...string) {
	t.Helper()
	cc := strings.Fields(cmp.Or(os.Getenv("CC"), "cc"))
	if _, err := exec.LookPath(cc[0]); err != nil {
		t.Skip(err)
	}
	cmd := exec.Command(cc[0], append(cc[1:], args...)...)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %v\n%s", cmd, err, out)
	}
}

// NVRTC returns the compiler. Without it the test is skipped or, with
// CACHEON_REQUIRE_NVRTC=1, fails.
func NVRTC(t testing.TB) *nvrtc.Compiler {
	t.Helper()
	c, err := nvrtc.Load("")
	if err != nil {
		MissingNVRTC(t, err)
	}
	return c
}

// MissingNVRTC skips or fails the test, as [NVRTC] does, for want of a part of the toolkit.
func MissingNVRTC(t testing.TB, reason any) {
	t.Helper()
	if os.Getenv("CACHEON_REQUIRE_NVRTC") == "1" {
		t.Fatalf("CACHEON_REQUIRE_NVRTC=1, but: %v", reason)
	}
	t.Skip(reason)
}

// Open returns a context that is closed when the test ends.
func (r Rig) Open(t testing.TB) *cuda.Context {
	t.Helper()
	d, err := cuda.Load(r.Driver)
	must(t, err)
	gpu, err := d.Open(0)
	must(t, err)
	t.Cleanup(func() { _ = gpu.Close() })
	return gpu
}

// Source returns the text of an image that has the named kernels, and a variable
// total that starts at 7: CUDA C for a GPU, and a list for the stand-in.
func (r Rig) Source(kernels ...string) []byte {
	if !r.Real {
		return []byte(".version 0\n.entry " + strings.Join(kernels, "\n.entry "))
	}
	source := signature.ReplaceAllStringFunc(kernelSource, func(s string) string {
		if slices.Contains(kernels, signature.FindStringSubmatch(s)[1]) {
			return s
		}
		return strings.ReplaceAll(strings.Replace(s, "KERNEL", "DEVICE void", 1), "BY_VALUE", "")
	})
	return []byte(source + "__device__ unsigned total = 7;\n")
}

// Image returns the image of [Rig.Source], compiled for gpu.
func (r Rig) Image(t testing.TB, gpu *cuda.Context, kernels ...string) []byte {
	t.Helper()
	if !r.Real {
		return r.Source(kernels...)
	}
	out, err := nvrtc.Compile(t.Context(), nvrtc.Program{Source: string(r.Source(kernels...)), Arch: gpu.Device().Arch()})
	must(t, err)
	return out.CUBIN
}

var signature = regexp.MustCompile(`(?m)^KERNEL (\w+)\((.*?)\)`)

// table returns, in C, each kernel's parameter layout and a function that unpacks it.
func table() string {
	var thunks, rows strings.Builder
	for _, m := range signature.FindAllStringSubmatch(kernelSource, -1) {
		name := m[1]
		var fields, args, layout []string
		for param := range strings.FieldsFuncSeq(m[2], func(r rune) bool { return r == ',' }) {
			id := param[strings.LastIndexAny(param, " *")+1:]
			fields, args = append(fields, param+";"), append(args, "p->"+id)
			layout = append(layout, fmt.Sprintf("{offsetof(struct %s, %s), sizeof ((struct %[1]s *)0)->%[2]s}", name, id))
		}
		fmt.Fprintf(&thunks, "struct %s {%s};\nstatic void run_%[1]s(const void *v) { const struct %[1]s *p = v; %[1]s(%[3]s); }\n",
			name, strings.Join(fields, ""), strings.Join(args, ", "))
		fmt.Fprintf(&rows, "{%q, run_%[1]s, %d, {%s}},\n", name, len(args), strings.Join(layout, ", "))
	}
	return thunks.String() + "static const Builtin builtins[] = {\n" + rows.String() + "};\n"
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
