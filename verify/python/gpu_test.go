package python_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/internal/testing/gputest"
	"github.com/cacheon-go/cacheon/internal/testing/torchtest"
	"github.com/cacheon-go/cacheon/verify"
)

var (
	onGPU   = verify.Setup{Device: verify.CUDA, Ranks: 1}
	warm    = verify.Step{Op: verify.OpWarm}
	capture = verify.Step{Op: verify.OpCapture, Name: "g"}
	replay  = verify.Step{Op: verify.OpReplay, Name: "g"}
)

func startOnGPU(t *testing.T, setup verify.Setup, content files) (*rig, verify.Machine) {
	t.Helper()
	gputest.Require(t)
	t.Parallel()
	r := start(t, torchtest.Pool(t), setup, content)
	m, err := r.Machine(t.Context())
	if err != nil {
		gputest.Missing(t, err)
	}
	return r, m
}

// wantGraph checks a call on x = 1, and a replay on x = 10, of a kernel that adds gain.
func (r *rig) wantGraph(gain float32) {
	r.t.Helper()
	r.must(load, stage, call, fetch)
	r.want(1 + gain)
	r.must(warm, capture)
	copy(r.x[0], []float32{10, 10, 10, 10})
	r.must(stage, replay, fetch)
	r.want(10 + gain)
}

const tritonKernel = `import triton, triton.language as tl
@triton.jit
def add(x, out, N: tl.constexpr):
    i = tl.arange(0, %s)
    tl.store(out + i + %s, tl.load(x + i) + 7)
def run(x, out):
    add[(1,)](x, out, N=triton.next_power_of_2(3))
`

func TestGPUTritonGraphAndTime(t *testing.T) {
	r, m := startOnGPU(t, onGPU, files{"kernels/k.py": fmt.Sprintf(tritonKernel, "N", "0")})
	if !m.Graphs || !strings.HasPrefix(m.Architecture, "sm") || m.Memory == 0 || m.Name == "" {
		t.Errorf("machine = %+v", m)
	}
	r.wantGraph(7)
	times := r.must(verify.Step{Op: verify.OpTime, Name: "g", Count: 20, FlushL2: true}, verify.Step{Op: verify.OpTime, Count: 20})[0].Times
	t.Logf("%+v: least of a replay %.0f ns, of a call %.0f ns", m, slices.Min(times[0]), slices.Min(times[1]))
	if slices.Min(slices.Concat(times...)) <= 0 {
		t.Errorf("times = %v", times)
	}
}

func TestGPUFaults(t *testing.T) {
	for name, tt := range map[string]struct {
		source string
		kind   verify.FaultKind
		step   int
		line   int
	}{
		"sync under capture": {"def run(x, out):\n    out.fill_(x[0].item())", verify.FaultRaised, 5, 2},
		"unjoined stream": {"import torch\nside = torch.cuda.Stream()\ndef run(x, out):\n    side.wait_stream(torch.cuda.current_stream())\n" +
			"    with torch.cuda.stream(side): out.copy_(x)", verify.FaultRaised, 5, 0},
		"arena's Triton":  {fmt.Sprintf(tritonKernel, "triton.next_power_of_2(N)", "0"), verify.FaultCompile, 2, 4},
		"odd range":       {fmt.Sprintf(tritonKernel, "3", "0"), verify.FaultCompile, 2, 4},
		"illegal address": {fmt.Sprintf(tritonKernel, "N", "(1 << 40)"), verify.FaultDevice, 3, 0},
	} {
		t.Run(name, func(t *testing.T) {
			r, _ := startOnGPU(t, onGPU, files{"kernels/k.py": tt.source})
			f := r.do(load, stage, call, fetch, warm, capture)[0].Fault
			if f == nil || f.Kind != tt.kind || f.Step != tt.step || f.Blame != verify.BlameCandidate || innermostLine(f) != tt.line {
				t.Fatalf("fault = %#v", f)
			}
			t.Log(f)
		})
	}
}

func innermostLine(f *verify.Fault) int {
	if len(f.Trace) == 0 {
		return 0
	}
	return f.Trace[len(f.Trace)-1].Line
}

func TestGPUNCCL(t *testing.T) {
	r, m := startOnGPU(t, verify.Setup{Device: verify.CUDA, Ranks: 1, Group: true}, files{"kernels/k.py": fmt.Sprintf(allReduce, "pass")})
	if m.Backend != "nccl" {
		t.Errorf("machine = %+v", m)
	}
	r.wantGraph(0)
}

func TestGPUGroupOfThree(t *testing.T) {
	r, m := startOnGPU(t, verify.Setup{Device: verify.CUDA, Ranks: 3, Group: true}, files{"kernels/k.py": fmt.Sprintf(allReduce, "assert x.is_cuda")})
	if shared := m.GPUs < 3; shared != (m.Backend == "gloo") || shared == m.Graphs {
		t.Errorf("machine = %+v", m)
	}
	r.must(load, stage, call, fetch)
	r.want(6)
}

// extension returns a bundle whose CUDA source computes the expression of x[i].
func extension(expression string) files {
	return files{
		"manifest.toml":    manifestText + `cuda_sources = ["kernels/fast.cu", "kernels/gain.cuh"]`,
		"rebuild.json":     `{"steps": [{"type": "repo_python", "path": "build_cuda_ext.py"}]}`,
		"kernels/gain.cuh": "constexpr float gain = 7;\n",
		"kernels/k.py":     "import fast\ndef run(x, out):\n    fast.add(x, out)\n",
		"kernels/fast.cu": `#include <torch/csrc/utils/pybind.h>
#include <c10/cuda/CUDAStream.h>
#include "gain.cuh"
__global__ void add(const float* x, float* out) { int i = threadIdx.x; out[i] = ` + expression + `; }
void launch(at::Tensor x, at::Tensor out) {
  add<<<1, 4, 0, c10::cuda::getCurrentCUDAStream()>>>(x.data_ptr<float>(), out.data_ptr<float>());
}
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("add", &launch); }
`,
	}
}

func TestGPUExtension(t *testing.T) {
	r, _ := startOnGPU(t, onGPU, extension("x[i] + gain"))
	r.wantGraph(7)
}

func TestGPUExtensionDoesNotCompile(t *testing.T) {
	r, _ := startOnGPU(t, onGPU, extension("x[i] + loss"))
	if f := r.do(load)[0].Fault; f == nil || f.Kind != verify.FaultCompile || innermostLine(f) != 4 || !strings.Contains(f.Message, "loss") {
		t.Errorf("fault = %#v", f)
	}
}

func TestExtensionIsNeverPassedOver(t *testing.T) {
	content := extension("0")
	content["kernels/k.py"] = "try:\n    import fast\nexcept ImportError:\n    pass\n" + addSeven
	f := start(t, torchtest.Pool(t), onCPU, content).do(load, call)[0].Fault
	if f == nil || f.Kind != verify.FaultUnavailable || f.Blame != verify.BlameInfrastructure {
		t.Errorf("fault = %#v", f)
	}
}

func TestTritonNeedsAGPU(t *testing.T) {
	f := start(t, torchtest.TritonPool(t), onCPU, files{"kernels/k.py": fmt.Sprintf(tritonKernel, "N", "0")}).do(load, call)[0].Fault
	if f == nil || f.Kind != verify.FaultUnavailable || f.Blame != verify.BlameInfrastructure {
		t.Errorf("fault = %#v", f)
	}
}
