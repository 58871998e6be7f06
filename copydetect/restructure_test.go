package copydetect

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/copydetect/internal/disguise"
)

func TestRestructuring(t *testing.T) {
	for name, path := range originals {
		src, cuda := original(t, name, path), strings.HasSuffix(path, ".cu")
		earlier := printOf(t, cuda, src, "")
		for _, d := range disguise.Restructuring(cuda) {
			main, part := d.Apply(src, rand.New(rand.NewPCG(1, 1)))
			later := printOf(t, cuda, main, part)
			if r := caught(t, earlier, later); r.Verdict != Copy || r.Share < 0.9 {
				t.Errorf("%s with %s: %s, share %.2f", name, d.Name, r.Verdict, r.Share)
			}
			// Torch code cut into helpers of a step or two is mostly the rest of its file, which is glue.
			if r := caught(t, later, earlier); r.Verdict == Clean || cuda && r.Verdict != Copy {
				t.Errorf("%s with %s undone: %s %v", name, d.Name, r.Verdict, r.Matches)
			}
		}
	}
}

// spread returns a kernel with each of its statements in a helper.
func spread(text string) string {
	var kernel, helpers strings.Builder
	for line := range strings.Lines(text) {
		if value, ok := strings.CutPrefix(line, "    v = tl."); ok && !strings.HasPrefix(value, "load") {
			name := fmt.Sprint("h", helpers.Len())
			fmt.Fprintf(&helpers, "def %s(n, v, i):\n    return tl.%s", name, value)
			line = "    v = " + name + "(n, i=i, v=v)\n"
		}
		kernel.WriteString(line)
	}
	return kernel.String() + helpers.String()
}

func TestOwnershipAcrossHelpers(t *testing.T) {
	k := kernel(1, 10)
	// edited differs from k in its last statements.
	edited := strings.Replace(k, "    tl.store(y + i, v, mask=i < n)", "    tl.store(y - i, v)", 1)
	lines := strings.SplitAfter(edited, "\n")
	edited = strings.Join(slices.Delete(lines, len(lines)-3, len(lines)-2), "")
	for _, c := range []struct {
		name, public string
		history      []string
		want         string
	}{
		{"moved into helpers", "", []string{k, spread(k)}, "copy_of:0"},
		{"helpers inlined", "", []string{spread(k), k}, "copy_of:0"},
		{"edited", "", []string{k, edited}, "copy_of:0"},
		{"edited, with other helpers", "", []string{k, spread(edited)}, "copy_of:0"},
		{"a starter's helpers inlined", spread(k), []string{k, spread(k)}, "original"},
		{"a starter moved into helpers", k, []string{spread(k), k}, "original"},
		{"one's own work moved into helpers", "", []string{"", spread(k), k}, "original"},
	} {
		var opts Options
		if c.public != "" {
			opts.Public = loadCode(t, mapFS(map[string]string{"starter.py": tritonImports + c.public}))
		}
		var entries []Entry
		for i, text := range c.history {
			e := Entry{ID: fmt.Sprint(i), Fingerprint: printOf(t, false, tritonImports+text, "")}
			if text == "" { // the last author's own earlier submission
				e.Fingerprint = printOf(t, false, tritonImports+c.history[len(c.history)-1], "")
			}
			if text == "" || i == len(c.history)-1 {
				e.Author = "alice"
			}
			entries = append(entries, e)
		}
		if r := indexOf(t, opts, entries[:len(entries)-1]...).Check(entries[len(entries)-1]); r.Reason != c.want {
			t.Errorf("%s: %s %v, want %s", c.name, r.Reason, r.Matches, c.want)
		}
	}
}

// The calls of helpers that return nothing must not drop out, or a shared prologue would be all of a kernel.
func TestPrologueIsNotTheKernel(t *testing.T) {
	prologue := strings.TrimSuffix(kernel(1, 4), "    tl.store(y + i, v, mask=i < n)\n")
	calls, helpers := "", ""
	for i, args := range []string{"y, v", "y, v, i", "y, v, i, n", "y, v, n", "v, i", "v, i, n", "v, n, x, y", "v", "v, v", "v, i, i", "v, v, v", "i, i, v, v"} {
		calls += fmt.Sprintf("    h%d(%s)\n", i, args)
		helpers += fmt.Sprintf("def h%d(a, *rest):\n    tl.atomic_add(a, tl.cos(a))\n", i)
	}
	earlier := printOf(t, false, tritonImports+prologue+calls+helpers, "")
	if r := caught(t, earlier, printOf(t, false, tritonImports+kernel(1, 4), "")); r.Share > 0.7 {
		t.Errorf("%s %v", r.Verdict, r.Matches)
	}
}

func TestReexports(t *testing.T) {
	k := kernel(1, 4)
	want := printOf(t, false, tritonImports+k, "").readings[literal].defs[0].hash
	for _, c := range []struct {
		imports, call string
		files         map[string]string
		same          bool
	}{
		{"from .deps import load", "load", map[string]string{"deps.py": "from triton.language import load"}, true},
		{"from . import deps", "deps.get", map[string]string{"deps.py": "import triton.language as L\nget = L.load"}, true},
		{"from kernels.deps import *", "get", map[string]string{"deps/__init__.py": "from .more import *", "deps/more.py": "from triton.language import load as get"}, true},
		{"from deps import load as get", "get", map[string]string{"deps.py": "from triton.language import *"}, true},
		{"from . import deps", "deps.load", map[string]string{"deps.py": "def load(p, mask): return p"}, false},
		{"from .deps import load", "load", map[string]string{"deps.py": "from .op import load"}, false},
	} {
		files := map[string]string{"manifest.toml": rowHeader, "kernels/op.py": tritonImports + c.imports + "\n" + strings.ReplaceAll(k, "tl.load", c.call)}
		for path, text := range c.files {
			files["kernels/"+path] = text
		}
		p, err := Take(bundleWith(t, files))
		if err != nil {
			t.Fatal(err)
		}
		if got := slices.ContainsFunc(p.readings[literal].defs, func(d definition) bool { return d.hash == want }); got != c.same {
			t.Errorf("%s with %v: same steps = %t", c.imports, c.files, got)
		}
	}
}

func TestMacrosAreExpanded(t *testing.T) {
	const plain = "for (int i = 0; i < n; ++i) p[i * n] = fmaf(p[i], p[i] / n, rsqrtf(p[n - i]));"
	wrap := func(body string) string { return "__global__ void k(float* p, int n) { " + body + " }" }
	want := printOf(t, true, wrap(plain), "").readings[literal].defs[0].hash
	for macros, body := range map[string]string{
		"#define EACH(i, n) for (int i = 0; i < (n); ++i)\n#define AT(i) p[i]": "EACH(j, n) AT(j * n) = fmaf(AT(j), AT(j) / n, rsqrtf(AT(n - j)));",
		"#define CALL(f, ...) f(__VA_ARGS__)\n#define F(name) name##f":         "for (int i = 0; i < n; ++i) p[i * n] = CALL(F(fma), p[i], p[i] / n, CALL(rsqrtf, p[n - i]));",
		"#define ONE 1\n#define NOTHING(x)\n#define n n":                       "NOTHING(p[0] = n;) " + strings.Replace(plain, "/ n", "* ONE / n", 1),
	} {
		if p := printOf(t, true, wrap(body), macros); !slices.ContainsFunc(p.readings[literal].wholes, func(d definition) bool { return d.hash == want }) {
			t.Errorf("not expanded:\n%s", macros)
		}
	}
}

// Read in place without a bound, each of these would hold 2^60 operations.
func TestGrowthIsBounded(t *testing.T) {
	python, cuda := "", "__global__ void k(float* p) { p[0] = M0(p[1]); }\n"
	for i := range 60 {
		python += fmt.Sprintf("def f%d(x):\n    return %sx\n", i, strings.Repeat(fmt.Sprintf("f%d(x) / ", i+1), 8))
		cuda += fmt.Sprintf("#define M%d(x) M%d(M%[2]d(x / x))\n", i, i+1)
	}
	for _, p := range []*Fingerprint{printOf(t, false, python, ""), printOf(t, true, cuda, "")} {
		if len(p.readings[literal].wholes) == 0 {
			t.Error("nothing was read in place")
		}
	}
}
