package main

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/cuda/nvrtc"
	"github.com/cacheon-go/cacheon/internal/testing/cudatest"
	"github.com/cacheon-go/cacheon/verify/native"
)

func TestMain(m *testing.M) {
	native.ServeIfChild(silu)
	if os.Getenv("CACHEON_TEST_MAIN") == "1" {
		main()
		return
	}
	os.Exit(m.Run())
}

func TestKernelCompiles(t *testing.T) {
	c := cudatest.NVRTC(t)
	if c.IncludeDir() == "" {
		cudatest.MissingNVRTC(t, "no toolkit headers")
	}
	if _, err := c.Compile(t.Context(), nvrtc.Program{Source: string(source), Arch: "sm_90"}); err != nil {
		t.Error(err)
	}
}

func TestGPUExample(t *testing.T) {
	cudatest.GPU(t)
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command(self)
	cmd.Env = append(os.Environ(), "CACHEON_TEST_MAIN=1")
	out, err := cmd.CombinedOutput()
	t.Logf("\n%s", out)
	if err != nil || !strings.Contains(string(out), "[PASS] activation.silu_and_mul dtype=bfloat16 graph=verified") {
		t.Errorf("the example did not pass: %v", err)
	}
}
