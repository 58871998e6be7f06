package scan_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/testing/casefile"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/scan"
	"github.com/google/go-cmp/cmp"
)

const (
	entry  = "def run(x, out): pass\n"
	kernel = "import triton\n@triton.jit\ndef k(D): triton.next_power_of_2(D)\n"
)

func TestOptions(t *testing.T) {
	const clean, violated, broken = scan.Clean, scan.Violated, scan.Broken
	type outcome struct {
		Default, Parity, Strict scan.Verdict
		GateFails               bool
	}
	for name, c := range map[string]struct {
		source, manifest string
		want             outcome
	}{
		"nothing":                 {entry, siluManifest, outcome{clean, clean, clean, false}},
		"banned import":           {"import socket\n" + entry, siluManifest, outcome{violated, violated, violated, true}},
		"renamed import":          {"from torch import load\n" + entry, siluManifest, outcome{violated, clean, violated, true}},
		"dead kernel":             {kernel + entry, siluManifest, outcome{broken, clean, broken, false}},
		"live kernel":             {kernel + "def run(x, out): k[1](3)\n", siluManifest, outcome{broken, broken, broken, true}},
		"graph hazard":            {"def run(x, out): x.item()\n", siluManifest, outcome{clean, clean, violated, false}},
		"newer Python":            {"type A[T = int] = T\n" + entry, siluManifest, outcome{clean, violated, violated, true}},
		"long sum":                {entry + "y = x" + strings.Repeat("+x", 300), siluManifest, outcome{clean, clean, clean, false}},
		"sum too long for intake": {entry + "y = x" + strings.Repeat("+x", 325), siluManifest, outcome{clean, violated, violated, true}},
		"setup hook":              {entry, siluManifest + "setup = \"run\"\n", outcome{clean, violated, violated, true}},
		"manifest with a BOM":     {entry, "\ufeff" + siluManifest, outcome{violated, violated, violated, true}},
	} {
		b := load(t, map[string]string{"kernels/act.py": c.source, "manifest.toml": c.manifest})
		report := run(t, b, scan.Options{})
		got := outcome{report.Verdict, run(t, b, scan.Options{Parity: true}).Verdict, run(t, b, scan.Options{Strict: true}).Verdict,
			report.Problems().ForValidator().Err() != nil}
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestFileKinds(t *testing.T) {
	for name, allowed := range map[string]bool{
		"docs/README": true, "LICENSE-MIT": true, "a/manifest.toml": true, "a/metadata/b/c.json": true,
		"kernels/._act.py": true, "a/__pycache__/b.so": true, "a/.git/config": true, ".git": true,
		".py": false, "a.PY": false, "a.pyo": false, "metadata.json": false, "metadata/a.txt": false, ".DS_Store": false,
		"README.so": false, "LICENSE.cu": false, "a.diff": false, "kernels/act.py:x": false, "._d/a.txt": false,
	} {
		var want []string
		if !allowed {
			want = []string{name + ":000 file-kind"}
		}
		b := load(t, map[string]string{"kernels/act.py": entry, name: "import socket\n"})
		if diff := cmp.Diff(want, describe(run(t, b, scan.Options{SourcesOnly: true}))); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestNamesThatCannotBePublished(t *testing.T) {
	for name, want := range map[string]string{
		"a/.gitignore": "a/.gitignore:000 file-name", "_vendor/a.py": "_vendor:000 file-name", "kernels/act/a.py": "kernels/act.py:000 file-order",
	} {
		b := load(t, map[string]string{"kernels/act.py": entry, name: ""})
		report := run(t, b, scan.Options{})
		if diff := cmp.Diff([]string{want}, describe(report)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
		if report.Verdict != scan.Clean || report.Problems().ForValidator().Err() == nil || run(t, b, scan.Options{Parity: true}).Verdict != scan.Clean {
			t.Errorf("%s must scan clean, as in the validator, yet fail a gate: %v", name, report.Problems())
		}
	}
}

func TestSourceThatIsNotPython(t *testing.T) {
	b := load(t, map[string]string{"manifest.toml": strings.Replace(siluManifest, "kernels/act.py", "README", 1), "README": entry})
	if diff := cmp.Diff([]string{"README:000 file-kind"}, describe(run(t, b, scan.Options{}))); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestSavedForms(t *testing.T) {
	for src, want := range map[string]string{
		"\ufeff" + entry:                          "byte order mark",
		"\xff\xfed\x00e\x00f\x00":                 "UTF-16",
		"# caf\xe9\n" + entry:                     "byte 0xe9 is invalid (line 1)",
		"# coding: cp1252\n# café\n" + entry:      "coding line",
		entry + "\x1a":                            "U+001A",
		entry + strings.Repeat("1+", 20000) + "1": "the limit is 9900",
	} {
		report := run(t, load(t, map[string]string{"kernels/act.py": src}), scan.Options{})
		if len(report.Findings) != 1 || report.Verdict != scan.Violated || !strings.Contains(report.Findings[0].Message, want) {
			t.Errorf("%.40q: want one violation that says %q, got %v", src, want, report.Problems())
		}
	}
}

func TestFindingsAreBounded(t *testing.T) {
	// Findings that the validator misses must not crowd out one that it sees.
	src := "import torch as t\n" + strings.Repeat("t.load\n", 1000) + strings.Repeat("open()\n", 1000) + entry
	b := load(t, map[string]string{"kernels/act.py": src})
	got := []int{len(run(t, b, scan.Options{}).Findings), len(run(t, b, scan.Options{Parity: true}).Findings)}
	if diff := cmp.Diff([]int{400, 200}, got); diff != "" {
		t.Errorf("findings by default and under parity (-want +got):\n%s", diff)
	}
}

func TestUnresolvedNamesMakeKernelsReachable(t *testing.T) {
	files := map[string]string{"kernels/act.py": "from m0 import k\ndef run(x, out): k[1](3)\n", "m100.py": kernel}
	for i := range 100 {
		files[fmt.Sprintf("m%d.py", i)] = fmt.Sprintf("from m%d import k\n", i+1)
	}
	if diff := cmp.Diff([]string{"m100.py:003 host-helper"}, describe(run(t, load(t, files), scan.Options{SourcesOnly: true}))); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestJSON(t *testing.T) {
	report := run(t, load(t, map[string]string{"kernels/act.py": kernel + "import ssl\n" + entry}), scan.Options{})
	data, err := json.Marshal(report)
	var back scan.Report
	if err := errors.Join(err, json.Unmarshal(data, &back)); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(report, &back); diff != "" || strings.Count(string(data), `"kind":"broken_kernel","reachable":false`) != 1 {
		t.Errorf("%s\nafter a round trip (-want +got):\n%s", data, diff)
	}
}

func TestCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := scan.Bundle(ctx, load(t, map[string]string{"kernels/act.py": entry}), scan.Options{}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestOnlyNodesHaveGraphHazards(t *testing.T) {
	for slot, want := range map[string]bool{"model.norm": true, "tree_cache": false} {
		text := "bundle_id = 'b'\nabi_version = 'cacheon-op-abi-v0'\n[[ops]]\nsource = 'k.py'\nentry = 'run'\nslot = '" + slot + "'\n"
		b := casefile.Of(text, map[string]string{"k.py": "def run(x):\n    return x.size.item()\n"}).Bundle(t)
		if r, err := scan.Bundle(t.Context(), b, scan.Options{}); err != nil || r.Problems().Has("graph-hazard") != want {
			t.Errorf("%s: %+v, %v", slot, r, err)
		}
	}
}

func TestParityStopsAtAManifestThatThePinnedRulesRefuse(t *testing.T) {
	b := casefile.Of("dep_patches = []\n"+siluManifest, map[string]string{"kernels/act.py": "import socket\n" + entry}).Bundle(t)
	for _, parity := range []bool{false, true} {
		list := run(t, b, scan.Options{Catalog: catalog.Current(), Parity: parity}).Problems()
		inPython := slices.ContainsFunc(list, func(p problem.Problem) bool { return p.Path == "kernels/act.py" })
		if !list.Has("manifest_field") || inPython == parity {
			t.Errorf("with Parity %v: %v", parity, list)
		}
	}
}
