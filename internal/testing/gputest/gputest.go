// Package gputest gates the tests that need an NVIDIA GPU.
package gputest

import (
	"os"
	"testing"
)

// Require skips the test unless this machine has an NVIDIA GPU. With
// CACHEON_REQUIRE_GPU=1 it fails the test instead.
func Require(t testing.TB) {
	t.Helper()
	for _, node := range []string{"/dev/nvidiactl", "/proc/driver/nvidia/version", "/dev/dxg"} {
		if _, err := os.Stat(node); err == nil {
			return
		}
	}
	Missing(t, "no NVIDIA GPU")
}

// Missing skips the test for want of something that GPU tests need, such as
// NVRTC or Triton. With CACHEON_REQUIRE_GPU=1 it fails the test instead.
func Missing(t testing.TB, reason any) {
	t.Helper()
	if os.Getenv("CACHEON_REQUIRE_GPU") == "1" {
		t.Fatalf("CACHEON_REQUIRE_GPU=1, but: %v", reason)
	}
	t.Skip(reason)
}
