package runner_test

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/cacheon-go/cacheon/internal/testing/sweep"
	"github.com/cacheon-go/cacheon/verify"
)

type footprint struct{ goroutines, descriptors, mappings, processes, heapKiB int }

func descendants(pid string) (n int) {
	lists, _ := filepath.Glob("/proc/" + pid + "/task/*/children")
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		for child := range strings.FieldsSeq(string(children)) {
			n += 1 + descendants(child)
		}
	}
	return n
}

func measure() footprint {
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	fds, _ := os.ReadDir("/proc/self/fd")
	maps, _ := os.ReadFile("/proc/self/maps")
	return footprint{runtime.NumGoroutine(), len(fds), strings.Count(string(maps), " rw-s "), descendants("self"), int(stats.HeapAlloc >> 10)}
}

// TestNothingIsLeftOver verifies right, wrong, raising and dying bundles in
// turn: 1,000 of them with CACHEON_LONG=1.
func TestNothingIsLeftOver(t *testing.T) {
	bundles := 8
	if sweep.Long() {
		bundles = 1000
	}
	bodies := []string{"out.copy_(torch.nn.functional.silu(gate) * up)", "out.zero_()", "raise ValueError", "os._exit(1)"}
	one := func(i int) {
		body := bodies[i%len(bodies)]
		b := inline(t, "activation.silu_and_mul", "", `{"max_last_dim": 2048}`, "import os, torch\ndef run(x, out):\n    gate, up = x.chunk(2, -1)\n    "+body)
		r := verifyBundle(t, b, verify.Options{Device: verify.CPU, Seed: int64(i), Parity: i%25 != 0})
		if want := body == bodies[0]; r.Outcome.Passed() != want || !want && r.Outcome != verify.Fail {
			t.Fatalf("bundle %d:\n%s", i, show(r))
		}
	}
	for i := range bodies {
		one(i)
	}
	time.Sleep(100 * time.Millisecond)
	before := measure()
	for i := range bundles {
		one(i)
	}
	for deadline := time.Now().Add(10 * time.Second); ; time.Sleep(50 * time.Millisecond) {
		after := measure()
		if after.goroutines <= before.goroutines && after.descriptors <= before.descriptors && after.mappings <= before.mappings &&
			after.processes <= before.processes && after.heapKiB <= before.heapKiB+1024 {
			t.Logf("before %+v; after %d bundles %+v", before, bundles, after)
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("before %+v; after %d bundles %+v", before, bundles, after)
		}
	}
}
