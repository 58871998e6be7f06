package native_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/cacheon-go/cacheon/cuda/nvrtc"
	"github.com/cacheon-go/cacheon/internal/testing/cudatest"
	"github.com/cacheon-go/cacheon/verify/native"
	"github.com/google/go-cmp/cmp"
)

var emptyKernel = nvrtc.Program{Source: "__global__ void k() {}\n", Arch: "compute_90"}

func TestCheckSourceAnswersAlikeInAChild(t *testing.T) {
	cudatest.NVRTC(t)
	type answer struct {
		Text        string
		Unavailable bool
		Refusal     *nvrtc.CompileError
	}
	check := func(p nvrtc.Program, opts native.Options) (a answer) {
		if err := native.CheckSource(t.Context(), p, opts); err != nil {
			a.Text, a.Unavailable = err.Error(), errors.Is(err, nvrtc.ErrUnavailable)
			errors.As(err, &a.Refusal)
		}
		return a
	}
	for name, tt := range map[string]struct {
		program       nvrtc.Program
		library, want string
	}{
		"clean":      {program: emptyKernel},
		"refused":    {program: nvrtc.Program{Source: `#include "k.h"`, Headers: map[string]string{"k.h": "\n#error stop\n"}}, want: "k.h(2)"},
		"bad option": {program: nvrtc.Program{Options: []string{"--no-such"}}, want: "--no-such"},
		"no library": {program: emptyKernel, library: t.TempDir(), want: "there is no libnvrtc.so"},
	} {
		got := check(tt.program, native.Options{NVRTC: tt.library})
		if !strings.Contains(got.Text, tt.want) || (got.Text == "") != (tt.want == "") {
			t.Errorf("%s: got %q, want %q", name, got.Text, tt.want)
		}
		if diff := cmp.Diff(check(tt.program, native.Options{NVRTC: tt.library, InProcess: true}), got); diff != "" {
			t.Errorf("%s (-in process +child):\n%s", name, diff)
		}
	}
}

func TestCheckSourceKeepsTheErrorAmongManyWarnings(t *testing.T) {
	cudatest.NVRTC(t)
	const warnings = 5000
	source := strings.Repeat("#warning "+strings.Repeat("w", 1000)+"\n", warnings) + "#error stop\n"
	err := native.CheckSource(t.Context(), nvrtc.Program{Source: source}, native.Options{})
	if e, ok := errors.AsType[*nvrtc.CompileError](err); !ok || len(e.Diagnostics) != 1 || e.Diagnostics[0].Line != warnings+1 {
		t.Errorf("got %.300v", err)
	}
}

// The launchers stand in for a compiler that crashes, and one that never ends.
func TestCheckSourceOutlivesItsChild(t *testing.T) {
	cudatest.NVRTC(t)
	err := native.CheckSource(t.Context(), emptyKernel, native.Options{Launcher: []string{"sh", "-c", "echo last words; exit 7"}})
	if !errors.Is(err, nvrtc.ErrUnavailable) || !strings.Contains(err.Error(), "status 7\n    last words") {
		t.Errorf("a crash: %v", err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if err := native.CheckSource(ctx, emptyKernel, native.Options{Launcher: []string{"sh", "-c", "sleep 600"}}); err != context.DeadlineExceeded {
		t.Errorf("a hang: %v", err)
	}
}
