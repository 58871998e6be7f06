package native_test

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/testing/cudatest"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/native"
)

const siluSlot = "activation.silu_and_mul"

func slotOf(id string) catalog.Slot {
	slot, _ := catalog.Default().Slot(id)
	return slot
}

func hostNamed(name string) native.Host {
	all := hosts()
	return all[slices.IndexFunc(all, func(h native.Host) bool { return h.Name == name })]
}

func kernelOn(rig cudatest.Rig, host string, inProcess bool) verify.Kernel {
	image := native.Image{Name: "kernels.cu", Data: rig.Source("silu", "peek", "poke", "spin", "experts_up", "experts_down")}
	return native.New(image, hostNamed(host), native.Options{Driver: rig.Driver, InProcess: inProcess})
}

// A verdict is what a report must say.
type verdict struct {
	outcome, parity verify.Outcome
	code, text      string // of one problem
}

var passes = verdict{outcome: verify.Pass}

func (want verdict) check(t testing.TB, slot string, k verify.Kernel, opts verify.Options) *verify.Report {
	t.Helper()
	report, err := verify.Run(t.Context(), slotOf(slot), k, opts)
	if err != nil {
		t.Fatal(err)
	}
	found := want.code == "" && want.text == ""
	for _, p := range report.Problems {
		if (want.code == "" || p.Code == want.code) && strings.Contains(p.Message, want.text) {
			t.Log(p)
			found = true
		}
	}
	proven := want.outcome != verify.Pass || opts.Case != "" || report.Rows[0].Graph == verify.GraphsVerified
	hasParity := opts.Case == "" || strings.HasPrefix(opts.Case, "shape") // a probe alone gives none
	if !found || !proven || report.Outcome != want.outcome || hasParity && report.ParityOutcome != cmp.Or(want.parity, want.outcome) {
		t.Errorf("want %+v, got %s (parity %s):\n%s\n%v", want, report.Outcome, report.ParityOutcome, report.Rows[0], report.Problems)
	}
	return report
}

// whole selects every case on a GPU. The stand-in is too slow for that, and gets
// one small probe, which has an eager call, a graph and a fenced call.
func whole(rig cudatest.Rig) string {
	if rig.Real {
		return ""
	}
	return "plain"
}

func TestHosts(t *testing.T) { testHosts(t, cudatest.StandIn(t)) }

func TestGPUHosts(t *testing.T) { testHosts(t, cudatest.GPU(t)) }

func testHosts(t *testing.T, rig cudatest.Rig) {
	const fail, pass = verify.Fail, verify.Pass
	for _, tt := range []struct {
		host      string
		inProcess bool   // as well as in a child
		only      string // the one case to run
		want      verdict
	}{
		{"silu", true, whole(rig), passes},
		{"needs alignment", false, whole(rig), passes},
		{"one too few", true, "shape-0", verdict{fail, fail, "", "never written"}},
		{"one too many", false, "shape-0", verdict{fail, pass, "", "past"}},
		{"writes past", false, "shape-0", verdict{fail, pass, "", "past"}},
		{"reads past", false, whole(rig), verdict{fail, pass, "device_fault", "past the end of a tensor"}},
		{"reads before", false, whole(rig), verdict{fail, pass, "device_fault", "before the start of a tensor"}},
		{"mutates", false, "shape-0", verdict{fail, fail, "", "mutated"}},
		{"faults", false, "shape-0", verdict{fail, fail, "device_fault", "illegal memory access"}},
		{"syncs", true, "shape-0", verdict{fail, fail, "", "capturing"}},
		{"keeps its first stream", false, "shape-0", verdict{fail, fail, "", "replay"}},
		{"asks for y", true, "shape-0", verdict{fail, fail, "kernel_raised", `no tensor argument "y", only x (tensor), out (tensor)`}},
		{"misnames", false, "shape-0", verdict{fail, fail, "kernel_entry_missing", `no kernel "sliu"`}},
		{"passes an int", false, "shape-0", verdict{fail, fail, "kernel_raised", "the parameter has 8"}},
		{"panics", true, "shape-0", verdict{fail, fail, "kernel_raised", "panic: oh no"}},
		{"exits", false, "shape-0", verdict{fail, fail, "kernel_died", "7"}},
	} {
		t.Run(tt.host, func(t *testing.T) {
			t.Parallel()
			report := tt.want.check(t, siluSlot, kernelOn(rig, tt.host, false), verify.Options{Case: tt.only})
			if rig.Real && tt.host == "silu" {
				t.Logf("\n%s", report.Rows[0])
			}
			if tt.inProcess {
				tt.want.check(t, siluSlot, kernelOn(rig, tt.host, true), verify.Options{Case: tt.only})
			}
		})
	}
	t.Run("prepare", func(t *testing.T) {
		t.Parallel()
		opts := verify.Options{RequireGraphs: true, Case: "shape-0"}
		if rig.Real {
			opts.Case = ""
		}
		passes.check(t, "moe.fused_experts", kernelOn(rig, "experts", false), opts)
		opts.Case = "shape-0"
		verdict{fail, fail, "kernel_entry_missing", "no Prepare"}.check(t, "moe.fused_experts", kernelOn(rig, "silu", false), opts)
	})
}

func TestTimeout(t *testing.T) {
	for _, inProcess := range []bool{false, true} {
		testTimeout(t, cudatest.StandIn(t), inProcess, 300*time.Millisecond)
	}
}

func TestGPUTimeout(t *testing.T) { testTimeout(t, cudatest.GPU(t), false, 2*time.Second) }

// A kernel that overruns gets a verdict, and the next is still verified.
func testTimeout(t *testing.T, rig cudatest.Rig, inProcess bool, limit time.Duration) {
	verdict{verify.Fail, verify.Fail, "kernel_timeout", limit.String()}.check(t, siluSlot, kernelOn(rig, "spins", inProcess), verify.Options{Case: "shape-0", Timeout: limit})
	passes.check(t, siluSlot, kernelOn(rig, "silu", false), verify.Options{Case: "shape-0"})
}

func TestFaultInProcess(t *testing.T) {
	rig, one := cudatest.StandIn(t), verify.Options{Case: "shape-0"}
	verdict{verify.Fail, verify.Fail, "device_fault", "illegal"}.check(t, siluSlot, kernelOn(rig, "faults", true), one)
	// The next kernel is not to blame.
	verdict{outcome: verify.NoDecision, text: "context is lost"}.check(t, siluSlot, kernelOn(rig, "silu", true), one)
}

func TestInProcessFreesEverything(t *testing.T) {
	rig := cudatest.StandIn(t)
	witness := rig.Open(t)
	before, _ := witness.FreeMemory()
	passes.check(t, siluSlot, kernelOn(rig, "silu", true), verify.Options{Case: whole(rig)})
	if after, err := witness.FreeMemory(); after != before || err != nil {
		t.Errorf("%d objects are left: %v", before-after, err)
	}
}

func TestBlame(t *testing.T) {
	rig := cudatest.StandIn(t)
	good, host, opts := native.Image{Data: rig.Source("silu")}, hostNamed("silu"), native.Options{Driver: rig.Driver}
	absent := filepath.Join(t.TempDir(), "absent")
	undecided := func(text string) verdict { return verdict{outcome: verify.NoDecision, text: text} }
	for name, tt := range map[string]struct {
		kernel verify.Kernel
		want   verdict
	}{
		"no driver":    {native.New(good, host, native.Options{Driver: absent}), undecided("needs a GPU")},
		"no device":    {native.New(good, host, native.Options{Driver: rig.Driver, GPU: 3}), undecided("device 3")},
		"old driver":   {native.New(good, host, native.Options{Driver: cudatest.StandIn(t, "-DOLD").Driver}), undecided("too old")},
		"no NVRTC":     {native.New(native.Image{Data: []byte("int x;")}, host, native.Options{Driver: rig.Driver, NVRTC: absent}), undecided("NVRTC is unavailable")},
		"no binary":    {native.New(good, host, native.Options{Driver: rig.Driver, Binary: absent}), undecided("absent")},
		"unknown host": {native.New(good, native.Host{Name: "other", Entry: host.Entry}, opts), undecided(`one host named "other"`)},
		"no entry":     {native.New(good, native.Host{}, native.Options{Driver: rig.Driver, InProcess: true}), undecided("no Entry")},
		"another GPU":  {native.New(native.Image{Data: []byte("\x7fELF\x02\x01" + strings.Repeat("\x00", 58))}, host, opts), undecided("209")},
		"bad PTX":      {native.New(native.Image{Name: "k.ptx", Data: rig.Source("nonsense")}, host, opts), verdict{verify.Fail, "", "kernel_load_failed", "Parsing error"}},
		"saved PTX":    {native.New(native.Image{Data: append([]byte("\ufeff// by hand\r\n/* a\r\n */\r\n"), good.Data...)}, host, opts), passes},
		"launcher":     {native.New(good, host, native.Options{Driver: rig.Driver, Launcher: []string{"env", "X={dir}"}}), passes},
	} {
		t.Run(name, func(t *testing.T) { tt.want.check(t, siluSlot, tt.kernel, verify.Options{Case: "shape-0"}) })
	}
	undecided("not on the CPU").check(t, siluSlot, native.New(good, host, opts), verify.Options{Device: verify.CPU})
	if _, err := native.New(good, host, opts).Start(t.Context(), verify.Setup{Ranks: 2, Group: true}); err == nil {
		t.Error("a session of two ranks started")
	}
}

func TestNVRTCNewerThanTheDriver(t *testing.T) {
	cudatest.NVRTC(t)
	opts := native.Options{Driver: cudatest.StandIn(t, "-DOLDER_THAN_NVRTC").Driver}
	k := native.New(native.Image{Name: "k.cu", Data: []byte("__global__ void k() {}")}, hostNamed("silu"), opts)
	verdict{outcome: verify.NoDecision, text: "does not load what this NVRTC compiles"}.check(t, siluSlot, k, verify.Options{})
	k = native.New(native.Image{Name: "k.cu", Data: []byte(`#error cannot open source file "cuda_fp16.h"`)}, hostNamed("silu"), opts)
	verdict{outcome: verify.Fail, code: "candidate_kernel_does_not_compile"}.check(t, siluSlot, k, verify.Options{})
}

func TestSourceThatDoesNotCompile(t *testing.T) {
	cudatest.NVRTC(t)
	dir := t.TempDir()
	for name, text := range map[string]string{"k.cu": "#include \"beside.cuh\"\n__global__ void k(int *p) { *p = fine + missing; }", "beside.cuh": "const int fine = 1;"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	image, err := native.OpenImage(filepath.Join(dir, "k.cu"))
	if err != nil {
		t.Fatal(err)
	}
	k := native.New(image, hostNamed("silu"), native.Options{Driver: cudatest.StandIn(t).Driver})
	report := verdict{verify.Fail, "", "candidate_kernel_does_not_compile", `"missing" is undefined`}.check(t, siluSlot, k, verify.Options{})
	if p := report.Problems[0]; p.Path != "k.cu" || p.Line != 2 {
		t.Errorf("the problem is at %s:%d", p.Path, p.Line)
	}
	if _, err := native.OpenImage(dir); err == nil || !strings.Contains(err.Error(), "is a folder") {
		t.Errorf("reading a folder: %v", err)
	}
}

func TestTiming(t *testing.T) { testTiming(t, cudatest.StandIn(t)) }

func TestGPUTiming(t *testing.T) { testTiming(t, cudatest.GPU(t)) }

func testTiming(t *testing.T, rig cudatest.Rig) {
	s, err := kernelOn(rig, "dawdles", false).Start(t.Context(), verify.Setup{Slot: siluSlot, Ranks: 1})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	if _, err := s.Alloc("b", 512); err != nil {
		t.Fatal(err)
	}
	view := func(name string, offset, width int) verify.Arg {
		return verify.Arg{Name: name, Kind: verify.ArgTensor, View: &verify.View{Buffer: "b", Offset: offset, DType: catalog.Float32, Shape: []int{1, width}, Strides: []int{width, 1}}}
	}
	args := []verify.Arg{view("x", 0, 8), view("out", 256, 4)}
	replies, err := s.Do(t.Context(), [][]verify.Step{{
		{Op: verify.OpLoad},
		{Op: verify.OpTime, Args: args, Count: 3, FlushL2: true},
		{Op: verify.OpCapture, Name: "g", Args: args, Count: 4},
		{Op: verify.OpTime, Name: "g", Count: 3},
		{Op: verify.OpRelease, Name: "g"},
		{Op: verify.OpReplay, Name: "g"},
	}})
	if err != nil {
		t.Fatal(err)
	}
	if f := replies[0].Fault; f == nil || f.Step != 5 || f.Blame != verify.BlameInfrastructure {
		t.Fatalf("replaying a released graph: %+v", f)
	}
	t.Log("ns:", replies[0].Times)
	for i, least := range []float64{1.9e6, 7.6e6} { // each call spins for 2 ms
		if times := replies[0].Times[i]; len(times) != 3 || slices.Min(times) < least {
			t.Errorf("samples %v, want three of at least %v ns", times, least)
		}
	}
}

// BenchmarkGPUVerifySilu is a whole verdict: a new child, CUDA's start, NVRTC, the
// validator's shapes with graphs, and the probes.
func BenchmarkGPUVerifySilu(b *testing.B) {
	rig := cudatest.GPU(b)
	k := native.New(native.Image{Data: rig.Source("silu")}, hostNamed("silu"), native.Options{})
	for b.Loop() {
		passes.check(b, siluSlot, k, verify.Options{})
	}
	b.ReportMetric(b.Elapsed().Seconds()/float64(b.N), "s/verdict")
}
