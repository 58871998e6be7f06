package nvrtc_test

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/cuda/nvrtc"
	"github.com/cacheon-go/cacheon/internal/testing/cudatest"
	"github.com/google/go-cmp/cmp"
)

const one = `extern "C" __global__ void one(float *x) { *x = 1; }`

func TestCompile(t *testing.T) {
	c := cudatest.NVRTC(t)
	for name, tt := range map[string]struct {
		program nvrtc.Program
		ptx     string
		cubin   bool
	}{
		"real":       {nvrtc.Program{Source: one, Arch: "sm_90a"}, ".target sm_90a", true},
		"as arenas":  {nvrtc.Program{Source: one, Arch: "sm80"}, ".target sm_80", true},
		"virtual":    {nvrtc.Program{Source: one, Arch: "compute_80"}, ".entry one", false},
		"no arch":    {nvrtc.Program{Source: one}, ".entry one", false},
		"as saved":   {nvrtc.Program{Source: "\ufeff#define A \\\r\n 1\r\n" + one + "\r\n", Arch: "compute_80"}, ".entry one", false},
		"own header": {nvrtc.Program{Source: `#include "sub/k.cuh"`, Headers: map[string]string{"sub/k.cuh": one}, Options: []string{"-Done=two"}, Arch: "compute_80"}, ".entry two", false},
	} {
		out, err := c.Compile(t.Context(), tt.program)
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if !bytes.Contains(out.PTX, []byte(tt.ptx)) || bytes.Contains(out.PTX, []byte{0}) || bytes.HasPrefix(out.CUBIN, []byte("\x7fELF")) != tt.cubin {
			t.Errorf("%s: a CUBIN of %d bytes, and PTX:\n%s", name, len(out.CUBIN), out.PTX)
		}
	}
}

func TestTemplatesAndToolkitHeaders(t *testing.T) {
	c := cudatest.NVRTC(t)
	if c.IncludeDir() == "" {
		cudatest.MissingNVRTC(t, "no toolkit headers")
	}
	out, err := c.Compile(t.Context(), nvrtc.Program{
		Source: "#include <cuda_bf16.h>\ntemplate <class T> __global__ void twice(T *x) { int idle; *x = *x + *x; }",
		Arch:   "compute_90", Names: []string{"twice<__nv_bfloat16>"},
	})
	if err != nil {
		t.Fatal(err)
	}
	if name := out.Names["twice<__nv_bfloat16>"]; !strings.HasPrefix(name, "_Z5twice") || !bytes.Contains(out.PTX, []byte(name)) || !strings.Contains(out.Log, "idle") {
		t.Errorf("names %v, log %q", out.Names, out.Log)
	}
}

func TestRefusals(t *testing.T) {
	c := cudatest.NVRTC(t)
	for source, want := range map[string]nvrtc.Diagnostic{
		"\n__global__ void k() { x = 1; }": {"my (1).cu", 2, "error", `"x" is undefined`},
		"#include <torch/extension.h>":     {"my (1).cu", 1, "error", "torch/extension.h"},
		`#include "bad.h"`:                 {"bad.h", 3, "error", "stop"},
		one + "\n\x00 }}":                  {"my (1).cu", 2, "error", "NUL"},
		`__global__ void k(int *p) { __shared__ int big[1 << 20]; big[*p] = 1; *p = big[p[1]]; }`: {"", 0, "error", "too much shared"},
		`__global__ void k() { asm("nonsense;"); }`:                                               {"", 0, "error", "nonsense"},
	} {
		_, err := c.Compile(t.Context(), nvrtc.Program{Name: "my (1).cu", Source: source, Headers: map[string]string{"bad.h": "\n\n#error stop\n"}, Arch: "sm_90"})
		e, ok := errors.AsType[*nvrtc.CompileError](err)
		if !ok || len(e.Diagnostics) == 0 {
			t.Errorf("%q: %v", source, err)
			continue
		}
		got := e.Diagnostics[0]
		if strings.Contains(got.Message, want.Message) {
			got.Message = want.Message
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%q (-want +got):\n%s", source, diff)
		}
	}
}

func TestOtherErrorsDoNotBlameTheSource(t *testing.T) {
	c := cudatest.NVRTC(t)
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for text, tt := range map[string]struct {
		ctx     context.Context
		program nvrtc.Program
	}{
		"not an architecture": {t.Context(), nvrtc.Program{Source: one, Arch: "hopper"}},
		"gpu-architecture":    {t.Context(), nvrtc.Program{Source: one, Arch: "sm_999"}},
		"--no-such":           {t.Context(), nvrtc.Program{Source: one, Options: []string{"--no-such"}}},
		"context canceled":    {cancelled, nvrtc.Program{Source: one}},
	} {
		_, err := c.Compile(tt.ctx, tt.program)
		if _, blamed := errors.AsType[*nvrtc.CompileError](err); blamed || err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("got %v, want an error with %q", err, text)
		}
	}
}

func TestUnavailable(t *testing.T) {
	for _, path := range []string{t.TempDir(), filepath.Join(t.TempDir(), "absent.so")} {
		t.Setenv("CACHEON_NVRTC", path)
		if _, err := nvrtc.Compile(t.Context(), nvrtc.Program{Source: one}); !errors.Is(err, nvrtc.ErrUnavailable) {
			t.Errorf("%s: %v", path, err)
		}
	}
}

func TestHeader(t *testing.T) {
	include := cudatest.NVRTC(t).IncludeDir()
	if _, err := os.Stat(filepath.Join(include, "nvrtc.h")); err != nil {
		cudatest.MissingNVRTC(t, err)
	}
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "check.c"), []byte(nvrtc.HeaderCheck()), 0o600); err != nil {
		t.Fatal(err)
	}
	cudatest.CC(t, dir, "-fsyntax-only", "-Werror=implicit-function-declaration", "-I", include, "check.c")
}

func FuzzParseLog(f *testing.F) {
	f.Add("k.cu(3): warning #177-D: unused\n  int x;\nptxas application ptx input, line 9; error   : bad\n")
	f.Fuzz(func(t *testing.T, log string) {
		for _, d := range nvrtc.ParseLog(log).Diagnostics {
			if d.Line < 0 || d.Severity != "error" && d.Severity != "warning" || !strings.Contains(log, d.Message) {
				t.Errorf("%+v", d)
			}
		}
	})
}
