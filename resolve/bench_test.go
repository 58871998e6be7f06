//go:build unix

package resolve_test

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cacheon-go/cacheon/internal/ordered"
	"github.com/cacheon-go/cacheon/internal/testing/casefile"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/resolve"
)

// inspect opens, resolves and hashes a bundle.
func inspect(b *testing.B, name string) {
	bundle, err := manifest.Open(name)
	if err != nil {
		b.Fatal(err)
	}
	if _, err := resolve.Bundle(bundle, resolve.Options{}); err != nil || bundle.Hash() == "" {
		b.Fatal(err)
	}
}

// peerTimer prints the CPU seconds of one pass of the peer over the bundles, imports excluded.
const peerTimer = `
import sys, time, timeit
from cacheon.bundle_hash import content_hash
from cacheon.engine_tree import inspect_contribution
from cacheon.target_catalog import default_target_catalog
catalog = default_target_catalog()
def once():
    for path in sys.argv[1:]:
        inspect_contribution(path, catalog=catalog)
        content_hash(path)
once()
print(timeit.timeit(once, timer=time.process_time, number=10) / 10)
`

// cpuTime counts all threads and the system, so neither a second core nor a
// busy machine flatters a result.
func cpuTime() time.Duration {
	var u syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &u)
	return time.Duration(u.Utime.Nano() + u.Stime.Nano())
}

// BenchmarkVersusPeer compares the CPU time of each side over the starter
// bundles. CACHEON_PEER names a checkout of the peer.
func BenchmarkVersusPeer(b *testing.B) {
	peer := os.Getenv("CACHEON_PEER")
	if peer == "" {
		b.Skip("CACHEON_PEER is not set")
	}
	root, err := filepath.Abs("../examples/bundles")
	if err != nil {
		b.Fatal(err)
	}
	dirs, _ := filepath.Glob(filepath.Join(root, "*", "manifest.toml"))
	for i := range dirs {
		dirs[i] = filepath.Dir(dirs[i])
	}
	// The two take turns of about equal length, so that a drift in the machine's speed falls on both.
	const passes = 300
	var ours, theirs, ratios []float64
	for b.Loop() {
		cmd := exec.Command(cmp.Or(os.Getenv("CACHEON_PYTHON"), "python3"), append([]string{"-c", peerTimer}, dirs...)...)
		cmd.Dir, cmd.Stderr = peer, os.Stderr
		out, err := cmd.Output()
		if err != nil {
			b.Fatal(err)
		}
		their, err := strconv.ParseFloat(strings.TrimSpace(string(out)), 64)
		if err != nil {
			b.Fatal(err)
		}
		start := cpuTime()
		for _, dir := range slices.Repeat(dirs, passes) {
			inspect(b, dir)
		}
		our := (cpuTime() - start).Seconds() / passes
		ours, theirs, ratios = append(ours, our), append(theirs, their), append(ratios, their/our)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(ordered.Median(theirs)*1e6/float64(len(dirs)), "peer-µs/bundle")
	b.ReportMetric(ordered.Median(ours)*1e6/float64(len(dirs)), "µs/bundle")
	b.ReportMetric(ordered.Median(ratios), "x-peer")
}

// BenchmarkGrowth reports the CPU time for ten times the files or bytes, as a
// multiple of the time for the smaller bundle. Linear growth gives 10.
func BenchmarkGrowth(b *testing.B) {
	for _, c := range []struct {
		name         string
		packed       bool
		small, large [2]int // files, and functions in each
	}{
		{"files=400,4000/folder", false, [2]int{400, 5}, [2]int{4000, 5}},
		{"files=400,4000/package", true, [2]int{400, 5}, [2]int{4000, 5}},
		{"bytes=0.7MB,7MB/folder", false, [2]int{10, 1000}, [2]int{10, 10000}},
		{"bytes=0.7MB,7MB/package", true, [2]int{10, 1000}, [2]int{10, 10000}},
	} {
		b.Run(c.name, func(b *testing.B) {
			names := [2]string{grow(b, c.small[0], c.small[1], c.packed), grow(b, c.large[0], c.large[1], c.packed)}
			var total [2]time.Duration
			for b.Loop() {
				for i, name := range names {
					start := cpuTime()
					inspect(b, name)
					total[i] += cpuTime() - start
				}
			}
			b.ReportMetric(float64(total[1])/float64(total[0]), "x-smaller")
		})
	}
}

// BenchmarkRows reports the CPU time for 1,000 rows that each list 190 interleaved
// values, as a multiple of the time for 100. Linear growth gives 10.
func BenchmarkRows(b *testing.B) {
	write := func(rows int) string {
		toml, files := "bundle_id = 'b'\nabi_version = 'cacheon-op-abi-v0'\n", map[string]string{"k.py": "def run(x, out): pass\n"}
		for i := range rows {
			var values []string
			for j := range 190 { // 200 would pass the limit on values
				values = append(values, strconv.Itoa(j*rows+i+1))
			}
			name := fmt.Sprintf("metadata/%d.json", i)
			files[name] = `{"capabilities": {"last_dim": [` + strings.Join(values, ",") + `]}}`
			toml += fmt.Sprintf("[[ops]]\nslot = 'activation.silu_and_mul'\nvariant = 'v%d'\nsource = 'k.py'\nentry = 'run'\nmetadata = %q\n", i, name)
		}
		return casefile.Of(toml, files).Dir(b)
	}
	names := [2]string{write(100), write(1000)}
	var total [2]time.Duration
	for b.Loop() {
		for i, name := range names {
			start := cpuTime()
			inspect(b, name)
			total[i] += cpuTime() - start
		}
	}
	b.ReportMetric(total[1].Seconds()/float64(b.N), "s")
	b.ReportMetric(float64(total[1])/float64(total[0]), "x-smaller")
}

// grow writes a bundle whose entry imports every other file.
func grow(b *testing.B, files, functions int, packed bool) string {
	var text, imports strings.Builder
	for i := range files - 2 {
		fmt.Fprintf(&imports, "import k.d%d.m%d\n", i/20, i)
		fmt.Fprintf(&text, "-- k/d%d/m%d.py --\n", i/20, i)
		for j := range functions {
			fmt.Fprintf(&text, "def f%05d(x, out):\n    out.copy_(x[:, :%05d0.0] * x.sum(-1) + %04d.5) # scale it\n", j, j, i)
		}
	}
	name := casefile.Parse(siluRow + "-- k/a.py --\n" + imports.String() + "def run(x, out): pass\n" + text.String()).Dir(b)
	if !packed {
		return name
	}
	tree, err := manifest.OpenTree(name)
	if err != nil {
		b.Fatal(err)
	}
	var archive bytes.Buffer
	if err := cmp.Or(tree.Pack(&archive), os.WriteFile(name+".tar.gz", archive.Bytes(), 0o644)); err != nil {
		b.Fatal(err)
	}
	return name + ".tar.gz"
}
