package python_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/testing/casefile"
	"github.com/cacheon-go/cacheon/internal/testing/torchtest"
	"github.com/cacheon-go/cacheon/verify/compile"
	"github.com/cacheon-go/cacheon/verify/python"
	"github.com/cacheon-go/cacheon/verify/reference"
	"github.com/google/go-cmp/cmp"
)

// wantReport compares a report with its problems' places and what it compiled, each joined by commas.
func wantReport(t *testing.T, r *compile.Report, err error, problems, compiled string) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	var places []string
	for _, p := range r.Problems {
		t.Log(p)
		places = append(places, fmt.Sprintf("%s %s %s:%d", p.Severity, p.Code, p.Path, p.Line))
	}
	ok := !strings.Contains(problems, "error") && !strings.Contains(problems, "compile_incomplete")
	if diff := cmp.Diff([]any{ok, problems, compiled}, []any{r.OK, strings.Join(places, ", "), strings.Join(r.Compiled, ", ")}); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestCompile(t *testing.T) {
	for _, c := range casefile.Glob(t, "testdata/compile/*.txtar") {
		t.Run(c.Name, func(t *testing.T) {
			t.Parallel()
			r, err := torchtest.TritonPool(t).Compile(t.Context(), c.Bundle(t), python.CompileOptions{})
			wantReport(t, r, err, c.Header["want"], c.Header["compiled"])
		})
	}
}

func TestCompileConformance(t *testing.T) {
	const refused = "error candidate_kernel_does_not_compile kernels/rms.py:9"
	for name, want := range map[string][2]string{
		"cuda-rmsnorm-host-call-in-jit":        {refused, ""},
		"cuda-rmsnorm-arange-not-power-of-two": {refused, ""},
		"cuda-rmsnorm-triton-correct":          {"", "rms_row"},
		"cuda-silu-triton-correct":             {"", "swiglu_tile"},
	} {
		for _, architecture := range []string{"sm90", "sm103"} {
			t.Run(name+"/"+architecture, func(t *testing.T) {
				t.Parallel()
				b := casefile.Read(t, "../runner/testdata/kernels/"+name+".txtar").Bundle(t)
				r, err := torchtest.TritonPool(t).Compile(t.Context(), b, python.CompileOptions{Architecture: architecture})
				wantReport(t, r, err, want[0], want[1])
			})
		}
	}
}

func TestCompileTracesTheCallersDefinition(t *testing.T) {
	slot, _ := catalog.Default().Slot("activation.silu_and_mul")
	own, err := reference.For(slot, "")
	if err != nil {
		t.Fatal(err)
	}
	refused := errors.New("built from the caller's definition")
	own.Build = func(*reference.Case) error { return refused }
	b := casefile.Read(t, "../runner/testdata/kernels/cuda-silu-triton-correct.txtar").Bundle(t)
	if _, err := torchtest.TritonPool(t).Compile(t.Context(), b, python.CompileOptions{Definitions: []*reference.Definition{own}}); !errors.Is(err, refused) {
		t.Errorf("got %v", err)
	}
}

func TestCompileWithoutTriton(t *testing.T) {
	var none *python.Pool
	if _, err := none.Compile(t.Context(), casefile.Read(t, "testdata/compile/autotuned.txtar").Bundle(t), python.CompileOptions{}); !errors.Is(err, python.ErrNoTriton) {
		t.Errorf("a Triton bundle: %v", err)
	}
	r, err := none.Compile(t.Context(), bundleOf(t, files{"kernels/k.py": "# no triton here\n" + addSeven}), python.CompileOptions{Architecture: "SM_90a"})
	wantReport(t, r, err, "", "")
	if r.Architecture != "sm90" {
		t.Errorf("architecture = %s", r.Architecture)
	}
}

func TestCompileKeepsWarningsOfResolving(t *testing.T) {
	var none *python.Pool
	b := bundleOf(t, files{"manifest.toml": "\ufeff" + manifestText, "kernels/k.py": addSeven})
	r, err := none.Compile(t.Context(), b, python.CompileOptions{})
	wantReport(t, r, err, "warning manifest_syntax manifest.toml:1", "")
	r, err = none.Compile(t.Context(), b, python.CompileOptions{Strict: true})
	wantReport(t, r, err, "error manifest_syntax manifest.toml:1", "")
}

func TestCompileOwnsUpToOtherCompilers(t *testing.T) {
	var none *python.Pool
	r, err := none.Compile(t.Context(), bundleOf(t, files{"kernels/k.py": "import cutlass.cute as cute\n@cute.kernel\ndef k(): pass\n" + addSeven}), python.CompileOptions{})
	wantReport(t, r, err, "warning compile_incomplete kernels/k.py:2", "")
}
