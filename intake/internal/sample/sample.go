// Package sample makes up bundles and results for the tests of intake and its ledger.
package sample

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing/fstest"

	"github.com/cacheon-go/cacheon/intake"
	"github.com/cacheon-go/cacheon/manifest"
)

// A Bundle describes a bundle that resolves and scans clean, unless Extra spoils
// it. Its code is never meant to run.
type Bundle struct {
	// Works are the functions in it. Each number stands for a distinct piece of work.
	Works []int
	// Label changes the bundle's hash and nothing else.
	Label string
	// Slot is activation.silu_and_mul if empty.
	Slot string
	// Arena, if set, is named in the manifest, whose target is then forward_pass.
	Arena string
	// Extra is appended to the source.
	Extra string
}

// Of describes a bundle of the given works.
func Of(works ...int) Bundle { return Bundle{Works: works} }

// In returns the bundle as a node bundle for an arena of the later rules.
func (b Bundle) In(arena string) Bundle {
	b.Arena = arena
	return b
}

// FS returns the bundle's files.
func (b Bundle) FS() fstest.MapFS {
	var source strings.Builder
	source.WriteString("import torch\n")
	for _, n := range b.Works {
		writeWork(&source, n)
	}
	source.WriteString("\n\ndef run(x, out, *rest):\n")
	for _, n := range b.Works {
		fmt.Fprintf(&source, "    x = work_%d(x, out)\n", n)
	}
	source.WriteString("    out.copy_(x)\n" + b.Extra)
	if b.Arena != "" {
		return fstest.MapFS{
			"manifest.toml": {Data: fmt.Appendf(nil, "bundle_id = \"sample%s\"\nabi_version = \"cacheon-op-abi-v0\"\n\n[competition]\ntarget = \"forward_pass\"\nmode = \"slot\"\narena = %q\n\n"+
				"[[ops]]\nslot = \"model.layers.*.mlp\"\nsource = \"k.py\"\nentry = \"run\"\n", b.Label, b.Arena)},
			"k.py": {Data: []byte(source.String() + "    return out\n")},
		}
	}
	return fstest.MapFS{
		"manifest.toml": {Data: fmt.Appendf(nil, "bundle_id = \"sample%s\"\nabi_version = \"cacheon-op-abi-v0\"\n\n[[ops]]\nslot = %q\nsource = \"k.py\"\nentry = \"run\"\n",
			b.Label, cmp.Or(b.Slot, "activation.silu_and_mul"))},
		"k.py": {Data: []byte(source.String())},
	}
}

// Request returns a request to submit the bundle at a block.
func (b Bundle) Request(author string, block int64) intake.Request {
	bundle, err := manifest.Load(b.FS())
	if err != nil {
		panic(err)
	}
	return intake.Request{Bundle: bundle, Author: author, Arrival: intake.Arrival{Block: block}}
}

func writeWork(w *strings.Builder, n int) {
	unary := strings.Fields("exp tanh sigmoid abs sqrt rsqrt log1p erf sin cos floor ceil neg relu square sign")
	binary := strings.Fields("maximum minimum hypot atan2 fmod copysign logaddexp xlogy")
	rng := rand.New(rand.NewPCG(uint64(n), 0))
	names := []string{"a", "b"}
	var expr func(depth int) string
	expr = func(depth int) string {
		switch pick := rng.IntN(3); {
		case depth == 0:
			return names[rng.IntN(len(names))]
		case pick == 0:
			return fmt.Sprintf("torch.%s(%s)", unary[rng.IntN(len(unary))], expr(depth-1))
		case pick == 1:
			return fmt.Sprintf("torch.%s(%s, %s)", binary[rng.IntN(len(binary))], expr(depth-1), expr(depth-1))
		}
		return fmt.Sprintf("(%s %c %s)", expr(depth-1), "+-*/"[rng.IntN(4)], expr(depth-1))
	}
	fmt.Fprintf(w, "\n\ndef work_%d(a, b):\n", n)
	for i := range 16 {
		fmt.Fprintf(w, "    t%d = %s %c %s\n", i, names[len(names)-1], "+-*/"[rng.IntN(4)], expr(2))
		names = append(names, fmt.Sprint("t", i))
	}
	fmt.Fprintf(w, "    return %s\n", names[len(names)-1])
}

// Pass returns the PASS of a numbered run. Runs with different numbers are independent.
func Pass(run int, speedup string) intake.Result {
	id := func(name string) string { return fmt.Sprint(name, run) }
	return intake.Result{Decision: intake.Pass, Speedup: speedup, Binding: intake.Binding{
		Comparison: "c", IncumbentStack: "is", IncumbentTree: "it", CandidateStack: "cs", CandidateTree: "ct", SpeedPolicy: "sp", AuditControl: "ac",
		Authority: id("authority"), Plan: id("plan"), Attempt: id("attempt"), Report: id("report"),
		SelectionCommitment: id("selection"), SecretCommitment: id("secret"), SelectionEvidence: id("evidence"),
		Audit: intake.Audit{Seed: id("seed"), Evidence: id("audit")},
	}}
}

// Audited returns the one PASS that qualifies under the later rules, at a block.
func Audited(speedup string, block int64) intake.Result {
	return intake.Result{Decision: intake.Pass, Speedup: speedup, Block: block, Binding: intake.Binding{Audit: intake.Audit{Evidence: "audit"}}}
}

// Fail returns a qualification FAIL.
func Fail(reason string) intake.Result { return intake.Result{Decision: intake.Fail, Reason: reason} }

// Undecided returns a qualification that could not decide.
func Undecided() intake.Result {
	return intake.Result{Decision: intake.NoDecision, Reason: "speed_noise"}
}
