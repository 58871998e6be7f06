package cuda_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/cuda"
	"github.com/cacheon-go/cacheon/cuda/nvrtc"
	"github.com/cacheon-go/cacheon/internal/testing/cudatest"
	"github.com/google/go-cmp/cmp"
)

func TestHeader(t *testing.T) {
	include := cudatest.NVRTC(t).IncludeDir()
	header, err := os.ReadFile(filepath.Join(include, "cuda.h"))
	if err != nil {
		cudatest.MissingNVRTC(t, err)
	}
	if v := regexp.MustCompile(`#define CUDA_VERSION (\d+)`).FindSubmatch(header); v == nil || string(v[1]) < "13000" {
		t.Skip("the check needs the header of CUDA 13 or later")
	}
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "check.c"), []byte(cuda.HeaderCheck()), 0o600); err != nil {
		t.Fatal(err)
	}
	cudatest.CC(t, dir, "-fsyntax-only", "-Werror=implicit-function-declaration", "-I", include, "check.c")

	// Each status that the header's comment calls the end of the process must say so.
	documented := regexp.MustCompile(`(?s)/\*\*(.*?)\*/\s*(CUDA_ERROR_\w+) += (\d+)`).FindAllSubmatch(header, -1)
	fatal := 0
	for _, m := range documented {
		comment := m[1][strings.LastIndex(string(m[1]), "/**")+1:]
		if !regexp.MustCompile(`relaunched|inconsistent state`).Match(comment) {
			continue
		}
		fatal++
		if code, _ := strconv.Atoi(string(m[3])); !errors.Is(&cuda.Error{Code: cuda.Code(code)}, cuda.ErrContextLost) {
			t.Errorf("%s does not match ErrContextLost", m[2])
		}
	}
	if fatal < 10 {
		t.Errorf("found only %d fatal statuses in the header", fatal)
	}
}

func TestUnavailable(t *testing.T) {
	refused(t, errOf(cuda.Load(filepath.Join(t.TempDir(), "absent.so"))), cuda.ErrUnavailable, "no NVIDIA driver")
	refused(t, errOf(cuda.Load(cudatest.Library(t, map[string]string{"main.c": "int other;"}))), cuda.ErrUnavailable, "not a CUDA driver")
	t.Setenv("CACHEON_LIBCUDA", cudatest.StandIn(t, "-DNO_DEVICE").Driver)
	refused(t, errOf(cuda.Open(0)), cuda.ErrUnavailable, "CUDA_ERROR_NO_DEVICE")
}

func TestOldDriver(t *testing.T) {
	rig := cudatest.StandIn(t, "-DOLD")
	gpu := rig.Open(t)
	free := get(gpu.FreeMemory())(t)
	refused(t, errOf(gpu.LoadLibrary(rig.Source("nothing"))), cuda.ErrOldDriver, "supports CUDA 12.2, and cuLibraryGetKernelCount needs 12.4")
	if now := get(gpu.FreeMemory())(t); now != free {
		t.Error("the failed load left the library behind")
	}
	s, e := get(gpu.NewStream(0))(t), get(gpu.NewEvent())(t)
	if err := errors.Join(s.Record(e), errOf(e.Since(e))); err != nil {
		t.Error("timing with the earlier symbol:", err)
	}
}

func TestCloseFreesEverything(t *testing.T) {
	rig := cudatest.StandIn(t)
	witness := rig.Open(t)
	free := get(witness.FreeMemory())(t)
	b := newBench(t, rig, rig.Source("nothing"))
	b.ok(errOf(b.gpu.Alloc(1)), errOf(b.gpu.AllocFenced(1)), errOf(b.gpu.AllocHost(1)), errOf(b.gpu.Register(make([]byte, 1))),
		errOf(b.gpu.NewEvent()), errOf(b.gpu.LoadLibrary(b.image)), errOf(b.stream.Capture(func() error { return nil })))
	refused(t, errOf(b.stream.Capture(func() error { return os.ErrInvalid })), os.ErrInvalid, "")
	if get(witness.FreeMemory())(t) == free {
		t.Fatal("the stand-in counts no objects")
	}
	b.ok(b.gpu.Close())
	b.equal(free, get(witness.FreeMemory())(t))
}

func TestLaunchAttributes(t *testing.T) {
	got, err := cuda.LaunchAttributes(cuda.LaunchConfig{
		Grid: cuda.Dim{X: 4, Y: 3}, Block: cuda.Dim{X: 1}, Cluster: cuda.Dim{X: 2, Y: 3}, ClusterScheduling: cuda.ClusterLoadBalancing,
		Cooperative: true, Programmatic: true, Priority: -2, ClusterPortability: cuda.RequirePortable, SharedPortability: cuda.AllowNonPortable,
	})
	want := [][4]uint32{{4, 2, 3, 1}, {5, 2}, {2, 1}, {6, 1}, {8, 1<<32 - 2}, {17, 1}, {18, 2}}
	if diff := cmp.Diff(want, got); diff != "" || err != nil {
		t.Errorf("error %v; (-want +got):\n%s", err, diff)
	}
}

func TestFault(t *testing.T) { testFault(t, cudatest.StandIn(t)) }

func TestGPUFault(t *testing.T) {
	rig := cudatest.GPU(t)
	if os.Getenv("CACHEON_TEST_CHILD") == "1" {
		testFault(t, rig)
		return
	}
	// The fault ends CUDA for a process, so it gets one of its own.
	cmd := exec.Command(get(os.Executable())(t), "-test.run=^TestGPUFault$", "-test.v")
	cmd.Env = append(os.Environ(), "CACHEON_TEST_CHILD=1")
	if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS") {
		t.Fatalf("%v\n%s", err, out)
	}
}

func testFault(t *testing.T, rig cudatest.Rig) {
	b := newBench(t, rig, rig.Image(t, rig.Open(t), "peek"))
	buf := get(b.gpu.AllocFenced(1))(t)
	b.ok(b.stream.Launch(b.kernel("peek"), oneThread, buf, buf.Len()-1, cuda.Ptr(0)), b.stream.Synchronize())
	b.ok(b.stream.Launch(b.kernel("peek"), oneThread, buf, buf.Len(), cuda.Ptr(0)))
	err := b.stream.Synchronize()
	refused(t, err, cuda.ErrIllegalAddress, "cannot be used again in this process")
	refused(t, err, cuda.ErrContextLost, "")
	refused(t, errOf(b.gpu.Alloc(1)), cuda.ErrContextLost, "")
}

func TestTruncatedCUBIN(t *testing.T) {
	source := string(cudatest.Rig{Real: true}.Source("saxpy", "tile"))
	for _, arch := range []string{"sm_90", "sm_100a"} {
		cubin := get(cudatest.NVRTC(t).Compile(t.Context(), nvrtc.Program{Source: source, Arch: arch}))(t).CUBIN
		if err := cuda.CheckImage(cubin); err != nil {
			t.Fatal(err)
		}
		for n := 4; n < len(cubin); n++ {
			if cuda.CheckImage(cubin[:n]) == nil {
				t.Fatalf("%s: the first %d of %d bytes pass", arch, n, len(cubin))
			}
		}
	}
}

func FuzzCheckImage(f *testing.F) {
	f.Add([]byte("\x7fELF\x02\x01" + strings.Repeat("\x00", 34) + "\x40" + strings.Repeat("\x00", 19) + "\x01" + strings.Repeat("\x00", 67)))
	f.Add([]byte("\x50\xed\x55\xba\x01\x00\x10\x00\x01\x00\x00\x00\x00\x00\x00\x00x"))
	f.Fuzz(func(t *testing.T, image []byte) {
		if cuda.CheckImage(image) == nil && cuda.CheckImage(append(image, "more"...)) != nil && len(image) >= 4 {
			t.Error("trailing bytes spoil a whole image")
		}
	})
}

// TestGPUImageKinds loads PTX, a fatbin, and a CUBIN for another GPU.
func TestGPUImageKinds(t *testing.T) {
	rig := cudatest.GPU(t)
	gpu := rig.Open(t)
	const source = `extern "C" __global__ void count(unsigned *n) { atomicAdd(n, 1u); }`
	other := get(nvrtc.Compile(t.Context(), nvrtc.Program{Source: source, Arch: "sm_75"}))(t)
	images := [][]byte{other.PTX}
	if nvcc, err := exec.LookPath("nvcc"); err == nil {
		cu, fatbin := filepath.Join(t.TempDir(), "k.cu"), filepath.Join(t.TempDir(), "k.fatbin")
		if err := os.WriteFile(cu, []byte(source), 0o600); err != nil {
			t.Fatal(err)
		}
		if out, err := exec.Command(nvcc, "-fatbin", "-arch="+gpu.Device().Arch(), "-o", fatbin, cu).CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		images = append(images, get(os.ReadFile(fatbin))(t))
	}
	t.Log(len(images), "kinds of image")
	b := &bench{TB: t, gpu: gpu, stream: get(gpu.NewStream(0))(t)}
	counter := b.upload(make([]byte, 4))
	for _, load := range []func([]byte) (*cuda.Module, error){gpu.LoadModule, gpu.LoadLibrary} {
		for _, image := range images {
			b.ok(b.stream.Launch(get(load(image))(t).Kernels()[0], oneThread, counter))
		}
		if gpu.Device().Major != 7 {
			refused(t, errOf(load(other.CUBIN)), cuda.ErrNoBinaryForGPU, "")
		}
	}
	b.equal(fmt.Sprint([]int{2 * len(images)}), fmt.Sprint(download[uint32](b, counter)))
}
