package reference

import (
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/manifest"
)

func TestGeneratedCasesHaveFiniteResults(t *testing.T) {
	eachDefinition(t, func(t *testing.T, d *Definition) {
		cfg := Config{DType: catalog.Float16} // the narrowest range
		shapes := d.Generate(cfg, manifest.Domain{}, 1, 0)
		if again := d.Generate(cfg, manifest.Domain{}, 1, 0); !reflect.DeepEqual(shapes, again) {
			t.Fatalf("drew %v, and then %v", shapes, again)
		}
		for _, shape := range shapes[:16] {
			c := must(d.Case(cfg, shape))
			for _, want := range must(c.Expect(t.Context(), c.Draw(0))) {
				for _, v := range slices.Concat(want.Value.Float32s(), want.Bound.Scale) {
					if masked := math.IsInf(float64(v), -1) && want.Bound.Ranked; !masked && !(math.Abs(float64(v)) < 60000) {
						t.Fatalf("%v: %s or its scale holds %v", shape, want.Name, v)
					}
				}
			}
		}
	})
}

func TestGeneratedAndShrunkCasesStayInsideTheDomain(t *testing.T) {
	for slot, metadata := range map[string]string{
		"activation.silu_and_mul":            `{"min_num_tokens": 4, "max_num_tokens": 64, "capabilities": {"last_dim": [512, 6144]}}`,
		"attention.decode":                   `{"capabilities": {"num_q_heads": 16, "num_kv_heads": 1, "head_dim": 128, "block_size": 128, "top_k": 16}}`,
		"attention.msa_prefill_block_score":  `{"capabilities": {"block_size": 128, "q_block_size": 1, "top_k": 16, "init_blocks": 1}}`,
		"collective.moe_finalize_ar_rmsnorm": `{"min_num_tokens": 48, "capabilities": {"hidden_dim": 6144, "top_k": 5}}`,
	} {
		d, domain := definition(t, slot, ""), domainOf(t, metadata)
		for n, shape := range d.Generate(Config{}, domain, 2, 0)[:8] {
			if shape == nil || !d.Admits(domain, must(d.Case(Config{}, shape))) {
				t.Fatalf("%s: case %d is %v", slot, n, shape)
			}
			d.Shrink(Config{}, domain, shape, func(c *Case) bool {
				if !d.Admits(domain, c) {
					t.Errorf("%s: shrinking tried %v", slot, c.Shape)
				}
				return true
			})
		}
	}
}

func TestARoundBringsMostPairsTogether(t *testing.T) {
	for _, slot := range []string{"attention.sdpa", "attention.decode"} {
		d := definition(t, slot, "")
		pairsOf := func(seeds ...int64) int {
			met := map[[2]feature]bool{}
			for _, seed := range seeds {
				for _, shape := range d.Generate(Config{}, manifest.Domain{}, seed, 0) {
					for _, p := range d.space.pairs(shape) {
						met[p] = true
					}
				}
			}
			return len(met)
		}
		one, four := pairsOf(0), pairsOf(0, 1, 2, 3)
		if t.Logf("%d of %d", one, four); 5*one < 4*four {
			t.Errorf("%s: one seed has %d pairs of the %d that four have", slot, one, four)
		}
	}
}

// The scalars of a call, which the host sees, must hold for every batch that it is given.
func TestVaryingPrefillKeepsItsScalars(t *testing.T) {
	d := definition(t, "attention.msa_prefill_block_score", "")
	c := must(d.Case(Config{}, d.Extra(Config{})[0].Shape.and("batch_size", 6, "reorder", true, "new_prefixes", true)))
	first := c.Draw(0)[0]
	for seed := range int64(5) {
		in := c.Draw(seed + 1)[0]
		lengths, starts := in["seq_lens"].Ints(), in["cu_seqlens"].Ints()
		if slices.Max(lengths) != c.Scalars["max_seqlen_k"] || starts[6] != in["q"].Shape[0] || in["seq_lens"].Equal(first["seq_lens"]) {
			t.Errorf("lengths %v and starts %v, for %v", lengths, starts, c.Scalars)
		}
	}
}

func TestValuesHaveAMeanOnlyOverFewKeys(t *testing.T) {
	eachDefinition(t, func(t *testing.T, d *Definition) {
		if d.Slot.ID != "attention.sdpa" {
			return
		}
		var means, large, long int
		for seed := range int64(8) {
			for _, s := range d.Generate(Config{DType: catalog.BFloat16}, manifest.Domain{}, seed, 0) {
				keys, isLarge := s.Int("num_tokens")+s.Int("extra_keys"), s.Float("v_std", 1) > 1
				switch many := keys > meanKeys; {
				case many && s.Has("v_mean"), keys > largeValueKeys && isLarge:
					t.Errorf("seed %d drew %v", seed, s)
				case isLarge:
					large++
				case many:
					long++
				case s.Has("v_mean"):
					means++
				}
			}
		}
		if means == 0 || large == 0 || long == 0 {
			t.Errorf("%d shapes have a mean, %d large values and %d many keys, want some of each", means, large, long)
		}
	})
}
