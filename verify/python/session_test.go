package python_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"
	"unsafe"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/testing/casefile"
	"github.com/cacheon-go/cacheon/internal/testing/torchtest"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/python"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

type files = map[string]string

const manifestText = `bundle_id = "test"
abi_version = "cacheon-op-abi-v0"
[[ops]]
slot = "activation.silu_and_mul"
source = "kernels/k.py"
entry = "run"
`

// bundleOf returns a bundle of the files, whose entry is run in kernels/k.py unless they hold a manifest.
func bundleOf(t testing.TB, content files) *manifest.Bundle {
	t.Helper()
	return casefile.Of(manifestText, content).Bundle(t)
}

// A rig is a session with the buffers x and out on each rank. x holds rank+1 in its four elements.
type rig struct {
	t testing.TB
	verify.Session
	setup  verify.Setup
	x, out [][]float32
	limit  time.Duration // of a call
}

const guard = 256

var onCPU = verify.Setup{Device: verify.CPU, Ranks: 1}

func start(t testing.TB, pool *python.Pool, setup verify.Setup, content files) *rig {
	t.Helper()
	b := bundleOf(t, content)
	s, err := pool.Kernel(b, b.Rows()[0]).Start(t.Context(), setup)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Close() })
	r := &rig{t: t, Session: s, setup: setup, limit: time.Minute}
	for rank := range setup.Ranks {
		r.x, r.out = append(r.x, r.floats(fmt.Sprint("x", rank))), append(r.out, r.floats(fmt.Sprint("out", rank)))
		for i := range 4 {
			r.x[rank][i] = float32(rank + 1)
		}
	}
	return r
}

// floats allocates a buffer, and returns its four elements and the one after them.
func (r *rig) floats(name string) []float32 {
	data, err := r.Alloc(name, 2*guard)
	if err != nil {
		r.t.Fatal(err)
	}
	return unsafe.Slice((*float32)(unsafe.Pointer(&data[guard])), 5)
}

// do takes the steps on every rank, giving them the rig's arguments and regions.
func (r *rig) do(steps ...verify.Step) []verify.Reply {
	r.t.Helper()
	all := make([][]verify.Step, r.setup.Ranks)
	for rank := range all {
		for _, step := range steps {
			var args []verify.Arg
			for _, name := range []string{"x", "out"} {
				buffer := fmt.Sprint(name, rank)
				view := &verify.View{Buffer: buffer, Offset: guard, DType: catalog.Float32, Shape: []int{4}, Strides: []int{1}}
				args = append(args, verify.Arg{Name: name, Kind: verify.ArgTensor, View: view})
				step.Regions = append(step.Regions, verify.Region{Buffer: buffer, Size: 2 * guard})
			}
			if r.setup.Group {
				args = append(args, verify.Arg{Name: "group", Kind: verify.ArgGroup})
			}
			step.Args, step.Timeout = append(args, step.Args...), time.Minute
			if step.Op == verify.OpCall {
				step.Timeout = r.limit
			}
			all[rank] = append(all[rank], step)
		}
	}
	replies, err := r.Do(r.t.Context(), all)
	if err != nil {
		r.t.Fatal(err)
	}
	return replies
}

// must is do for steps that must succeed.
func (r *rig) must(steps ...verify.Step) []verify.Reply {
	r.t.Helper()
	replies := r.do(steps...)
	for rank, reply := range replies {
		if reply.Fault != nil {
			r.t.Fatalf("rank %d: %#v", rank, *reply.Fault)
		}
	}
	return replies
}

// want checks that every rank's output holds the value, and that nothing was written past it.
func (r *rig) want(value float32) {
	r.t.Helper()
	for rank, out := range r.out {
		if diff := cmp.Diff([]float32{value, value, value, value, 0}, out); diff != "" {
			r.t.Errorf("out of rank %d (-want +got):\n%s", rank, diff)
		}
	}
}

var (
	load  = verify.Step{Op: verify.OpLoad}
	stage = verify.Step{Op: verify.OpStage}
	call  = verify.Step{Op: verify.OpCall}
	fetch = verify.Step{Op: verify.OpFetch}
)

const addSeven = "def run(x, out):\n    out.copy_(x + 7)\n"

func TestImports(t *testing.T) {
	const body = "\ndef run(x, out):\n    out.copy_(x + N)\n"
	for name, content := range map[string]files{
		"absolute":       {"kernels/k.py": "from kernels.h import N" + body},
		"dotted":         {"kernels/k.py": "import kernels.h\nN = kernels.h.N" + body},
		"renamed":        {"kernels/k.py": "import kernels.h as h\nN = h.N" + body},
		"relative":       {"kernels/k.py": "from . import h\nN = h.N" + body},
		"one module":     {"kernels/k.py": "from . import h\nh.N = 0\nimport kernels.h as g\nN = g.N + 7" + body},
		"package":        {"kernels/__init__.py": "from .h import N", "kernels/k.py": "from kernels import N" + body},
		"parent":         {"top.py": "N = 7", "kernels/k.py": "from ..top import N" + body},
		"in a function":  {"kernels/k.py": "def run(x, out):\n    from kernels.h import N\n    out.copy_(x + N)"},
		"hides a module": {"json.py": "N = 7", "kernels/k.py": "import sys\nassert sys.modules['json'].dumps\nfrom json import N" + body},
		"as saved":       {"kernels/k.py": "\ufeff" + strings.ReplaceAll("N = 7"+body, "\n", "\r\n")},
		"dataclass":      {"kernels/k.py": "from __future__ import annotations\nimport dataclasses\n@dataclasses.dataclass\nclass C:\n    n: int = 7\nN = C().n" + body},
		"odd name":       {"manifest.toml": strings.Replace(manifestText, "k.py", "k.v2.py", 1), "kernels/k.v2.py": "N = 7" + body},
	} {
		t.Run(name, func(t *testing.T) {
			all := files{"kernels/h.py": "N = 7"}
			maps.Copy(all, content)
			r := start(t, torchtest.Pool(t), onCPU, all)
			r.must(load, call)
			r.want(8)
		})
	}
}

func TestFaults(t *testing.T) {
	at := func(line int, function, text string) []verify.Frame {
		return []verify.Frame{{Path: "kernels/k.py", Line: line, Function: function, Text: text}}
	}
	inRun := func(statement string) string { return "import os, sys, torch\ndef run(x, out):\n    " + statement }
	for name, tt := range map[string]struct {
		source string
		want   verify.Fault
	}{
		"raises": {inRun("print('hi'); raise ValueError('bad')"), verify.Fault{
			Step: 1, Kind: verify.FaultRaised, Message: "ValueError: bad", Output: "hi\n", Trace: at(3, "run", "print('hi'); raise ValueError('bad')")}},
		"syntax": {"x = 1\nreturn x", verify.Fault{Kind: verify.FaultLoad, Message: "SyntaxError: 'return' outside function", Trace: at(2, "", "return x")}},
		"sibling": {"import h", verify.Fault{Kind: verify.FaultLoad, Message: "ModuleNotFoundError: No module named 'h'", Trace: at(1, "<module>", "import h"),
			Fix: "import kernels.h, as imports start at the bundle's root, or use a relative import"}},
		"arena's library": {"import sgl_kernel", verify.Fault{Kind: verify.FaultUnavailable, Blame: verify.BlameInfrastructure,
			Message: "the kernel needs the module sgl_kernel, which fails here with code of ours too (ModuleNotFoundError: No module named 'sgl_kernel')",
			Trace:   at(1, "<module>", "import sgl_kernel"), Uses: []string{"import:sgl_kernel"}, Fix: "Install it beside Torch, or name another Python."}},
		"no entry": {"def rum(): pass", verify.Fault{Kind: verify.FaultMissing, Message: "kernels/k.py defines no run", Fix: "name one of its functions in manifest.toml: rum"}},
		"sys.exit": {inRun("sys.exit(0)"), verify.Fault{Step: 1, Kind: verify.FaultRaised, Message: "SystemExit: 0", Trace: at(3, "run", "sys.exit(0)")}},
		"os._exit": {inRun("os._exit(3)"), verify.Fault{Step: 1, Kind: verify.FaultDied, Message: "exited with status 3", Fatal: true}},
		"aborts":   {inRun("os.abort()"), verify.Fault{Step: 1, Kind: verify.FaultDied, Message: "was killed by SIGABRT (aborted)", Trace: at(3, "run", "os.abort()"), Fatal: true}},
		"hangs":    {inRun("while True: pass"), verify.Fault{Step: 1, Kind: verify.FaultTimeout, Message: "did not finish within 1s", Trace: at(3, "run", "while True: pass"), Fatal: true}},
		"floods": {inRun("print('x' * (17 << 20))"), verify.Fault{Step: 1, Kind: verify.FaultDied, Message: "flooded its output with more than 16 MiB",
			Output: strings.Repeat("x", 2048), Trace: at(3, "run", "print('x' * (17 << 20))"), Fatal: true}},
		"rebinds":  {inRun("out.data = x + 1"), verify.Fault{Step: 1, Kind: verify.FaultRebound, Arg: "out", Message: "out no longer has the storage and layout it was given"}},
		"reshapes": {inRun("x.unsqueeze_(0)"), verify.Fault{Step: 1, Kind: verify.FaultRebound, Arg: "x", Message: "x no longer has the storage and layout it was given"}},
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, torchtest.Pool(t), onCPU, files{"kernels/k.py": tt.source, "kernels/h.py": ""})
			if name == "hangs" {
				r.limit = time.Second
			}
			if tt.want.Blame == "" {
				tt.want.Blame = verify.BlameCandidate
			}
			if diff := cmp.Diff(&tt.want, r.do(load, call)[0].Fault, cmpopts.EquateEmpty()); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestArguments(t *testing.T) {
	r := start(t, torchtest.Pool(t), onCPU, files{
		"manifest.toml": manifestText + `prepare = "prepare"`,
		"kernels/k.py": `
def prepare(x, out, tag, layer):
    assert tag == "tag" and layer.same is x and layer.config.gated is False
    return x * 2
def run(x, out, prepared, zero, one):
    assert repr((zero, one, out.storage_offset())) == "(0, 1.0, 0)"
    out.as_strided((5,), (1,)).fill_(prepared[0])
`})
	x := &verify.View{Buffer: "x0", Offset: guard, DType: catalog.Float32, Shape: []int{4}, Strides: []int{1}}
	args := []verify.Arg{{Kind: verify.ArgPrepared, Text: "p"}, {Kind: verify.ArgInt}, {Kind: verify.ArgFloat, Float: 1}}
	replies := r.must(load, verify.Step{Op: verify.OpPrepare, Name: "p", Args: []verify.Arg{
		{Kind: verify.ArgString, Text: "tag"},
		{Kind: verify.ArgObject, Fields: []verify.Arg{
			{Name: "same", Kind: verify.ArgTensor, View: x},
			{Name: "config", Kind: verify.ArgObject, Fields: []verify.Arg{{Name: "gated", Kind: verify.ArgBool}}},
		}},
	}}, verify.Step{Op: verify.OpTime, Count: 3, Args: args})
	if diff := cmp.Diff([]float32{2, 2, 2, 2, 2}, r.out[0]); diff != "" {
		t.Errorf("out and its guard (-want +got):\n%s", diff)
	}
	if times := replies[0].Times; len(times) != 1 || len(times[0]) != 3 || times[0][0] <= 0 {
		t.Errorf("times = %v", times)
	}
}

const allReduce = `import os, torch.distributed as dist
def run(x, out, group):
    if dist.get_rank(group) == 1:
        %s
    out.copy_(x)
    dist.all_reduce(out, group=group)
`

func TestGroups(t *testing.T) {
	for _, ranks := range []int{1, 2, 3, 4, 8} {
		t.Run(fmt.Sprint(ranks), func(t *testing.T) {
			r := start(t, torchtest.Pool(t), verify.Setup{Device: verify.CPU, Ranks: ranks, Group: true}, files{"kernels/k.py": fmt.Sprintf(allReduce, "pass")})
			r.must(load, call, call)
			r.want(float32(ranks * (ranks + 1) / 2))
		})
	}
}

func TestGroupNamesTheRank(t *testing.T) {
	for statement, want := range map[string][2]string{ // of rank 1, and of the others
		"while True: pass": {"kernel_timeout: did not finish within 2s", "rank_aborted: was waiting in all_reduce for rank 1, which hung"},
		"return":           {"<nil>", "kernel_timeout: cannot finish: it was waiting in all_reduce, which rank 1 never joined"},
		"dist.all_reduce(out.copy_(x)); return os.system('sleep 5')": {"<nil>", "<nil>"}, // slow, but not stuck
		"os._exit(5)": {"kernel_died: exited with status 5", "rank_aborted: "},
		"1 / 0":       {"kernel_raised: ZeroDivisionError: division by zero", "rank_aborted: stopped because rank 1 failed"},
	} {
		t.Run(statement, func(t *testing.T) {
			t.Parallel()
			r := start(t, torchtest.Pool(t), verify.Setup{Device: verify.CPU, Ranks: 3, Group: true}, files{"kernels/k.py": fmt.Sprintf(allReduce, statement)})
			r.must(load)
			if statement == "while True: pass" {
				r.limit = 2 * time.Second
			}
			for rank, reply := range r.do(call) {
				if got := fmt.Sprint(reply.Fault); !strings.HasPrefix(got, want[1-rank%2]) || reply.Fault != nil && !reply.Fault.Fatal {
					t.Errorf("rank %d: %s, want a fatal %s", rank, got, want[1-rank%2])
				}
			}
		})
	}
}
