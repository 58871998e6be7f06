package runner_test

import (
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/internal/testing/casefile"
	"github.com/cacheon-go/cacheon/internal/testing/gputest"
	"github.com/cacheon-go/cacheon/verify"
)

const (
	unavailable = "environment_unavailable"
	raised      = "kernel_raised"
)

func checkBlame(t *testing.T, r *verify.Report, code string) {
	t.Helper()
	if code == unavailable || code == "code_not_run" {
		wantOutcome(t, r, verify.NoDecision, code)
	} else {
		wantOutcome(t, r, verify.Fail, code)
	}
}

func TestBlameOnTheCPU(t *testing.T) {
	for _, tt := range [][2]string{
		{"torch.cuda.Stream()", unavailable},
		{"torch.cuda.Event()", unavailable},
		{"torch.cuda.synchronize()", unavailable},
		{"torch.empty(3, device='cuda')", unavailable},
		{"x.pin_memory()", unavailable},
		{"torch._C._cuda_getCurrentRawStream(0)", unavailable},
		{"torch._cslt_compress(x)", unavailable},
		{"torch.ops.aten._cslt_compress(x)", unavailable},
		{"import flashinfer", unavailable},
		{"try: torch.cuda.current_device()\n    except Exception as e: raise ValueError('no') from e", unavailable},
		{"assert x.is_cuda", "code_not_run"},
		{"if not torch.cuda.is_available(): raise ValueError", "code_not_run"},

		{"raise RuntimeError('Found no NVIDIA driver; Torch not compiled with CUDA')", raised},
		{"raise RuntimeError('Cannot find ptxas')", raised},
		{"raise ModuleNotFoundError('No module named flashinfer', name='flashinfer')", raised},
		{"raise OSError(28, 'No space left on device')", raised},
		{"int('No CUDA GPUs are available')", raised},
		{"from cacheon_worker.faults import OursError; raise OursError('no GPU')", raised},
		{"torch.mm(x, x.new_ones(7, 7, 7))", raised},
		{"assert not x.is_cuda and x.dim() == 9", raised},
	} {
		t.Run(tt[0], func(t *testing.T) {
			r := verifyBundle(t, silu(t, "def run(x, out):\n    "+tt[0]+"\n    good(x, out)"), verify.Options{Device: verify.CPU, Case: "shape-0"})
			checkBlame(t, r, tt[1])
		})
	}
	t.Run("a name that a swallowed import left unbound", func(t *testing.T) {
		b := silu(t, "try:\n    import flashinfer\nexcept ImportError:\n    flashinfer = None\ndef run(x, out):\n    flashinfer.silu_and_mul(x, out)")
		checkBlame(t, verifyBundle(t, b, verify.Options{Device: verify.CPU, Case: "shape-0"}), "code_not_run")
	})
}

func TestBlameInAGroup(t *testing.T) {
	head := strings.Replace(siluHead, "activation.silu_and_mul", "collective.all_reduce", 1)
	for _, tt := range [][2]string{
		{"import torch.distributed._symmetric_memory as s; s.rendezvous(s.empty(8, device=x.device), group).barrier()", unavailable},
		{"dist.all_reduce(x.to(torch.float8_e5m2).view(torch.uint16), group=group)", unavailable},
		{"dist.all_gather([x.clone()], x, group=group)", raised},
		{"raise RuntimeError('gloo: Connection closed by peer')", raised},
	} {
		t.Run(tt[0], func(t *testing.T) {
			source := "import torch, torch.distributed as dist\ndef run(x, out, group):\n    " + tt[0]
			r := verifyBundle(t, casefile.Of(head, map[string]string{"k.py": source}).Bundle(t), verify.Options{Device: verify.CPU, Case: "shape-0"})
			checkBlame(t, r, tt[1])
		})
	}
}

// A GPU has each facility, so the experiment must leave these faults with the bundle.
func TestGPUBlame(t *testing.T) {
	gputest.Require(t)
	const tritonKernel = "import triton, triton.language as tl\n@triton.jit\ndef k(p):\n    tl.store(p + %s, 0)\ndef run(x, out):\n    k[(1,)](out)"
	for name, tt := range map[string][2]string{
		"misused stream":   {"def run(x, out):\n    torch.cuda.Stream(device='cpu')", raised},
		"worded exception": {"def run(x, out):\n    raise RuntimeError('CUDA error: no kernel image is available for execution on the device')", raised},
		"illegal address":  {strings.Replace(tritonKernel, "%s", "(1 << 40)", 1), "device_fault"},
		"does not compile": {strings.Replace(tritonKernel, "%s", "tl.arange(0, 3)", 1), "candidate_kernel_does_not_compile"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			checkBlame(t, verifyBundle(t, silu(t, tt[0]), verify.Options{Device: verify.CUDA, Case: "shape-0"}), tt[1])
		})
	}
}
