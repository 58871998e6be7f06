// Package torchtest gives tests a Python with Torch. Without one a test is
// skipped, or fails if CACHEON_REQUIRE_TORCH=1 (likewise for TRITON and SGLANG).
package torchtest

import (
	"context"
	"os"
	"sync"
	"testing"

	"github.com/cacheon-go/cacheon/verify/python"
)

var (
	find = sync.OnceValues(func() (*python.Interpreter, error) {
		in, err := python.Find(context.Background(), python.FindOptions{Triton: true})
		if err != nil {
			return python.Find(context.Background(), python.FindOptions{})
		}
		return in, nil
	})
	sglang = sync.OnceValues(func() (*python.Interpreter, error) {
		return python.Find(context.Background(), python.FindOptions{SGLang: true})
	})
	pool = sync.OnceValue(func() *python.Pool {
		in, _ := find()
		return python.NewPool(in, python.Options{})
	})
)

// Find returns the tests' interpreter, which has Triton if any has. The error
// is for callers that have no test to skip.
func Find() (*python.Interpreter, error) { return find() }

// Interpreter returns the tests' interpreter.
func Interpreter(t testing.TB) *python.Interpreter {
	t.Helper()
	in, err := find()
	if err != nil {
		missing(t, "CACHEON_REQUIRE_TORCH", err)
	}
	return in
}

// Pool returns the pool that all tests of a package share, so that Torch is
// imported once. Do not close it: it cleans up when the test binary exits.
func Pool(t testing.TB) *python.Pool {
	t.Helper()
	Interpreter(t)
	return pool()
}

// TritonPool is [Pool] for a test that needs Triton too.
func TritonPool(t testing.TB) *python.Pool {
	t.Helper()
	if !Interpreter(t).Triton {
		missing(t, "CACHEON_REQUIRE_TRITON", python.ErrNoTriton)
	}
	return pool()
}

// NeedSGLang skips a test that needs SGLang where there is none.
func NeedSGLang(t testing.TB) {
	t.Helper()
	if _, err := sglang(); err != nil {
		missing(t, "CACHEON_REQUIRE_SGLANG", err)
	}
}

func missing(t testing.TB, variable string, err error) {
	t.Helper()
	if os.Getenv(variable) == "1" {
		t.Fatalf("%s=1, but: %v", variable, err)
	}
	t.Skip(err)
}
