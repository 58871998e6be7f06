package reference

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/vec"
	"github.com/cacheon-go/cacheon/verify/tensor"
)

// buildQuantized completes a case under a model profile. With "alphas", the outer
// scales differ from 1 and from expert to expert. With "light", routed
// experts get that much less weight, and outer scales that make up for it. With
// "interleaved", w13 has the engine's other layout, and with "no_shared" no expert is shared.
func (m mixture) buildQuantized(c *Case, profile *catalog.Profile, reduce bool) error {
	if m.hidden%tensor.NVFP4Block != 0 || m.inter%tensor.NVFP4Block != 0 {
		return fmt.Errorf("hidden and inter must be multiples of %d", tensor.NVFP4Block)
	}
	if m.Bool("interleaved") && m.inter%interleave != 0 {
		return fmt.Errorf("the interleaved layout needs inter to be a multiple of %d", interleave)
	}
	if m.Bool("no_shared") && m.experts == profile.Experts {
		return errors.New("the model has so many experts only with its shared one")
	}
	c.describe("quant", profile.Quant)
	if m.Has("gate_std") {
		c.Inputs[0].Fill, m.w13Std = c.patterned(onGrid, 0, "alike", "zero_rows"), m.w13Std/onGridStd
	}
	if !m.Bool("free_routing") && !m.Bool("no_shared") {
		c.Inputs[1].Fill, c.Inputs[2].Fill = indices(m.routeShared), m.weighShared
	}
	inputScale1, inputScale2 := 1.0, 1.0
	if m.Bool("alphas") {
		inputScale1, inputScale2 = 4, 0.5
	}
	perExpert := func(name string, fill filler) Input {
		return Input{Name: name, Layout: tensor.Dense(catalog.Float32, m.experts), Fill: fill}
	}
	constant := func(v float64) filler { return func(t *tensor.Tensor, src Source) { src.Uniform(t, v, v) } }
	pools := map[string]blockPool{}
	for _, w := range []struct {
		name, alphas    string
		rows, cols      int
		std, inputScale float64
	}{
		{"w13", "g1_alphas", 2 * m.inter, m.hidden, m.w13Std, inputScale1},
		{"w2", "g2_alphas", m.hidden, m.inter, m.w2Std, inputScale2},
	} {
		pool := blockPool{name: w.name, dtype: c.Config.DType, std: w.std, uneven: m.Has("gate_std"), rows: m.experts * w.rows, width: w.cols / tensor.NVFP4Block}
		alphas := constant(1)
		if m.Bool("alphas") {
			const outer = 1.0 / 32 // as in a real checkpoint, block scales are large and the outer one small
			pool.std /= outer
			alphas = func(t *tensor.Tensor, src Source) { src.Uniform(t, 0.3*outer/w.inputScale, 1.7*outer/w.inputScale) }
		}
		if drawn := alphas; w.name == "w2" && m.Has("light") {
			alphas = func(t *tensor.Tensor, src Source) {
				drawn(t, src)
				routed := t.Float32s()[:m.experts-1]
				vec.Scale(routed, float32(m.Float("light", 1)))
				t.Write(routed, 0)
			}
		}
		codes, scales := tensor.NVFP4Layouts(m.experts, w.rows, w.cols)
		pools[w.name] = pool
		large := pool.rows*pool.width > 16*poolBlocks // Otherwise drawing the pool again would cost more than a copy.
		c.Inputs = append(c.Inputs,
			Input{Name: w.name + "_weight", Layout: codes, PerRank: reduce, Fill: pool.fillCodes, hasRecipe: large},
			Input{Name: w.name + "_weight_scale", Layout: scales, PerRank: reduce, Fill: pool.fillScales, hasRecipe: large},
			perExpert(w.alphas, alphas), perExpert(w.name+"_input_scale_quant", constant(w.inputScale)),
		)
	}
	c.Inputs = append(c.Inputs, perExpert("fc1_input_dequant", constant(1/inputScale1)))
	tp := 4
	if reduce {
		tp = c.Config.Ranks
	}
	c.Prepare = []Field{{"tag", "nvfp4_layer"}, {"view", m.view(tp, profile.Activation)}}
	c.computes(func(ctx context.Context, c *Case, ranks []Values) ([]Expected, error) {
		return computeQuantized(ctx, c, ranks, profile, pools)
	})
	return nil
}

// interleave is the number of rows of up, and then of gate, that alternate in the interleaved layout.
const interleave = 64

// view returns the attributes of the object that prepare receives.
func (m mixture) view(tp int, activation string) []Field {
	var fields []Field
	for _, names := range [][]string{
		{"w13_weight"}, {"w2_weight"}, {"w13_weight_scale", "w13_blockscale_swizzled"}, {"w2_weight_scale", "w2_blockscale_swizzled"},
		{"g1_alphas", "fc1_dequant"}, {"g2_alphas", "fc2_dequant"}, {"w13_input_scale_quant"}, {"w2_input_scale_quant", "fc2_quant"}, {"fc1_input_dequant"},
	} {
		for _, name := range names {
			fields = append(fields, Field{name, Ref(names[0])})
		}
	}
	shared, layout := 1, "gate_up"
	if m.Bool("no_shared") {
		shared = 0
	}
	if m.Bool("interleaved") {
		layout = "up_gate_interleaved_64+sf_swizzled_128x4"
	}
	sizes := []Field{{"hidden_size", m.hidden}, {"intermediate_size_per_partition", m.inter}, {"num_experts", m.experts}, {"num_fused_shared_experts", shared}}
	runner := append([]Field{{"is_gated", true}, {"activation", activation}, {"top_k", m.topK}}, sizes...)
	return append(append(fields, sizes...), []Field{
		{"num_local_experts", m.experts}, {"moe_tp_size", tp}, {"moe_ep_size", 1}, {"moe_ep_rank", 0}, {"reduce_results", false},
		{"cacheon_group_size", tensor.NVFP4Block}, {"cacheon_w13_layout", layout}, {"moe_runner_config", runner},
	}...)
}

// routeShared sends each token to distinct experts and, last, to the shared one.
func (m mixture) routeShared(src Source) []int {
	rng, routed := src.Rand(), m.experts-1
	if m.Bool("crowded") {
		routed = m.topK - 1
	}
	var ids []int
	for range m.tokens {
		ids = append(append(ids, rng.Perm(routed)[:m.topK-1]...), m.experts-1)
	}
	return ids
}

// weighShared gives the routed experts weights that sum to 2, and the shared one 1.
func (m mixture) weighShared(t *tensor.Tensor, src Source) {
	rng, row := src.Rand(), make([]float32, m.topK)
	for token := range m.tokens {
		var sum float32
		for k := range m.topK - 1 {
			row[k] = 1 - rng.Float32()
			sum += row[k]
		}
		for k := range m.topK - 1 {
			row[k] = 2 * row[k] / sum / float32(m.Float("light", 1))
		}
		row[m.topK-1] = 1
		t.Write(row, token*m.topK)
	}
}

// onGrid draws activations that NVFP4 holds exactly, so that a kernel which
// quantises them loses nothing at the first product and can be held closer.
func onGrid(t *tensor.Tensor, src Source) {
	rng, block := src.Rand(), make([]float32, tensor.NVFP4Block)
	for at := 0; at < t.Len(); at += len(block) {
		for i := range block {
			block[i] = vec.E2M1(uint8(rng.Uint32())) / 4
		}
		block[rng.IntN(len(block))] = vec.E2M1(uint8(rng.Uint32())|7) / 4
		t.Write(block, at)
	}
}

const onGridStd = 0.8

func computeQuantized(ctx context.Context, c *Case, ranks []Values, profile *catalog.Profile, pools map[string]blockPool) ([]Expected, error) {
	alpha, limit := float32(profile.Alpha), float32(profile.Limit)
	swigluoai := func(gate, up []float32) {
		for i := range gate {
			gate[i], up[i] = min(gate[i], limit), max(-limit, min(up[i], limit))+1
		}
		vec.Swish(gate, alpha)
		vec.Mul(gate, up, 1)
	}
	for _, in := range ranks {
		for name := range pools {
			codes, fromCodes := sourceOf(in[name+"_weight"])
			if scales, fromScales := sourceOf(in[name+"_weight_scale"]); fromCodes != fromScales || codes != scales {
				return nil, fmt.Errorf("the codes and the scales of %s must have the same recipe, or none", name)
			}
		}
	}
	experts, inter := ranks[0]["g1_alphas"].Len(), ranks[0]["w2_weight"].Width()*2
	if _, ok := sourceOf(ranks[0]["w2_weight"]); ok {
		inter = pools["w2"].width * tensor.NVFP4Block
	}
	rows := func(in Values, name, alphas string) func([]float32, int, int) {
		read := tensor.NVFP4{Codes: in[name+"_weight"], Scales: in[name+"_weight_scale"]}.ReadRow
		if src, ok := sourceOf(in[name+"_weight"]); ok {
			read = pools[name].reader(src, experts)
		}
		outer := in[alphas].Float32s()
		vec.Mul(outer, in[name+"_input_scale_quant"].Float32s(), 1)
		interleaved := name == "w13" && c.Shape.Bool("interleaved")
		return func(dst []float32, expert, row int) {
			if i, isUp := row%max(inter, 1), row/max(inter, 1); interleaved {
				row = (i/interleave*2+1-isUp)*interleave + i%interleave
			}
			read(dst, expert, row, outer[expert])
			if outer[expert] != 1 { // With a scale of 1, every dtype holds the product exactly.
				tensor.Round(c.Config.DType, dst)
			}
		}
	}
	// An honest kernel may quantise the input of each product to 4 bits, which costs
	// about a tenth of the result each time. With inputs from onGrid, the first is exact.
	typical := 0.3
	if c.Shape.Has("gate_std") {
		typical = 0.17
	}
	gain := 0.04 + 0.2/math.Sqrt(float64(c.Outputs[0].Rows()*inter/2))
	return computeExperts(ctx, c, ranks, Bound{Worst: 6 * typical, Typical: typical, Gain: gain}, func(in Values) layer {
		return layer{experts, inter, rows(in, "w13", "g1_alphas"), rows(in, "w2", "g2_alphas"), swigluoai}
	})
}

func quantizedSpace() *space {
	return &space{
		base: Shape{{"gate_std", 1.0}},
		sizes: []size{
			{"num_tokens", 1, 40, 300, 1}, {"num_experts", 2, 8, 70, 1}, {"topk", 2, 5, 9, 1}, {"hidden", 256, 512, 2100, 16}, {"inter", 128, 256, 1100, 64},
		},
		groups: []traits{
			maybe("interleaved"), maybe("alphas"), either("gate_std", 0.6, 12.0), either("alike", 1, 2),
			maybe("crowded").or(trait{"no_shared", true, "distinct", true}), zeroRows, paddingRows,
		},
		tidy: enoughExperts,
	}
}

// quantizedProbes are few, because a domain may force each to the model's full size.
func quantizedProbes(reduce bool) []Probe {
	s := Shape{{"num_tokens", 12}, {"num_experts", 6}, {"hidden", 256}, {"inter", 128}, {"topk", 3}, {"gate_std", 1.0}}
	long := Shape{{"num_tokens", 16500}, {"num_experts", 3}, {"hidden", 128}, {"inter", 128}, {"topk", 2}}
	return append([]Probe{
		s.probe("plain", "results near 1, from blocks whose scales differ"),
		s.probe("one-token", "a single token, with gates where the sigmoid's slope decides", "num_tokens", 1, "gate_std", 0.6),
		s.probe("clamps", "gates and ups far beyond the limit of the activation", "gate_std", 12.0),
		s.probe("outer-scales", "alphas and input scales that are not 1, and experts that count despite small routing weights", "alphas", true, "light", 32.0),
		s.probe("crowded", "every token on the same experts", "num_tokens", 131, "crowded", true, "gate_std", 0.6),
		s.probe("top-9", "more than 8 experts for each token", "num_experts", 17, "topk", 9),
		s.probe("padded-scales", "sizes that do not fill the tiles of the swizzle", "hidden", 336, "inter", 208),
		s.probe("free-routing", "any experts with any weights, repeats included, and no shared one", "free_routing", true, "max_weight", 3.0).open(neverRepeatedPick),
		s.probe("interleaved", "w13 and its scales with up and gate in turn, 64 rows at a time", "interleaved", true, "inter", 192, "alphas", true).sent(sendsInterleave),
		s.probe("no-shared-expert", "a layer without the shared expert", "no_shared", true, "distinct", true).sent(sendsNoShared),
		s.probe("padding-rows", "NaN and infinities in the rows that pad a batch, and tokens that are all zero", "num_tokens", 16, "pad_rows", 3, "zero_rows", 5).sent(sendsPadding),
		long.probe("most-tokens", "more than 16384 tokens, past the usual chunks"),
	}, commonProbes(s, reduce)...)
}
