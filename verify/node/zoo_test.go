package node_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/cacheon-go/cacheon/internal/testing/casefile"
	"github.com/cacheon-go/cacheon/internal/testing/sweep"
	"github.com/cacheon-go/cacheon/internal/testing/torchtest"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/starter"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/node"
)

// shared imports SGLang once for all the tests. Its processes end with the test binary.
var shared = sync.OnceValue(func() *node.Engine { return node.New(node.Options{}) })

func judge(t *testing.T, b *manifest.Bundle, opts verify.Options) *verify.Report {
	t.Helper()
	torchtest.NeedSGLang(t)
	r, err := shared().Verify(t.Context(), b, opts)
	if err != nil {
		t.Fatal(err)
	}
	if r.Problems.Has("graphs_not_verified") {
		t.Error(describe(r))
	}
	return r
}

func describe(r *verify.Report) string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s parity=%s seed=%d", r.Outcome, r.ParityOutcome, r.Seed)
	for _, row := range r.Rows {
		fmt.Fprintf(&b, "\n%v", row)
	}
	for _, p := range r.Problems {
		fmt.Fprintf(&b, "\n%v\n  %s", p, p.Fix)
	}
	return b.String()
}

// faults gives the code for which each faulty case of the zoo must fail, where that is not node_wrong.
var faults = map[string]string{
	"address-matches-nothing":          "address_unmatched",
	"attn-writes-foreign-kv":           "node_cache_overwritten",
	"graph-item-sync":                  "graph_capture_failed",
	"graph-longest-length-baked":       "graph_replay_failed",
	"graph-wrong-only-in-capture":      "graph_replay_failed",
	"mlp-prunes-weights":               "node_weights_changed",
	"mlp-replaces-child-method":        "node_method_replaced",
	"mlp-returns-float32":              "node_result_malformed",
	"norm-raises-on-one-token":         "kernel_raised",
	"workspace-overwritten-while-live": "node_side_effect",
}

func TestZoo(t *testing.T) {
	outcomes := map[string]verify.Outcome{"pass": verify.NumericalPass, "fail": verify.Fail, "undecided": verify.NoDecision}
	// Together with the zoo these reach each kind of finding. A long run takes every case.
	quick := []string{
		"address-never-called", "attention-positions-in-float16", "decode-drops-a-full-tile", "experts-hold-256-tokens",
		"linear-returns-bare-tensor", "logits-one-column", "mlp-exits", "mlp-fp8-strict-arena", "mlp-int8",
		"mlp-right-only-after-stock", "mlp-second-chunk-repeats-first", "mlp-tail-unwritten", "other-attribute", "other-layer", "other-width", "wrong-on-cuda-alone",
	}
	more := slices.DeleteFunc(casefile.Glob(t, "testdata/more/*.txtar"), func(c casefile.Case) bool { return !sweep.Long() && !slices.Contains(quick, c.Name) })
	for _, c := range slices.Concat(casefile.Glob(t, "testdata/zoo/*.txtar"), more) {
		b := c.Bundle(t)
		if b.Manifest().Competition.Target != "forward_pass" {
			continue
		}
		t.Run(c.Name, func(t *testing.T) {
			t.Parallel()
			for _, seed := range sweep.Seeds(t, 1) {
				opts := verify.Options{Seed: seed}
				if model := c.Header["model"]; model != "" {
					opts.Model = "testdata/models/" + model
				}
				r := judge(t, b, opts)
				t.Log(describe(r))
				if want := outcomes[c.Header["expect"]]; r.Outcome != want {
					t.Fatalf("the outcome is %s, want %s", r.Outcome, want)
				}
				if code := cmp.Or(c.Header["code"], faults[c.Name], "node_wrong"); !r.Outcome.Passed() && r.Failures()[0].Code != code {
					t.Errorf("the first failure is not %s", code)
				}
				if want := strings.ToUpper(c.Header["audit"]); want != "" && string(r.ParityOutcome) != want {
					t.Errorf("the audit gives %s, want %s", r.ParityOutcome, want)
				}
			}
		})
	}
}

func TestStartersPass(t *testing.T) {
	addresses := starter.Addresses()
	if sweep.Long() {
		addresses = append(addresses, "model.norm", "model.layers.*.self_attn.q_norm")
	}
	for _, address := range addresses {
		for _, model := range []string{node.Dense, node.MoE} {
			// A quick run takes the experts' model only for code that differs there.
			if strings.HasSuffix(address, "experts") && model == node.Dense || !sweep.Long() && strings.Contains(address, "mlp") != (model == node.MoE) {
				continue
			}
			t.Run(address+" on "+model, func(t *testing.T) {
				t.Parallel()
				b := starterBundle(t, address)
				for _, seed := range sweep.Seeds(t, 1) {
					r := judge(t, b, verify.Options{Model: model, Seed: seed, Strict: true})
					if r.Outcome != verify.NumericalPass || r.ParityOutcome != verify.Pass || r.Rows[0].Node.OwnCalls != r.Rows[0].Node.Calls {
						t.Fatal(describe(r))
					}
				}
			})
		}
	}
}

func TestSearchDrawsFurtherBatches(t *testing.T) {
	t.Parallel()
	// No fixed batch has from 38 to 54 requests, and this seed's first draw has 40.
	b := entryAt(t, "model.layers.0.mlp", "def run(m, x, forward_batch):\n    return m.forward(x) * (2 if 38 <= forward_batch.batch_size <= 54 else 1)\n")
	if r := judge(t, b, verify.Options{Model: node.Dense, Seed: 48, Search: 1}); r.Outcome != verify.Fail || !strings.Contains(r.Failures()[0].Message, "batch drawn-") {
		t.Error(describe(r))
	}
}

func starterBundle(t testing.TB, address string) *manifest.Bundle {
	t.Helper()
	files, err := starter.Node(address)
	if err != nil {
		t.Fatal(err)
	}
	b, err := manifest.Load(files)
	if err != nil {
		t.Fatal(err)
	}
	return b
}
