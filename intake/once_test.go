package intake_test

import (
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/intake"
	"github.com/cacheon-go/cacheon/intake/internal/sample"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/resolve"
	"github.com/cacheon-go/cacheon/scan"
)

// allocations runs f, and counts the allocations that each function of this module
// makes, itself or through the standard library. A function that runs twice makes
// twice as many, so this counts calls with no hook in the code under test.
func allocations(f func()) map[string]int64 {
	const module = "github.com/cacheon-go/cacheon/"
	counts := map[string]int64{}
	add := func(sign int64) {
		runtime.GC() // The profile is two collections behind.
		runtime.GC()
		n, _ := runtime.MemProfile(nil, true)
		records := make([]runtime.MemProfileRecord, n+1000)
		n, _ = runtime.MemProfile(records, true)
		for _, r := range records[:n] {
			for frames, more := runtime.CallersFrames(r.Stack()), true; more; {
				var frame runtime.Frame
				frame, more = frames.Next()
				if name, ours := strings.CutPrefix(frame.Function, module); ours {
					if r.AllocBytes > 16*r.AllocObjects { // Smaller objects share blocks, and are not all seen.
						counts[name] += sign * r.AllocObjects
					}
					break
				}
			}
		}
	}
	add(-1)
	rate := runtime.MemProfileRate
	runtime.MemProfileRate = 1
	f()
	runtime.MemProfileRate = rate
	add(+1)
	return counts
}

func TestCheckDoesEachStepOnce(t *testing.T) {
	dir := t.TempDir()
	files := sample.Of(1).FS()
	if err := os.CopyFS(dir, files); err != nil {
		t.Fatal(err)
	}
	// Each step is known by a function that runs once in it, and that no cache spares.
	steps := map[string]string{
		"read":    "manifest.LoadTree",
		"load":    "manifest.New",
		"parse":   "internal/text/pyast.parse",
		"resolve": "resolve.Bundle",
		"scan":    "scan.newReport",
	}
	once := allocations(func() {
		b, err := manifest.Open(dir)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := resolve.Bundle(b, resolve.Options{}); err != nil {
			t.Fatal(err)
		}
		if _, err := scan.Bundle(t.Context(), b, scan.Options{SourcesOnly: true}); err != nil {
			t.Fatal(err)
		}
	})
	for _, parity := range []bool{false, true} {
		var report *intake.Report
		got := allocations(func() {
			_, report = summary(t, intake.Request{Path: dir}, intake.Options{Runner: withoutPython(t), Rules: intake.Rules{Parity: parity}})
		})
		if report.Verify == nil || len(report.Verify.Rows) == 0 {
			t.Fatalf("the verify gate did not get past admission: %+v", report.Gates)
		}
		for step, function := range steps {
			if times := float64(got[function]) / float64(once[function]); !(0.5 < times && times < 1.5) {
				t.Errorf("parity %v: the step %q ran %.1f times (%s made %d allocations, and makes %d in one run)", parity, step, times, function, got[function], once[function])
			}
		}
	}
}
