package scan_test

import (
	"context"
	"fmt"
	"log"
	"testing/fstest"

	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/scan"
)

func ExampleBundle() {
	b, err := manifest.Load(fstest.MapFS{
		"manifest.toml": {Data: []byte(`
bundle_id = "my-silu"
abi_version = "cacheon-op-abi-v0"

[[ops]]
slot = "activation.silu_and_mul"
source = "silu.py"
entry = "run"
`)},
		"silu.py": {Data: []byte(`import triton
import triton.language as tl

@triton.jit
def gate(x, out, D: tl.constexpr):
    lanes = tl.arange(0, triton.next_power_of_2(D))

def run(x, out):
    gate[(x.shape[0],)](x, out, out.shape[-1])
`)},
	})
	if err != nil {
		log.Fatal(err)
	}

	report, err := scan.Bundle(context.Background(), b, scan.Options{})
	if err != nil {
		log.Fatal(err)
	}
	for _, f := range report.Findings {
		fmt.Println(f.Path, f.Line, f.Code, f.Reachable)
		fmt.Println(f.Fix)
	}
	fmt.Println(report.Verdict)
	// Output:
	// silu.py 6 host-helper true
	// compute it at the launch site and pass it in as a constexpr:
	//     def gate(..., D_POW2: tl.constexpr):
	//         lanes = tl.arange(0, D_POW2)
	//     gate[grid](..., D_POW2=triton.next_power_of_2(D))
	// broken_kernel
}
