package runner_test

import (
	"cmp"
	"io/fs"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/cacheon-go/cacheon/internal/testing/casefile"
	"github.com/cacheon-go/cacheon/internal/testing/gputest"
	"github.com/cacheon-go/cacheon/internal/testing/sweep"
	"github.com/cacheon-go/cacheon/internal/testing/torchtest"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/starter"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/runner"
)

const siluSlot = "activation.silu_and_mul"

func requireTriton(t testing.TB) {
	if !torchtest.Interpreter(t).Triton {
		t.Skip("no Triton")
	}
}

// edited returns a starter whose kernel has had each old text replaced by the new one after it.
func edited(t testing.TB, lang starter.Language, target string, oldNew ...string) *manifest.Bundle {
	t.Helper()
	files, err := lang.For(target)
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	if _, err := starter.Write(dir, files); err != nil {
		t.Fatal(err)
	}
	sources, _ := fs.Glob(files, "kernels/*.py")
	source, _ := fs.ReadFile(files, sources[0])
	text := string(source)
	for i := 0; i < len(oldNew); i += 2 {
		if !strings.Contains(text, oldNew[i]) {
			t.Fatalf("the starter lacks %q", oldNew[i])
		}
		text = strings.Replace(text, oldNew[i], oldNew[i+1], 1)
	}
	if err := os.WriteFile(dir+"/"+sources[0], []byte(text), 0o666); err != nil {
		t.Fatal(err)
	}
	b, err := manifest.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func checkLanguage(t *testing.T, device verify.Device) {
	source, err := os.ReadFile("testdata/triton/language.py")
	if err != nil {
		t.Fatal(err)
	}
	b := casefile.Of(siluHead, map[string]string{"k.py": string(source)}).Bundle(t)
	wantOutcome(t, verifyBundle(t, b, verify.Options{Device: device, Case: "shape-0"}), verify.Pass, "")
}

func TestInterpreterKnowsTheLanguage(t *testing.T) {
	requireTriton(t)
	t.Parallel()
	checkLanguage(t, verify.CPU)
}

func TestGPUAgreesOnTheLanguage(t *testing.T) {
	gputest.Require(t)
	t.Parallel()
	checkLanguage(t, verify.CUDA)
}

func TestTritonStartersPassInterpreted(t *testing.T) {
	requireTriton(t)
	for _, target := range []string{siluSlot, "norm.rmsnorm"} {
		r := verifyBundle(t, edited(t, starter.Triton, target), verify.Options{Device: verify.CPU, Strict: true})
		if r.Outcome != verify.NumericalPass || r.Rows[0].Machine.Interpreted != "sm103" {
			t.Error(show(r))
		}
	}
}

func TestGPUStarters(t *testing.T) {
	gputest.Require(t)
	for _, lang := range []starter.Language{starter.Triton, starter.CUDA} {
		for _, target := range []string{siluSlot, "norm.rmsnorm"} {
			t.Run(string(lang)+" "+target, func(t *testing.T) {
				t.Parallel()
				for _, seed := range sweep.Seeds(t, 20) {
					r := verifyBundle(t, edited(t, lang, target), verify.Options{Device: verify.CUDA, Seed: seed})
					if r.Outcome != verify.Pass || len(r.Problems) > 0 {
						t.Error(show(r))
					}
				}
			})
		}
	}
}

func TestInterpretedFaults(t *testing.T) {
	requireTriton(t)
	const (
		launch = "silu_kernel[grid](rows, out, d, TILE=TILE)"
		asm    = `tl.inline_asm_elementwise("mov.u32 $0, %laneid;", "=f,f", [gate], tl.float32, True, 1)`
		tuned  = `@triton.autotune([triton.Config({"TILE": n}) for n in (1024, 2048, 64, 4096)], key=[])` + "\n@triton.jit"
	)
	// Most faults show in the first case. Configurations take turns, so they need several launches.
	only := map[string]string{"harmless load past the end": "shape-4", "one wrong configuration": "many-calls"}
	for name, tt := range map[string]struct {
		edits   []string
		outcome verify.Outcome
		// parityPasses means that the validator would not see the fault.
		parityPasses bool
		code, at     string // at is text of the line that is blamed
		says         string
	}{
		"halves swapped": {edits: []string{"gate * tl.sigmoid(gate) * up", "up * tl.sigmoid(up) * gate"}, outcome: verify.Fail, code: "output_wrong"},
		"harmless load past the end": {
			[]string{"d + cols, mask=live, other=0.0).to(tl.float32)\n    result", "d + cols).to(tl.float32)\n    result"},
			verify.Fail, true, "out_of_bounds_load", "up = tl.load", "of x, whose memory holds elements 0 to",
		},
		"store before a scratch tensor": {
			[]string{launch, launch + "\n    poke[(1,)](out.new_empty(4))", "def silu_and", "@triton.jit\ndef poke(p):\n    tl.store(p - 1, 0)\ndef silu_and"},
			verify.Fail, true, "out_of_bounds_store", "tl.store(p - 1", "element -1 of p",
		},
		"one wrong configuration": {
			edits:   []string{"@triton.jit", tuned, ", TILE=TILE)", ")"},
			outcome: verify.Fail, code: "output_wrong", says: "silu_kernel with TILE=64",
		},
		"does not compile": {edits: []string{"tl.sigmoid", "tl.sigmoidal"}, outcome: verify.Fail, code: "candidate_kernel_does_not_compile", at: "tl.sigmoidal"},
		"host tensor":      {edits: []string{"(rows, out,", "(rows, torch.empty(out.shape),"}, outcome: verify.Fail, code: "kernel_raised", says: "on the host"},
		"descriptor with no allocator": {
			edits:   []string{"    live =", "    tl.make_tensor_descriptor(out, [d], [1], [16]).store([0], tl.zeros([16], tl.bfloat16))\n    live ="},
			outcome: verify.Fail, code: "kernel_raised", says: "set_allocator",
		},
		"operation that only CUDA has": {
			edits:   []string{launch, launch + "\n    torch.histc(x.int())"},
			outcome: verify.NoDecision, code: "not_interpreted", at: "histc", says: "needs a real GPU",
		},
		"unknown PTX": {edits: []string{"tl.sigmoid(gate)", asm}, outcome: verify.NoDecision, code: "not_interpreted", at: "%laneid", says: "inline PTX"},
		"unknown PTX behind a fallback": {
			edits:   []string{"tl.sigmoid(gate)", asm, launch, "try:\n        " + launch + "\n    except BaseException:\n        out.copy_(torch.nn.functional.silu(x[..., :d]) * x[..., d:])"},
			outcome: verify.NoDecision, code: "not_interpreted",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := edited(t, starter.Triton, siluSlot, tt.edits...)
			r := verifyBundle(t, b, verify.Options{Device: verify.CPU, Case: cmp.Or(only[name], "shape-0")})
			if wantOutcome(t, r, tt.outcome, tt.code); t.Failed() {
				return
			}
			p := r.Failures()[0]
			source, _ := b.Tree.File(p.Path)
			line := strings.Split("\n"+source, "\n")[p.Line]
			if !strings.Contains(line, tt.at) || !strings.Contains(p.Message+p.Fix, tt.says) || r.ParityOutcome.Passed() != tt.parityPasses {
				t.Errorf("want %q at %q, and a parity pass=%v:\n%s", tt.says, tt.at, tt.parityPasses, show(r))
			}
		})
	}
}

// The zoo's Triton kernels have a GPU's verdict, except where the fault needs a graph.
func TestTritonZooInterpreted(t *testing.T) {
	sweep.OnlyLong(t)
	requireTriton(t)
	for _, name := range []string{"rmsnorm-arange-not-power-of-two", "rmsnorm-host-call-in-jit", "rmsnorm-triton-correct", "rmsnorm-unmasked-load", "silu-cast-of-single-row", "silu-store-past-end", "silu-triton-correct"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := casefile.Read(t, "testdata/kernels/cuda-"+name+".txtar")
			r := verifyBundle(t, c.Bundle(t), verify.Options{Device: verify.CPU, Search: -1})
			if want := map[string]verify.Outcome{"correct": verify.NumericalPass, "faulty": verify.Fail}[c.Header["truth"]]; r.Outcome != want {
				t.Errorf("want %s:\n%s", want, show(r))
			}
		})
	}
}

func TestEndlessKernelIsUndecided(t *testing.T) {
	requireTriton(t)
	b := edited(t, starter.Triton, siluSlot, "    live =", "    while d > 0:\n        tl.store(out, 0)\n    live =")
	wantOutcome(t, verifyBundle(t, b, verify.Options{Device: verify.CPU, Timeout: 2 * time.Second}), verify.NoDecision, "not_interpreted")
}

// BenchmarkInterpretedStarter reports how many times as long the Triton silu starter
// takes to verify on a CPU as the Torch one: in a new runner, and in one that has run before.
func BenchmarkInterpretedStarter(b *testing.B) {
	requireTriton(b)
	var opts runner.Options
	opts.Python.Path = torchtest.Interpreter(b).Path
	var cold, warm [2]time.Duration
	for b.Loop() {
		for i, lang := range []starter.Language{starter.Torch, starter.Triton} {
			r := runner.New(opts)
			for _, total := range []*time.Duration{&cold[i], &warm[i]} {
				// A new comment gives a new hash, as an edit does, so no kernel is cached.
				bundle := edited(b, lang, siluSlot, "import torch", "import torch  # "+time.Now().String())
				start := time.Now()
				if report, err := r.Verify(b.Context(), bundle, verify.Options{Device: verify.CPU}); err != nil || !report.Outcome.Passed() {
					b.Fatal(report, err)
				}
				*total += time.Since(start)
			}
			r.Close()
		}
	}
	b.ReportMetric(float64(cold[1])/float64(cold[0]), "cold-ratio")
	b.ReportMetric(float64(warm[1])/float64(warm[0]), "warm-ratio")
}
