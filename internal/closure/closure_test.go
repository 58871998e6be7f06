package closure_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/cacheon-go/cacheon/internal/closure"
	"github.com/cacheon-go/cacheon/internal/testing/casefile"
	"github.com/cacheon-go/cacheon/internal/text/pyast"
	"github.com/cacheon-go/cacheon/manifest"
)

// bundle has the source k/a.py and the CUDA file k/fast.cu, and empty files beside them.
func bundle(t *testing.T, python, cuda string, others ...string) *manifest.Bundle {
	text := `-- manifest.toml --
bundle_id = "b"
abi_version = "cacheon-op-abi-v0"
ops = [{slot = "s", source = "k/a.py", entry = "run", cuda_sources = ["k/fast.cu", "k/h.cuh", "other.cu"]}]
-- k/a.py --
` + python + "\n-- k/fast.cu --\n" + cuda + "\n-- k/h.cuh --\n-- other.cu --\n"
	for _, name := range others {
		text += "-- " + name + " --\n"
	}
	return casefile.Parse(text).Bundle(t)
}

// refusedLines lists the lines of all findings.
func refusedLines(c *closure.Closure) string {
	var lines []int
	for _, f := range slices.Concat(c.Dynamic, c.Unreadable, c.Other) {
		lines = append(lines, f.Line)
	}
	return strings.Trim(fmt.Sprint(lines), "[]")
}

func TestImports(t *testing.T) {
	for _, c := range []struct{ source, files, want string }{
		{"import os.path", "k/__init__.py __init__.py u.py", "k/__init__.py"},
		{"def f():\n  import u", "u.py", "u.py"},
		{"import p", "p.py p/__init__.py", "p/__init__.py"},
		{"import p.q.r", "p/__init__.py p/q/r.py", "p/__init__.py p/q/r.py"},
		{"from p import q, name", "p/__init__.py p/q.py", "p/__init__.py p/q.py"},
		{"from . import b\nfrom .. import u", "k/b.py u.py", "k/b.py u.py"},
		{"import fast", "", ""},
		{"import p", "p/q.py", "refused"},
		{"import u.x", "u.py", "refused"},
		{"from u.x import y", "u.py", "refused"},
		{"from p import q, name", "p/q.py", "refused"},
		{"from p import *", "p/q.py", "refused"},
		{"from .gone import x", "", "refused"},
		{"from ... import u", "u.py", "refused"},
		{"from . import fast", "", "refused"},
		{"import fast.x", "", "refused"},
		{"from fast import f", "fast.py", "refused"},
	} {
		cl := closure.Of(bundle(t, c.source, "", strings.Fields(c.files)...))
		got := strings.Join(slices.DeleteFunc(slices.Clone(cl.Python), func(s string) bool { return s == "k/a.py" }), " ")
		if len(cl.Other) > 0 {
			got = "refused"
		}
		if got != c.want {
			t.Errorf("%q with %s: got %q, want %q", c.source, c.files, got, c.want)
		}
	}
}

func TestDynamicCode(t *testing.T) {
	const cute = "import cutlass.cute as cute\n"
	for source, want := range map[string]string{
		"x = eval\ncompile = 1\nre.compile(p)\nm.eval()":               "1 2 3 4",
		"x.eval\nf(eval=1)\n@torch.compile\ndef compile(): pass":       "",
		"import builtins\nfrom m import import_module\n'__import__'":   "1 2 3",
		"b'import_module'\nimport_module\nimport builtins.x":           "",
		"x = [\n  # type: rows\n]":                                     "2",
		"x = (":                                                        "1",
		"\uFEFFx = eval":                                               "1 1",
		cute + "cute.compile(f, 'text', o=x)":                          "",
		"from cutlass import cute as c\nc.compile(f)":                  "",
		"import cutlass.cute\ncutlass.cute.compile(f)":                 "2",
		cute + "cute.compile(f, options='x')\ncute.compile(*f)":        "2 3",
		cute + "cute.compile('f')\ncute.compile(f=f)":                  "2 3",
		cute + "cute.compile(f)\ndef g(cute): pass":                    "2",
		cute + "cute.compile(f)\nfrom m import *":                      "2",
		cute + "cute.compile(f)\nsetattr(a, 'b', 1)":                   "2",
		cute + "cute.compile(f)\nimport sys as s\ns.modules":           "2",
		cute + "cute.compile(f)\nnet.modules()\ng(cute=1)\nnet.cute.x": "",
	} {
		if got := refusedLines(closure.Of(bundle(t, source, ""))); got != want {
			t.Errorf("%q: refused lines %q, want %q", source, got, want)
		}
	}
	if c := closure.Of(bundle(t, cute+"cute.compile(f)", "", "cutlass/cute.py")); len(c.Dynamic) != 1 {
		t.Errorf("a cutlass of the bundle's own gives %v", c.Dynamic)
	}
}

func TestIncludes(t *testing.T) {
	for source, want := range map[string]string{
		"#include <a/b.h> // c\n # include\"h.cuh\" /* c */\n#include \"../k/h.cuh\"\r\n#include \"cute/x.hpp\"": "",
		"a\nb \\\r\n \\\n#include X\nc % d\n\n \\\n\t\\\n#include X\n%:include <a>":                              "7 10",
		"a \\\n\n#include X":                                           "3",
		"// #include X\n#includes X":                                   "",
		"/*\n#include X\n*/":                                           "2",
		"#inc\\\nlude X\n#include_next <a>\n%:include <a>":             "1 3 4",
		"#include <../a>\n#include </a>\n#include <a\\b>\n#include <>": "1 2 3 4",
		"#include \"u.cuh\"\n#include \"../other.cu\"\n#include \"../../x\"\n#include \"./gone.h\"\n#include <a> x": "1 2 3 4 5",
	} {
		if got := refusedLines(closure.Of(bundle(t, "", source, "k/u.cuh"))); got != want {
			t.Errorf("%q: refused lines %q, want %q", source, got, want)
		}
	}
}

func TestParseIsShared(t *testing.T) {
	b := bundle(t, "x = 1", "")
	files := make([]*pyast.File, 8)
	var wg sync.WaitGroup
	for i := range files {
		wg.Go(func() {
			closure.Of(b)
			files[i], _ = closure.Parse(b.Tree, "k/a.py")
		})
	}
	wg.Wait()
	if files = slices.Compact(files); len(files) != 1 || files[0] == nil {
		t.Errorf("got the trees %v, want one", files)
	}
}
