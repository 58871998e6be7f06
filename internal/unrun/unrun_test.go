package unrun

import (
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/cacheon-go/cacheon/manifest"
)

const (
	oneRow = `bundle_id = "b"
abi_version = "cacheon-op-abi-v0"
[[ops]]
slot = "activation.silu_and_mul"
source = "k.py"
entry = "f"
`
	// A line starts with two marks. The first is "." if it ran, "e" if it also starts a function
	// that was entered and "l" if a kernel that was launched. The second is "!" where a problem belongs.
	imports = ".  import torch, triton, functools, importlib.util, ext\n"
)

func annotated(t testing.TB, text, more string) (b *manifest.Bundle, run Run, want []int) {
	run.Record = Record{map[string][]int{}, map[string][]int{}, map[string][]int{}}
	var source strings.Builder
	for i, line := range strings.Split(strings.TrimRight(imports+strings.TrimLeft(text, "\n"), "\n"), "\n") {
		source.WriteString(line[3:] + "\n")
		note := func(m map[string][]int) { m["k.py"] = append(m["k.py"], i+1) }
		if line[0] != ' ' {
			note(run.Record.Lines)
		}
		if line[0] == 'e' {
			note(run.Record.Entered)
		} else if line[0] == 'l' {
			note(run.Record.Launched)
		}
		if line[1] == '!' {
			want = append(want, i+1)
		}
	}
	b, err := manifest.Load(fstest.MapFS{
		"manifest.toml": {Data: []byte(oneRow + more)}, "k.py": {Data: []byte(source.String())}, "ext.cu": {Data: []byte(`m.def("fast", &fast);`)},
	})
	if err != nil {
		t.Fatal(err)
	}
	run.Rows = b.Rows()[:1]
	return b, run, want
}

func TestFind(t *testing.T) {
	for _, c := range []struct{ name, architecture, text string }{
		{"kernel behind a CPU fallback", "", `
.  @triton.jit
.! def k(p): pass
e  def f(x, out):
.      if not x.is_cuda:
.          return slow(x, out)
 !     k[(1,)](out)`},
		{"the fallback, on a GPU", "sm90", `
l  @triton.jit
.  def k(p): pass
e  def f(x, out):
.      if x.device.type != "cuda" or x.shape[-1] > 65536 or x.shape[0] != 128:
           return torch.mul(x, x, out=out)
.      k[(1,)](out)`},
		{"checks, waits and unused code", "", `
.  DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
.  DEBUG = False
.  @triton.jit
.  def k(p): pass
.  def unused(out):
       k[(1,)](out)
.  OTHER = unused
e  def f(x, out):
.      if x.device != out.device or x.shape[-1] == 4096:
           raise ValueError(str(x))
.      if x.numel() == 0:
           return
.      if DEBUG:
           unused(out)
.      if x.is_cuda:
           torch.cuda.synchronize()
.      tmp = torch.empty(3, device=x.device)
.      if tmp.sum() > 1e9:
           tmp.zero_()
.      out.copy_(x)`},
		{"a flag from a function", "", `
e  def fast_ok(x):
.      if not torch.cuda.is_available():
.          return False
       return True
e  def f(x, out):
.      use = fast_ok(x)
.      if use:
 !         out.zero_()
       else:
.          out.copy_(x)`},
		{"on one line", "", `
e  def f(x, out):
.!     if x.is_cuda: return out.zero_()
.      out.copy_(x)`},
		{"a conditional expression", "", `
.! def bad(out): out.zero_()
e  def good(out): out.fill_(1)
e  def f(x, out):
.      (bad if x.is_cuda else good)(out)`},
		{"a table by device", "", `
.! def bad(out): out.zero_()
e  def good(out): out.fill_(1)
.  IMPL = {"cpu": good, "cuda": bad}
e  def f(x, out):
.      IMPL[x.device.type](out)`},
		{"capability", "sm90", `
e  def f(x, out):
.      major, _ = torch.cuda.get_device_capability()
.      if major < 8:
           out.fill_(2)
.      elif major >= 10:
 !         out.zero_()
       else:
.          out.copy_(x)`},
		{"a capability that both have", "sm90", `
e  def f(x, out):
.      if torch.cuda.get_device_capability() >= (9, 0):
.          out.copy_(x)
       else:
           out.fill_(2)`},
		{"a swallowed import", "sm90", `
.  try:
.      import flashinfer
       HAVE = True
.  except ImportError:
.      HAVE = False
e  def f(x, out):
.      if HAVE:
 !         return flashinfer.silu(x, out)
.      out.copy_(x)`},
		{"an import that is called", "", `
.  try:
.      from sgl_kernel import silu
.  except ImportError:
e      def silu(x): pass
e  def f(x, out):
.!     silu(x)`},
		{"a module that the arena lacks too", "", `
.  try:
.      import apex
.  except ImportError:
.      apex = None
e  def f(x, out):
.      if apex is not None:
           return apex.silu(x, out)
.      out.copy_(x)`},
		{"a swallowed launch", "", `
.  @triton.jit
.! def k(p): pass
e  def f(x, out):
.      try:
.          k[(1,)](out)
.      except Exception:
.          out.copy_(x)`},
		{"off for other sizes", "sm103", `
.  HIDDEN = 6144
e  class Layer:
e      def __init__(self, n):
.          self.on = n == HIDDEN
e      def run(self, x):
.          if not self.on:
.              return self.stock(x)
 !         return x.mul(0)`},
		{"kernels for large calls and other dtypes", "sm103", `
.  @triton.jit
.! def large(p): pass
.  @triton.jit
.  def single(p): pass
e  def f(x, out):
.      if x.dtype == torch.float32:
           single[(1,)](out)
.      elif x.shape[0] > 9999:
           large[(1,)](out)
.      elif x.shape[0] > 999:
 !         ext.fast(out)
.      out.copy_(x)`},
		{"after a warm-up", "sm103", `
.  @triton.jit
.! def k(p): pass
e  class A:
e      def __init__(self):
.          self.calls = 0
e      def run(self, out):
.          self.calls += 1
.          if self.calls > 500:
               k[(1,)](out)`},
		{"an entry that the machine chooses", "", `
e  def good(x, out): out.fill_(1)
.  if torch.cuda.is_available():
 !     def f(x, out):
           out.zero_()
   else:
.      f = good`},
		{"nothing left for the arena", "", `
e  def f(x, out):
.!     if not x.is_cuda:
.          out.copy_(x)`},
		{"an exit for the arena", "", `
e  def f(x, out):
.      where = x.device
.      if where.type == "cuda":
 !         raise NotImplementedError
.!     x.is_cuda and out.zero_()
.      if x.shape[0] % 256 == 255:
           out.fill_(1)
.      out.copy_(x)`},
		{"a class that is never used", "sm103", `
.  @triton.jit
.! def k(p): pass
e  class F(torch.autograd.Function):
.      def forward(ctx, out):
           k[(1,)](out)
e  def f(x, out):
.      if x.shape[0] > 1 << 20:
           F.apply(out)`},
		{"device functions that the host passes", "sm103", `
l  @triton.jit
.  def k(p, ACT, STORE): pass
.  @triton.jit
.  def relu(x): return x
.  @triton.jit
.  def put(p): pass
e  def f(x, out):
.      act = relu
.      k[(1,)](out, act, STORE=put)`},
		{"only under capture", "sm103", `
e  def f(x, out):
.      if torch.cuda.is_current_stream_capturing():
 !         out.zero_()`},
		{"an operator's CUDA kernel", "", `
e  @torch.library.custom_op("m::op", mutates_args=("out",))
.  def op(out): out.fill_(1)
.  @op.register_kernel("cuda")
.! def _(out): out.zero_()
e  def f(x, out):
.      op(out)`},
	} {
		t.Run(c.name, func(t *testing.T) {
			b, run, want := annotated(t, c.text, "")
			run.Architecture = c.architecture
			found := Find(b, nil, run)
			var got []int
			for _, p := range found {
				got = append(got, p.Line)
			}
			if !slices.Equal(got, want) {
				t.Errorf("problems at lines %v, want %v:\n%v", got, want, found)
			}
		})
	}
}

// FuzzFind checks that no source, with any record, crashes the search or keeps it from ending.
func FuzzFind(f *testing.F) {
	f.Add("a = a.major\nif a.minor > f(a): g = f\ndef f(x=a): return f(x)[0]\n", uint64(1<<63-1))
	f.Add("import triton\ntry:\n  from . import k\nexcept: k = {**k, 64: k}\nelse: pass\nwith k: str(k)\nmatch k:\n  case 64: k()\n", uint64(0b11011011))
	f.Add("class A:\n  @k.impl('cuda')\n  def f(self, x):\n    a, b = x.device, getattr(x, 'is_cuda')\n    if not b: return\n    elif a in (1, 'cuda'): raise\n    assert (lambda y: y if b else 1)(self.f(x=b))\n", uint64(0b10111111))
	f.Add("def f(x):\n  a, b = g(b)\n  if b: g()\n", uint64(0b011))
	f.Fuzz(func(t *testing.T, source string, ran uint64) {
		b, err := manifest.Load(fstest.MapFS{"manifest.toml": {Data: []byte(oneRow)}, "k.py": {Data: []byte(source)}})
		if err != nil {
			return
		}
		lines := map[string][]int{}
		for line := range 64 {
			if ran>>line&1 == 1 {
				lines["k.py"] = append(lines["k.py"], line+1)
			}
		}
		run := Run{Rows: b.Rows(), Record: Record{Lines: lines, Entered: lines}}
		for _, p := range Find(b, nil, run) {
			if p.Path != "k.py" || p.Line < 1 {
				t.Errorf("no place: %v", p)
			}
		}
		Refusal(b, nil, run, "k.py", int(ran%8))
	})
}

func TestFindNamesAVariantForTheArena(t *testing.T) {
	const second = "variant = \"a\"\narchitectures = [\"sm90\"]\n[[ops]]\nslot = \"activation.silu_and_mul\"\nvariant = \"b\"\nsource = \"k.py\"\nentry = \"f\"\n"
	for declared, want := range map[string]int{"sm103": 1, "sm80": 0} {
		b, run, _ := annotated(t, "e  def f(x, out): pass", second+`architectures = ["`+declared+`"]`)
		run.Architecture = "sm90"
		if found := Find(b, nil, run); len(found) != want {
			t.Errorf("%s: %v", declared, found)
		}
	}
}

func TestRefusal(t *testing.T) {
	for text, want := range map[string]bool{
		".!     assert x.is_cuda and x.dim() == 2":                                    true,
		".      if x.device.type != 'cuda':\n.!         raise ValueError('a GPU')":    true,
		".      if x.is_cuda:\n           return g(x)\n.!     raise ValueError('no')": true,
		".!     assert x.dim() == 2":                                                  false,
		".!     raise RuntimeError('Found no NVIDIA driver')":                         false,
		".      if x.dim() > 2:\n.!         raise ValueError('x.is_cuda')":            false,
	} {
		b, run, lines := annotated(t, "e  def f(x, out):\n"+text, "")
		if _, got := Refusal(b, nil, run, "k.py", lines[0]); got != want {
			t.Errorf("%v for\n%s", got, text)
		}
	}
}
