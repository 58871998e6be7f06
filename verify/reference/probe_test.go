package reference

import (
	"math"
	"slices"
	"testing"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/manifest"
)

func TestEveryProbeHasAFiniteResult(t *testing.T) {
	eachDefinition(t, func(t *testing.T, d *Definition) {
		cfg := Config{DType: catalog.Float16} // the narrowest range
		probes, listed := d.Probes(cfg, manifest.Domain{}), d.Extra(cfg)
		if len(probes) != len(listed) {
			t.Fatalf("%d of %d probes survive in an unlimited domain", len(probes), len(listed))
		}
		for i, p := range probes {
			if p.Shape.String() != listed[i].Shape.String() {
				t.Errorf("%s was shrunk to %v", p.Name, p.Shape)
			}
			if slices.ContainsFunc(probes[:i], func(q Probe) bool { return q.Name == p.Name }) {
				t.Errorf("two probes are named %s", p.Name)
			}
			c := must(d.Case(cfg, p.Shape))
			if p.Large {
				continue
			}
			for _, want := range must(c.Expect(t.Context(), c.Draw(0))) {
				for _, v := range slices.Concat(want.Value.Float32s(), want.Bound.Scale) {
					masked := math.IsInf(float64(v), -1) && d.Slot.Correctness.Mode == catalog.TopKOverlap
					if !masked && !(math.Abs(float64(v)) < 50000) {
						t.Fatalf("%s: %s or its scale holds %v", p.Name, want.Name, v)
					}
				}
			}
		}
	})
}

func TestProbesStayInsideTheDomain(t *testing.T) {
	tests := []struct {
		slot, model, metadata string
		least                 int
		has                   []string
	}{
		{"activation.silu_and_mul", "", `{"capabilities": {"last_dim": {"min": 301, "max": 4001}}}`, 20, []string{"edge-last_dim-302", "edge-last_dim-4000", "very-wide"}},
		{"norm.rmsnorm", "", `{"capabilities": {"last_dim": [2880, 6144]}}`, 20, []string{"many-tokens", "eps-larger", "huge"}},
		{"norm.rmsnorm", "", `{"max_last_dim": 3000}`, 20, []string{"edge-last_dim-2999", "edge-last_dim-3000"}},
		{"attention.sdpa", "", `{"capabilities": {"last_dim": 128}}`, 24, []string{"not-causal"}},
		{"attention.decode", "", `{"max_num_tokens": 64, "capabilities": {"num_q_heads": 16, "num_kv_heads": 1, "head_dim": 128, "block_size": 128, "top_k": 16, "kv_len": {"min": 4000}}}`,
			16, []string{"padding-anywhere", "scale-larger", "many-requests", "edge-num_tokens-63"}},
		{"attention.msa_prefill_block_score", "", `{"capabilities": {"block_size": 128, "q_block_size": 128, "top_k": 16, "num_tokens": {"min": 8, "max": 64}, "kv_len": {"min": 2048, "max": 8192}}}`,
			20, []string{"init-blocks", "edge-kv_len-8192"}},
		{"moe.fused_experts", catalog.DefaultModel, `{"quant": ["nvfp4"], "capabilities": {"num_experts": 129, "hidden_dim": 6144, "intermediate_dim": 768, "top_k": 5}}`,
			6, []string{"clamps", "outer-scales"}},
		{"collective.moe_finalize_ar_rmsnorm", "", `{"min_num_tokens": 48, "max_num_tokens": 1024, "capabilities": {"hidden_dim": 6144, "top_k": 5}}`,
			18, []string{"edge-num_tokens-49", "deep-trim"}},
	}
	for _, tt := range tests {
		d, domain := definition(t, tt.slot, tt.model), domainOf(t, tt.metadata)
		var names []string
		for _, p := range d.Probes(Config{}, domain) {
			names = append(names, p.Name)
			if c := must(d.Case(Config{}, p.Shape)); !domain.Contains(c.Call) {
				t.Errorf("%s, %s: %v", tt.slot, p.Name, domain.Mismatches(c.Call))
			}
		}
		if len(names) < tt.least || slices.ContainsFunc(tt.has, func(name string) bool { return !slices.Contains(names, name) }) {
			t.Errorf("%s in %s: probes %v, want at least %d with %v", tt.slot, tt.metadata, names, tt.least, tt.has)
		}
	}
}

// In large blocks a short sequence has fewer of them than are selected, and any selection is right.
func TestProbesLeaveAChoiceOfBlocks(t *testing.T) {
	domain := domainOf(t, `{"capabilities": {"head_dim": 128, "block_size": 128, "top_k": 16, "num_q_heads": 16, "num_kv_heads": 1}}`)
	for slot, names := range map[string][]string{
		"attention.decode":                  {"plain", "padding-anywhere", "large-logits", "many-requests", "long-context"},
		"attention.msa_prefill_block_score": {"plain", "init-blocks", "local-blocks", "none-forced", "look-ahead", "negative-scores", "many-blocks"},
	} {
		d, blocks := definition(t, slot, ""), map[string]int{}
		for _, p := range d.Probes(Config{}, domain) {
			blocks[p.Name] = ceilDiv(must(d.Case(Config{}, p.Shape)).Call["kv_len"].(int), 128)
		}
		for _, name := range names {
			if blocks[name] <= 16 {
				t.Errorf("%s, %s: %d blocks, of which 16 are selected", slot, name, blocks[name])
			}
		}
	}
}

func TestReblockKeepsEdges(t *testing.T) {
	for n, want := range map[int]int{0: 0, 1: 1, 4: 64, 7: 127, 8: 128, 9: 129, 23: 383} {
		if got := reblock(n, 8, 128); got != want {
			t.Errorf("reblock(%d, 8, 128) = %d, want %d", n, got, want)
		}
	}
}

func TestProbesHonourAFieldThatTheDescriptorLacks(t *testing.T) {
	probes := definition(t, "activation.silu_and_mul", "").Probes(Config{}, domainOf(t, `{"min_num_tokens": 4, "max_num_tokens": 4096}`))
	var counts []int
	for _, p := range probes {
		counts = append(counts, p.Shape.Int("num_tokens"))
	}
	if len(counts) < 15 || slices.Min(counts) != 4 || slices.Max(counts) != 4096 {
		t.Errorf("token counts %v, want them to span 4 to 4096", counts)
	}
}

func TestNoProbesOutsideTheContext(t *testing.T) {
	if probes := definition(t, "norm.rmsnorm", "").Probes(Config{}, domainOf(t, `{"dtypes": ["float16"]}`)); len(probes) != 0 {
		t.Errorf("got %d bfloat16 probes for a float16 kernel", len(probes))
	}
}
