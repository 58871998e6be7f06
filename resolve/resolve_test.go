package resolve_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/testing/casefile"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/resolve"
	"github.com/google/go-cmp/cmp"
)

// siluRow is a manifest of six lines that ends inside its row.
const siluRow = `-- manifest.toml --
bundle_id = "b"
abi_version = "cacheon-op-abi-v0"
[[ops]]
slot = "activation.silu_and_mul"
source = "k/a.py"
entry = "run"
`

const anyEntry = "-- k/a.py --\ndef run(*args): pass\n"

// brief lists problems as "severity code path:line".
func brief(list problem.List) string {
	var lines []string
	for _, p := range list {
		lines = append(lines, fmt.Sprintf("%s %s %s:%d", p.Severity, p.Code, p.Path, p.Line))
	}
	return strings.Join(lines, "; ")
}

func TestProblems(t *testing.T) {
	const patch = "--- a/flashinfer/data/csrc/fused_moe/x.cu\n+++ b/flashinfer/data/csrc/fused_moe/x.cu\n@@ -1 +1 @@\n-a\n+b\n"
	step := func(name string) string {
		return "-- rebuild.json --\n{\"steps\": [\n{\"type\": \"repo_python\", \"path\": \"" + name + "\"}]}\n"
	}
	slot := func(id string) string { return strings.Replace(siluRow, "activation.silu_and_mul", id, 1) }
	for _, c := range []struct{ name, text, want, says string }{
		{"clean", siluRow + anyEntry, "", ""},
		{"all faults at once", siluRow + "setup = \"run\"\ndtype = 1\nmetadata = \"m.json\"\n-- k/a.py --\nfrom . import gone\ndef run(x, out): eval\n" +
			"-- m.json --\n{\n\"capabilities\": {\n\"Quant\": \"nvfp4\"}}\n" + step("build_cuda_ext.py"),
			"error source_invalid k/a.py:1; error source_invalid k/a.py:2; error domain_empty m.json:3; warning row_never_runs m.json:3; " +
				"error setup_forbidden manifest.toml:7; error feature_not_allowed manifest.toml:8; error feature_incomplete rebuild.json:2", "write dtypes"},
		{"newer slot", slot("sampler.top_p") + anyEntry, "error target_unregistered manifest.toml:4", "may be out of date"},
		{"newer target", siluRow + "[competition]\ntarget = \"sampler\"\nmode = \"slot\"\n" + anyEntry, "error target_unregistered manifest.toml:8", "may be out of date"},
		{"retired target in an arena", siluRow + "[competition]\ntarget = \"activation.silu_and_mul\"\nmode = \"slot\"\narena = \"glm53-b300-node-v1\"\n" + anyEntry, "error target_unregistered manifest.toml:8", "has retired it"},
		{"target in upper case", slot("Norm.RMSNorm") + anyEntry, "error target_unregistered manifest.toml:4", `write "norm.rmsnorm"`},
		{"symlink", "symlink: README -> k/a.py\n" + siluRow + anyEntry, "error tree_invalid README:0", ""},
		{"symlink in a cache", "symlink: .git/x -> y\n" + siluRow + anyEntry, "error tree_invalid .git/x:0", ""},
		{"values of no call", siluRow + "dtypes = [\"half\", \"bf16\"]\narchitectures = [\"sm90a\"]\n" + anyEntry,
			"warning value_unknown manifest.toml:7; warning value_unknown manifest.toml:8", "dtype half"},
		{"field of no live call", siluRow + "metadata = \"m.json\"\n" + anyEntry + "-- m.json --\n{\"capabilities\": {\"last_dim\": 8,\n\"num_tokens\": 1}}\n",
			"warning row_never_runs m.json:2", "num_tokens"},
		{"prepare unused", siluRow + "prepare = \"run\"\n" + anyEntry, "warning prepare_unused manifest.toml:7", ""},
		{"prepare missing", slot("moe.fused_experts") + anyEntry, "warning prepare_missing manifest.toml:3", ""},
		{"prepare's arguments", slot("moe.fused_experts") + "prepare = \"p\"\n" + anyEntry + "def p(w): pass\n", "warning entry_signature k/a.py:2", "def p(w13, w2)"},
		{"unknown override", siluRow + "base_kernel = \"x\"\n" + anyEntry, "warning override_unknown manifest.toml:7", ""},
		{"override without its reference", slot("moe.fused_experts") + "base_kernel = \"nvfp4_moe_megakernel\"\noverride_point = \"gemm1_epilogue\"\n" + anyEntry,
			"warning entry_undefined manifest.toml:6", "run_ref"},
		{"two patches to one file", slot("collective.moe_finalize_ar_rmsnorm") + "[[dep_patches]]\ntarget = \"flashinfer\"\npath = \"a.patch\"\n[[dep_patches]]\ntarget = \"flashinfer\"\npath = \"b.diff\"\n" +
			anyEntry + "-- a.patch --\n" + patch + "-- b.diff --\n" + patch + step("apply_dep_patch.py"), "warning build_refused b.diff:1", "a.patch"},
		{"patch with CRLF", slot("collective.moe_finalize_ar_rmsnorm") + "[[dep_patches]]\ntarget = \"flashinfer\"\npath = \"a.patch\"\n" +
			anyEntry + "-- a.patch --\n" + strings.ReplaceAll(patch, "\n", "\r\n") + step("apply_dep_patch.py"), "warning build_refused a.patch:0", "LF line ends"},
		{"native module's name", siluRow + "cuda_sources = [\"my-k.cu\"]\n" + anyEntry + "-- my-k.cu --\n" + step("build_cuda_ext.py"), "warning build_refused manifest.toml:7", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			_, list := judge(t, casefile.Parse(c.text).FS(), false)
			if got := brief(list); got != c.want || !strings.Contains(fmt.Sprintf("%#v", list), strings.ReplaceAll(c.says, `"`, `\"`)) {
				t.Errorf("got %s\nwant %s, saying %q\n%#v", got, c.want, c.says, list)
			}
		})
	}
}

func TestEntry(t *testing.T) {
	const undefined, signature = "warning entry_undefined manifest.toml:6", "warning entry_signature "
	for source, want := range map[string]string{
		"def run(x, out): pass":                                 "",
		"def run(x, /, out, n=1, *, m=2, **k): pass":            "",
		"def run(x, *rest): pass":                               "",
		"def Run(x, out): pass":                                 undefined,
		"class K:\n  def run(self, x): pass":                    undefined,
		"print(run)":                                            undefined,
		"def run(x): pass":                                      signature + "k/a.py:1",
		"def run(x, out, eps): pass":                            signature + "k/a.py:1",
		"def run(x, out, *, eps): pass":                         signature + "k/a.py:1",
		"async def run(x, out): pass":                           signature + "k/a.py:1",
		"run = lambda x: x":                                     signature + "k/a.py:1",
		"def f(x): pass\nrun = f":                               signature + "k/a.py:1",
		"import triton as t\n@t.jit\ndef run(x, out): pass":     signature + "k/a.py:3",
		"import torch\n@torch.no_grad()\ndef run(x): pass":      signature + "k/a.py:3",
		"@adapt\ndef run(x): pass":                              "",
		"def run(x): pass\nrun = adapt(run)":                    "",
		"run = print":                                           "",
		"a = run\nrun = a":                                      "",
		"def __getattr__(name): pass":                           "",
		"from torch import *":                                   "",
		"from torch import add as run":                          "",
		"from .b import f as run\n-- k/b.py --\ndef f(x): pass": signature + "k/b.py:1",
		"from .b import run\n-- k/b.py --":                      undefined,
		"from .b import *\n-- k/b.py --\nrun = 1":               "",
		"from .b import *\n-- k/b.py --\nother = 1":             undefined,
		"from b import run\n-- k/b.py --\nrun = 1":              "warning import_unresolved k/a.py:1",
	} {
		_, list := judge(t, casefile.Parse(siluRow+"-- k/a.py --\n"+source+"\n").FS(), false)
		if got := brief(list); got != want {
			t.Errorf("%q: got %q, want %q", source, got, want)
		}
	}
}

func TestStartersResolveWithoutWarnings(t *testing.T) {
	for _, name := range []string{"silu_torch", "silu_triton", "experts_torch", "prefill_torch", "epilogue_torch"} {
		b, err := manifest.Open("../examples/bundles/" + name)
		if err == nil {
			_, err = resolve.Bundle(b, resolve.Options{Parity: true, Strict: true})
		}
		if err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestBuildRefusalIsForetold(t *testing.T) {
	c := casefile.Read(t, "testdata/bundles/patch-outside-allowed-folder.txtar")
	if _, list := judge(t, c.FS(), false); !list.ForValidator().Errors().Has("build_refused") {
		t.Errorf("got %v", list)
	}
}

// The outcomes were measured on the peer's build.
func TestBrokenRewriteIsForetold(t *testing.T) {
	const rest = "\ndef run(x, out): pass\n-- k/b.py --\n-- k/c.py --\n"
	for text, refused := range map[string]bool{
		"-- k/a.py --\ntry: import k.b\nexcept ImportError: pass":          true,
		"-- k/a.py --\nif a: pass\nelse : import os, k.b as b":             true,
		"-- k/a.py --\ntry: pass\nfinally: from . import b, c":             true,
		"prepare = false\n-- k/a.py --":                                    true,
		"-- k/a.py --\ntry:\n    import k.b\nexcept ImportError: pass":     false,
		"-- k/a.py --\ntry: import k.b as b\nexcept ImportError: pass":     false,
		"-- k/a.py --\ntry: import os.path, sys\nexcept OSError: pass":     false,
		"-- k/a.py --\ntry: from .b import x, y\nexcept ImportError: pass": false,
		"-- k/a.py --\nif retry: import k.b":                               false,
	} {
		if _, list := judge(t, casefile.Parse(siluRow+text+rest).FS(), false); list.ForValidator().Errors().Has("build_refused") != refused {
			t.Errorf("%q: got %v", text, list)
		}
	}
}

func TestPayloadIgnoresWhatTheValidatorDrops(t *testing.T) {
	digest := func(text string) string {
		r, err := resolve.Bundle(casefile.Parse(text).Bundle(t), resolve.Options{})
		if err != nil {
			t.Fatal(err)
		}
		return r.PayloadDigest
	}
	base := digest(siluRow + anyEntry)
	if digest(strings.Replace(siluRow, `"b"`, `"c" # renamed`, 1)+anyEntry+"-- k/unused.py --\n") != base {
		t.Error("a label or an unused file changes the payload")
	}
	if digest(siluRow+anyEntry+"-- k/__init__.py --\n") == base {
		t.Error("a file of the closure does not change the payload")
	}
}

func TestClaim(t *testing.T) {
	const shallow, deep = "collective.ar_residual_rmsnorm", "collective.moe_finalize_ar_rmsnorm"
	got, err := resolve.Claim{Slots: []string{deep, shallow, deep}, Features: []catalog.Feature{"rebuild:apply_dep_patch", "dep_patch:flashinfer"}}.Resolve(resolve.Options{})
	want := &resolve.Resolution{Rules: "2026-08", Notice: catalog.Default().Notice("collective.moe_epilogue.v1"),
		Target: "collective.moe_epilogue.v1", Mode: catalog.ModeAtomic, Members: []string{shallow, deep}, Inferred: true,
		Features: []catalog.Feature{"dep_patch:flashinfer", "entry", "rebuild:apply_dep_patch"}}
	if diff := cmp.Diff(want, got); diff != "" || err != nil {
		t.Errorf("%v\n%s", err, diff)
	}
	for code, claim := range map[string]resolve.Claim{
		"target_unregistered": {},
		"mode_mismatch":       {Target: deep, Mode: catalog.ModeAtomic, Slots: []string{deep}},
		"members_mismatch":    {Target: deep},
		"setup_forbidden":     {Slots: []string{deep}, Features: []catalog.Feature{"setup"}},
		"feature_not_allowed": {Slots: []string{deep}, Features: []catalog.Feature{"rebuild:other"}},
		"feature_incomplete":  {Slots: []string{deep}, Features: []catalog.Feature{"cuda_sources"}},
	} {
		_, err := claim.Resolve(resolve.Options{})
		if list, _ := errors.AsType[problem.List](err); len(list) != 1 || list[0].Code != code {
			t.Errorf("%+v: got %v, want %s", claim, err, code)
		}
	}
}

func TestRouteRefusesToGuess(t *testing.T) {
	rows := []manifest.Row{{Op: manifest.Op{Slot: "s"}}, {Op: manifest.Op{Slot: "s"}}}
	if row, err := resolve.Route(rows, "s", nil); row != nil || err != nil {
		t.Errorf("two rows match, and got %v, %v", row, err)
	}
	if _, err := resolve.Route(rows[:1], "s", manifest.Call{"tp": -1}); err == nil {
		t.Error("a bad call is routed")
	}
}
