package flow

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/internal/testing/sweep"
	"github.com/cacheon-go/cacheon/internal/text/pyast"
	"github.com/google/go-cmp/cmp"
)

func allSteps(f File) (steps []uint32) {
	for _, d := range f.Definitions {
		steps = append(steps, d.Steps...)
	}
	slices.Sort(steps)
	return slices.Compact(steps)
}

func readPython(t *testing.T, src string) File {
	t.Helper()
	f, err := pyast.Parse([]byte(src))
	if err != nil {
		t.Fatal(err)
	}
	return Python(f, nil)
}

func readCUDA(t *testing.T, src string) File {
	t.Helper()
	f, err := CUDA([]byte(src))
	if err != nil {
		t.Fatal(err)
	}
	return f
}

// A rewrite is two ways to compute v from a, b and c, and whether they are the same work.
type rewrite struct {
	one, other string
	same       bool
}

func checkRewrites(t *testing.T, rewrites []rewrite, read func(body string) File) {
	for _, r := range rewrites {
		one, other := allSteps(read(r.one)), allSteps(read(r.other))
		if len(one) == 0 || slices.Equal(one, other) != r.same {
			t.Errorf("%q has %d steps and %q has %d; want same = %t", r.one, len(one), r.other, len(other), r.same)
		}
	}
}

func TestPythonRewrites(t *testing.T) {
	checkRewrites(t, []rewrite{
		{"v = a * b + c", "t = b * a; u = t; v = c + u", true},
		{"v = a - b * c", "v = b * c - a", false},
		{"v = a; v += b", "v = b + a * 1 + 0", true},
		{"v = a * b", "v = (a if True else c) * b + c * 0", true},
		{"v = torch.arange(a)", "v = torch.arange(0, a)", true},
		{"v = a * 64", "v = a * (LIMIT << 2)", true},
		{"v = torch.sum(a, 1)", "v = a.float().sum(dim=1, keepdim=True)", true},
		{"v = torch.sum(a)", "from torch import sum as s; total = s; v = total(a)", true},
		{"v = torch.sum(a)", "v = torch.amax(a)", false},
		{"v = a @ b", "v = torch.matmul(a, b)", true},
		{"v = helper(a, b * c)", "v = Box.other(y=b * c, x=a)", true},
		{"v = a * b if a < c else c", "if a >= c: v = c\n else: v = a * b", true},
		{"v = a * b", "if True: v = a * b\n if 0: v = c - a", true},
		{"v = a * b", "v = a * b\n if 1 > 2: v -= c\n for i in range(0): v *= c\n while not 1 <= 1: v /= c", true},
		{"v = a * b", "debug = False; v = a * b\n if debug and a < c: v -= c", true},
		{"v = a * b", "debug = False; v = a * b\n if debug or a < c: v -= c", false},
		{"v = a * b", "v = a * b\n if TILE > 64: v -= c", false},
		{"v = a * b", "assert a < b; print(a - c); v = a * b", true},
		{"v = a * b", "z = 0\n for i in range(a): z += i\n v = a * b", true},
		{"v = a * b", "with LOCK:\n  try: v = a * b\n  except E: raise", true},
		{"v, w = a * b, c; v -= w", "v = a * b - c", true},
		{"v = c\n for i in b: v += a; a *= b", "v = c\n for i in b: v += a", false},
		{"v = [x * a for x in b]", "v = [a * y for y in b]", true},
		{"v = a; b[c] = a", "v = a", false},
		{"v = a * b", "v = -(-(a << 0)) ** 1 * (b + c - c) + (c - c)", true},
		{"v = a * b", "v = torch.where(c, a, a) * max(b & b, b)", true},
		{"v = a * b", "v = (a + c - b) * b", false},
		{"v = a.reshape(b.shape[0]) @ torch.trans(c)", "v = a.view(b.size(0)) @ c.T", true},
		{"v = a.masked_fill(b, 0) * c", "v = a; v.masked_fill_(b, 0); v = v * c", true},
	}, func(body string) File {
		return readPython(t, "import torch\ndef f(a, b, c):\n "+body+"\n return ((v / a) % b - c) << a\n")
	})
}

func TestCUDARewrites(t *testing.T) {
	checkRewrites(t, []rewrite{
		{"float v = a * b + c;", "const auto t = b * a, u = t; ns::Vec<T, 4> v{c + u};", true},
		{"int v = a >> b;", "int v = a; v >>= b;", true},
		{"int v = a >> b;", "int v = a << b;", false},
		{"int v = a - b * c;", "int v = (a - b) * c;", false},
		{"float v = a * 2.f;", "float v = static_cast<float>((const T)a) * kTwo;", true},
		{"float v = rsqrtf(a);", "\n#define R rsqrtf\nfloat v = R(a);", true},
		{"float v = rsqrtf(a);", "float v = expf(a);", false},
		{"float v = lerp(a, b);", "float v = impl::mine<T, 4>(b, a);", true},
		{"int v = a < b ? a * c : b;", "int v; if (a >= b) v = b; else { v = c * a; }", true},
		{"int v = a * b;", "int v = a * b; { int v = c - a; } if (0) p[a] = b;\n#if 0\n}\n#endif\n", true},
		{"int v = a; for (int i = 0; i < b; i++) v += p[i];", "int v = a; UNROLL for (int j = 0; b > j; j += 2) { v = p[j] + v; }", true},
		{"int v = a * b;", "int v = a * b; if (1 > 2) v -= c; while (false) { p[a] = v; }", true},
		{"int v = a * b;", "int v = a * b; if (2 > 1) v -= c;", false},
		{"int v = threadIdx.x * a;", "\n#define TX threadIdx.x\nint v = TX * a;", true},
		{"int v = threadIdx.x * a;", "int v = blockIdx.x * a;", false},
		{`int v; asm("ex2.approx.f32 %0, %1;" : "=f"(v) : "f"(a));`, `int v; asm volatile("ex2.approx.f32  %0,%1;\n" : "=f"(v) : "f"(a));`, true},
		{`int v; asm("ex2.approx.f32 %0, %1;" : "=f"(v) : "f"(a));`, `int v; asm("lg2.approx.f32 %0, %1;" : "=f"(v) : "f"(a));`, false},
		{"int v = a; p[b] = c * a;", "int v = a; auto g = [&]() -> void { p[b] = c * a; };", true},
		{"int v = a * b;", "namespace cg = groups; TORCH_CHECK(a < b); int v = a * b;", true},
	}, func(body string) File {
		return readCUDA(t, "int f(int a, int b, int c, int* p) {"+body+" return ((v / a) % b - c) << a; }")
	})
}

const work = " p[a] = ((a / b) % b - a) << a; "

const declarations = `template <typename T, int N = (1 > 0)>
__global__ void __launch_bounds__(256) kernel(T* p, int a, int b) {` + work + `}
namespace n { struct __align__(16) Box {
  Box(int* p, int a, int b) : one{a}, two(b) {` + work + `}
}; }
#define MACRO(p, a, b) do {` + work + `} while (0)
#if A
void launch(int* p, int a, int b) {
#else
void launch(long* p, int a, int b) {
#endif
  kernel<Box<int>><<<a / b, 32>>>(p, a);` + work + `}
`

func at(name string, first, last int, role Role) Definition {
	return Definition{Name: name, First: first, Last: last, Role: role}
}

func outline(f File) (defs []Definition) {
	for _, d := range f.Definitions {
		d = at(d.Name, d.First, d.Last, d.Role)
		defs = append(defs, d)
	}
	return defs
}

func TestDefinitions(t *testing.T) {
	const python = `import triton.language as tl
class Box:
    @decorated
    def kernel(self, p, a, b):
        p[tl.program_id(0)] = (a / b) % b - a
def launch(p, a, b):
    def helper(a, b): return ((a / b) % b - a) << a
    Box.kernel[a / b, ](p, (a + b) * a)
SOURCE = """
__global__ void inner(int* p, int a, int b) {` + work + `}"""
`
	const patch = "--- a/k.cu\n+++ b/k.cu\n@@ -1,2 +1,3 @@\n void f() {\n-  q[a] = ((a + b) * b & a) | a;\n+" + work + "\n }\n" +
		"--- a/k.py\n+++ b/k.py\n@@ -1 +1,2 @@\n def f():\n+    x = ((a // b) % b - a) << a  # it's new\n"
	for _, c := range []struct {
		got  File
		want []Definition
	}{
		{readCUDA(t, declarations), []Definition{at("kernel", 1, 2, Kernel), at("Box", 4, 4, Helper), at("launch", 8, 12, Glue), at("MACRO", 6, 6, Helper)}},
		{readPython(t, python), []Definition{at("inner", 10, 10, Kernel), at("Box.kernel", 3, 5, Kernel), at("launch", 6, 8, Glue), at("helper", 7, 7, Helper)}},
		{Patch([]byte(patch)), []Definition{at("(added lines)", 6, 6, Helper), at("(added lines)", 12, 12, Helper)}},
	} {
		if diff := cmp.Diff(c.want, outline(c.got)); diff != "" {
			t.Error(diff)
		}
	}
}

func TestWrappingInAClass(t *testing.T) {
	const body = "a, b): return ((a / b) % %s(b) - a.sum()) << %sLIMIT\n"
	wrap := func(head, owner string) []uint32 {
		return allSteps(readPython(t, head+strings.ReplaceAll(strings.Replace(body, "%s", owner+"load", 1), "%s", owner)+"def load(): pass"))
	}
	want := wrap("def f(", "")
	for head, owner := range map[string]string{
		"class C:\n @staticmethod\n def f(": "C.", "class C:\n def f(": "C.", "class C:\n def f(self, ": "self.", "class C:\n def f(me, ": "me.",
	} {
		if got := wrap(head, owner); len(got) == 0 || !slices.Equal(got, want) {
			t.Errorf("%q changes the steps", head)
		}
	}
}

func TestFieldsAndMethods(t *testing.T) {
	const class = `class C:
 def start(self, n): self.size = VALUE
 def NAME(self, a): return ((a - self.size) % self.size / a) << a
def run(a, b): return (C(a).NAME(b) / a) << b
`
	read := func(value, name string) []uint32 {
		return allSteps(readPython(t, strings.NewReplacer("VALUE", value, "NAME", name).Replace(class)))
	}
	if !slices.Equal(read("n", "reduce"), read("n", "fold")) {
		t.Error("a method that is named like a library function cannot be renamed")
	}
	if slices.Equal(read("n", "fold"), read("8", "fold")) {
		t.Error("a field that holds data reads as a constant")
	}
}

func TestPatchSteps(t *testing.T) {
	const head, line = "--- a/k.cu\n+++ b/k.cu\n@@ -1 +1 @@\n", "float v = (a / b) % b - a; p[v] = v << a;\n"
	want := allSteps(Patch([]byte(head + "+" + line)))
	if got := allSteps(Patch([]byte("diff --git\r\n" + head + " q[a] = b * b;\n+" + strings.ReplaceAll(line, "v", "mine") + " }\n"))); len(got) == 0 || !slices.Equal(got, want) {
		t.Error("context and names change the steps")
	}
	if got := allSteps(Patch([]byte(head + "-" + line + "+    " + line))); len(got) > 0 {
		t.Error("indenting a line claims it")
	}
}

// Brackets in an #if that is never compiled must not hide the code around them.
func TestUnevenConditionals(t *testing.T) {
	const head, first, second = "void f(int* p, int a, int b) {", "int v = (a / b) % b - a;", "p[v] = v << a; }"
	want := allSteps(readCUDA(t, head+first+second+"int padding[] = {1, 2, 3};"))
	never := func(text string) string { return "\n#ifdef NEVER\n" + text + "\n#endif\n" }
	for _, junk := range []string{never("{"), never("( ]"), never("}") + never("void g() {")} {
		got := allSteps(readCUDA(t, head+first+junk+second))
		if len(want) == 0 || slices.ContainsFunc(want, func(s uint32) bool { return !slices.Contains(got, s) }) {
			t.Errorf("%q hides steps", junk)
		}
	}
}

func TestMacroOpensBracket(t *testing.T) {
	if f := readCUDA(t, "#define BEGIN namespace n {\nBEGIN void f(int* p, int a, int b) {"+work+"} }"); len(f.Definitions) != 1 {
		t.Errorf("got %v", outline(f))
	}
}

func FuzzCUDA(f *testing.F) {
	f.Add("__global__ void k(int* p, int n) { auto at = [&](int i) { return i / n % 4 * n + i - i / n * n; }; LOOP(j, n) { for (int k = n; k > 0; --k) p[at(j) & ~7] = at(at(k)) >> n; } }")
	f.Add(declarations)
	f.Add(`void f(int& a){ switch(a){case 1: a++; default: break;} do { asm("a.b":"+r"(a)); } while(--a); auto [x,y]=g([=](int i){return i?a:*p;}); for(auto&v:x) if constexpr(v) (T*)&a->b<1>(); }`)
	f.Fuzz(checkAnyText)
}

func checkAnyText(t *testing.T, src string) {
	whole, _ := CUDA([]byte(src))
	Link([]*File{&whole}, nil)
	ExpandMacros([]*File{&whole}, [][]byte{[]byte(src)}, nil)
	patch := Patch([]byte("+++ a.py\n+" + strings.ReplaceAll(src, "\n", "\n+")))
	for _, d := range slices.Concat(whole.Definitions, whole.Wholes, fragment([]byte(src)).Definitions, patch.Definitions) {
		if d.First < 1 || d.Last < d.First || !slices.IsSorted(d.Steps) || d.Outlines != nil && len(d.Outlines) != len(d.Normal) {
			t.Errorf("%q gives %+v", src, d)
		}
	}
}

// TestTokenSoup reaches the parser's corners far sooner than mutated bytes do.
func TestTokenSoup(t *testing.T) {
	words := strings.Fields(`a b T f int auto const if else for while do switch case return asm "=r" struct template operator constexpr
		sizeof __global__ 0 1 ; ; , : :: ? = += < > >= <<< * & ++ - . -> ( ) [ ] { } #if #else #endif #define ## ...`)
	rng := rand.New(rand.NewPCG(1, 1))
	var soup func(depth int) string
	soup = func(depth int) (text string) {
		for range rng.IntN(7) {
			word := words[rng.IntN(len(words))]
			if i := rng.IntN(12); i < 3 && depth > 0 {
				word = "([{"[i:i+1] + soup(depth-1) + ")]}"[i:i+1]
			} else if word[0] == '#' {
				word = "\n" + word + " " + soup(0) + "\n"
			}
			text += word + " "
		}
		return text
	}
	rounds := 2000
	if sweep.Long() {
		rounds *= 100
	}
	for range rounds {
		checkAnyText(t, "#define T(a, b) "+soup(1)+"\nvoid f(int a, int b) {"+soup(3)+soup(3)+"}"+soup(2)+"int g(int a) { return f(a, 1) + T(a, f(0)); }")
	}
}
