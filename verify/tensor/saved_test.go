package tensor

import (
	"math"
	"os"
	"testing"
)

// The fixture is what release 40e493b saved for examples/bundles/silu_wrong with seed 1.
func TestSavedCaseVersion1(t *testing.T) {
	data, err := os.ReadFile("testdata/saved-case-v1.safetensors")
	if err != nil {
		t.Fatal(err)
	}
	f, err := ParseFile(data)
	if err != nil || len(f.Tensors) != 3 || f.Metadata["format_version"] != "1" || f.Metadata["slot"] != "activation.silu_and_mul" {
		t.Fatalf("got %v, %v", f, err)
	}
	x, out, expected := f.Tensors["x"], f.Tensors["out"], f.Tensors["out.expected"]
	for i := range 1024 {
		want := x.At(i) / (1 + math.Exp(-x.At(i))) * x.At(1024+i)
		if !math.IsNaN(out.At(i)) || !(math.Abs(expected.At(i)-want) <= math.Abs(want)/64) {
			t.Fatalf("element %d: out is %v, and expected %v, want NaN and %v", i, out.At(i), expected.At(i), want)
		}
	}
}
