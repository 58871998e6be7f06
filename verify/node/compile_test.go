package node_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/internal/testing/casefile"
	"github.com/cacheon-go/cacheon/internal/testing/torchtest"
	"github.com/cacheon-go/cacheon/verify/python"
)

const normManifest = `bundle_id = "traced"
abi_version = "cacheon-op-abi-v0"
[[ops]]
slot = "model.norm"
source = "k.py"
entry = "forward"
`

// tracedNorm takes line 9.
const tracedNorm = `import torch
import triton
import triton.language as tl
BLOCK = 1024
@triton.jit
def mark(p, rows, WIDE: tl.constexpr):
    tl.store(p, rows.to(tl.float32) if WIDE else 0.0)
def forward(norm, x, *more, **named):
    %s
    return norm.forward(x, *more, **named)
`

func TestCompile(t *testing.T) {
	torchtest.TritonPool(t)
	torchtest.NeedSGLang(t)
	for line, want := range map[string]string{
		"mark[(1,)](norm.weight.new_empty(1), 2, False)":                                "",
		"mark[(1,)](x, x.shape[0], torch.cuda.is_current_stream_capturing())":           "error candidate_kernel_does_not_compile k.py:7",
		"mark[(1,)](torch.empty(1), 2, False)":                                          "error kernel_raised k.py:9",
		"n = x.new_zeros(1, dtype=torch.int32); mark[(1,)](n, 2, False); 1 // n.item()": "warning compile_incomplete k.py:9",
	} {
		b := casefile.Of(normManifest, map[string]string{"k.py": fmt.Sprintf(tracedNorm, line)}).Bundle(t)
		var noPool *python.Pool
		r, err := noPool.Compile(t.Context(), b, python.CompileOptions{Trace: shared().Tracer(b, python.CompileOptions{})})
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, p := range r.Problems {
			if p.Path == "k.py" {
				got = append(got, fmt.Sprintf("%s %s %s:%d", p.Severity, p.Code, p.Path, p.Line))
			}
		}
		if strings.Join(got, ", ") != want || r.OK != (want == "") || r.OK && len(r.Kernels) == 0 {
			t.Errorf("%s: want %q, got %v with %d kernels", line, want, r.Problems, len(r.Kernels))
		}
	}
}
