package intake_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/cacheon-go/cacheon/intake"
	"github.com/cacheon-go/cacheon/intake/internal/sample"
	"github.com/cacheon-go/cacheon/internal/testing/torchtest"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/python"
	"github.com/cacheon-go/cacheon/verify/runner"
)

// summary gives the decision, then each failed gate with its first code.
func summary(t *testing.T, req intake.Request, opts intake.Options) (string, *intake.Report) {
	t.Helper()
	r, err := intake.Check(t.Context(), req, opts)
	if err != nil {
		t.Fatal(err)
	}
	text := string(r.Decision)
	for _, g := range r.Gates {
		if g.Status == intake.GateFailed {
			text += fmt.Sprintf(" %s:%s", g.Name, g.Problems.Errors()[0].Code)
			if g.Next == "" {
				t.Errorf("the failed gate %s names no next step", g.Name)
			}
		}
	}
	return text, r
}

func request(t *testing.T, files fstest.MapFS) intake.Request {
	t.Helper()
	b, err := manifest.Load(files)
	if err != nil {
		t.Fatal(err)
	}
	return intake.Request{Bundle: b, Author: "alice"}
}

func withoutPython(t *testing.T) *runner.Runner {
	r := runner.New(runner.Options{Python: python.FindOptions{Path: filepath.Join(t.TempDir(), "none")}})
	t.Cleanup(func() { r.Close() })
	return r
}

const brokenKernel = `
import triton
import triton.language as tl

@triton.jit
def kernel(p, D: tl.constexpr):
    tl.store(p + tl.arange(0, triton.next_power_of_2(D)), 0)
`

func TestStaticGates(t *testing.T) {
	edit := func(file, prefix, suffix string) fstest.MapFS {
		files := sample.Of(1).FS()
		files[file].Data = []byte(prefix + string(files[file].Data) + suffix)
		return files
	}
	with := func(name string) fstest.MapFS {
		files := sample.Of(1).FS()
		files[name] = &fstest.MapFile{}
		return files
	}
	tokenRange := edit("manifest.toml", "", "metadata = \"metadata/m.json\"\n")
	tokenRange["metadata/m.json"] = &fstest.MapFile{Data: []byte(`{"graph_safe": true, "capabilities": {"num_tokens": {"min": 1, "max": 4096}}}`)}
	for _, tt := range []struct {
		name  string
		files fstest.MapFS
		opts  intake.Options
		want  string
	}{
		{"clean", sample.Of(1).FS(), intake.Options{}, "NO_DECISION"},
		{"byte order mark", edit("manifest.toml", "\ufeff", ""), intake.Options{}, "FAIL resolve:manifest_syntax"},
		{"closed, and scanned all the same", sample.Bundle{Slot: "norm.rmsnorm", Extra: "import socket\n"}.FS(), intake.Options{}, "FAIL arena:target_unavailable scan:import"},
		{"a name that cannot be unpacked", with("x.pyc/README"), intake.Options{}, "FAIL package:archive_invalid"},
		{"a name that cannot be published", with(".gitignore"), intake.Options{}, "FAIL scan:file-name"},
		{"names that sort in two ways", with("k/README"), intake.Options{}, "FAIL scan:file-order"},
		{"dead broken kernel", edit("k.py", "", brokenKernel), intake.Options{}, "NO_DECISION"},
		{"dead broken kernel, strict", edit("k.py", "", brokenKernel), intake.Options{Strict: true}, "FAIL scan:host-helper"},
		{"reachable broken kernel", edit("k.py", "", "    kernel[(1,)](out, 100)\n"+brokenKernel), intake.Options{}, "FAIL scan:host-helper"},
		{"a domain that the arena never calls", tokenRange, intake.Options{}, "FAIL graphs:graph_member_not_applicable"},
	} {
		tt.opts.Runner = withoutPython(t)
		got, r := summary(t, request(t, tt.files), tt.opts)
		if got != tt.want {
			t.Errorf("%s: got %q, want %q", tt.name, got, tt.want)
		}
		for _, name := range []string{"replay", "copy", "verify"} {
			if g := r.Gate(name); g.Status != intake.GateNotRun || g.Note == "" {
				t.Errorf("%s: %+v", tt.name, g)
			}
		}
	}
}

func TestAReportServesAsAScreen(t *testing.T) {
	var rules intake.Rules
	for _, tt := range []struct {
		bundle         sample.Bundle
		reason, detail string
	}{
		{sample.Of(1), "screen_retry", ""},
		{sample.Bundle{Extra: "import socket\n"}, "screen_rejected", "[import]"},
	} {
		_, report := summary(t, tt.bundle.Request("alice", 1), intake.Options{Runner: withoutPython(t)})
		s := queued()
		s.Hash = report.Hash
		got, err := rules.Record(s, report.ScreenResult())
		if err != nil || got.Reason != tt.reason || !strings.Contains(got.Detail, tt.detail) {
			t.Errorf("got %+v, %v; want %s", got.Disposition, err, tt.reason)
		}
	}
}

func TestHistoryGates(t *testing.T) {
	var rules intake.Rules
	earlier, _, err := rules.Admit(t.Context(), sample.Of(1).Request("alice", 1))
	if err != nil {
		t.Fatal(err)
	}
	earlier = recordAll(t, rules, earlier, sample.Fail("candidate_slower"))
	opts := intake.Options{Runner: withoutPython(t), Related: func(context.Context, intake.Submission) ([]intake.Submission, error) {
		return []intake.Submission{earlier}, nil
	}}
	renamed := sample.Of(1).FS()
	renamed["k.py"].Data = []byte(strings.ReplaceAll(string(renamed["k.py"].Data), "t3", "partial"))
	disguised := request(t, renamed)
	disguised.Author = "bob"
	for _, tt := range []struct {
		req    intake.Request
		parity bool
		want   string
	}{
		{sample.Of(2).Request("bob", 0), false, "NO_DECISION"},
		{sample.Of(1, 2).Request("alice", 0), false, "NO_DECISION"},
		{sample.Of(1).Request("alice", 0), false, "FAIL replay:duplicate_of"},
		{sample.Of(1).Request("bob", 0), true, "FAIL replay:duplicate_of copy:validator_copy"},
		{disguised, false, "FAIL copy:copy"},
		{disguised, true, "NO_DECISION"},
	} {
		opts.Rules.Parity = tt.parity
		if got, r := summary(t, tt.req, opts); got != tt.want || r.Gate("copy").Status == intake.GateNotRun {
			t.Errorf("%s, parity %v: got %q, want %q", tt.req.Author, tt.parity, got, tt.want)
		}
	}
}

func TestBothAnswers(t *testing.T) {
	r := runner.New(runner.Options{Python: python.FindOptions{Path: torchtest.Interpreter(t).Path}})
	defer r.Close()
	opts := intake.Options{Runner: r, Verify: verify.Options{Device: verify.CPU}}

	// The validator's cases are all two-dimensional, so it passes this kernel.
	files := sample.Of().FS()
	files["k.py"].Data = []byte("import torch\n\ndef run(x, out):\n    d = x.shape[1] // 2\n    out.copy_(torch.nn.functional.silu(x[:, :d]) * x[:, d:])\n")
	got, report := summary(t, request(t, files), opts)
	if note := report.Gate("verify").Note; !strings.HasPrefix(got, "FAIL verify:") || !strings.Contains(note, "FAIL (the validator alone: NUMERICAL_PASS)") {
		t.Errorf("got %q: %s", got, note)
	}
	opts.Rules.Parity = true
	if got, report := summary(t, request(t, files), opts); got != "PASS" || !report.OK || report.Gate("graphs").Status != intake.GateNotRun {
		t.Errorf("with parity: %q, %+v", got, report.Gates)
	}

	// Importing this would make a folder, but the scan comes first.
	mark := filepath.Join(t.TempDir(), "ran")
	if got, _ := summary(t, sample.Bundle{Extra: fmt.Sprintf("import os, socket\nos.mkdir(%q)\n", mark)}.Request("alice", 0), opts); got != "FAIL scan:import" {
		t.Error(got)
	}
	if _, err := os.Stat(mark); err == nil {
		t.Error("a refused bundle was run")
	}
}

func TestAdmitRefusesBadRequests(t *testing.T) {
	for want, edit := range map[string]func(*intake.Request){
		"needs an author": func(r *intake.Request) { r.Author = " " },
		"white space":     func(r *intake.Request) { r.Author = "alice\r" },
		"64 hex digits":   func(r *intake.Request) { r.Hash = "abc" },
		"negative":        func(r *intake.Request) { r.Arrival.Event = -1 },
		"UTF-8":           func(r *intake.Request) { r.Payment = "\xff" },
		"nowhere":         func(r *intake.Request) { r.Bundle, r.Path = nil, "nowhere" },
	} {
		req := sample.Of(1).Request("alice", 1)
		edit(&req)
		if _, _, err := (intake.Rules{}).Admit(t.Context(), req); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
