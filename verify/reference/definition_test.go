package reference

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/verify/tensor"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

func readJSON(t *testing.T, path string, v any) {
	t.Helper()
	if err := json.Unmarshal(must(os.ReadFile(path)), v); err != nil {
		t.Fatal(err)
	}
}

func domainOf(t *testing.T, metadata string) manifest.Domain {
	t.Helper()
	m, problems := manifest.ParseMetadata([]byte(metadata))
	if err := problems.Err(); err != nil {
		t.Fatal(err)
	}
	return manifest.NewDomain(manifest.Op{}, m)
}

// eachDefinition runs a subtest for every slot, and again where the model's profile changes it.
func eachDefinition(t *testing.T, test func(*testing.T, *Definition)) {
	for _, slot := range catalog.Default().Slots() {
		for _, model := range []string{"", catalog.DefaultModel} {
			if d := definition(t, slot.ID, model); d.Profile == model {
				t.Run(strings.TrimSpace(slot.ID+" "+model), func(t *testing.T) { test(t, d) })
			}
		}
	}
}

func TestOwnShapesNeverGiveEmptyTensorsByMistake(t *testing.T) {
	d := &Definition{Slot: catalog.Slot{Args: []catalog.Arg{{Name: "out", Kind: catalog.Output}}}, Build: func(c *Case) error {
		c.Outputs = []Output{{"out", tensor.Dense(catalog.Float32, c.Shape.Int("rows"), c.Shape.Int("d"))}}
		c.Compute = func(context.Context, []Values) ([]Expected, error) { return nil, nil }
		return nil
	}}
	for _, tt := range []struct {
		shape Shape
		bytes int // -1 for an error
	}{
		{Shape{{"rows", int64(2)}, {"d", uint16(3)}}, 24},
		{Shape{{"rows", 2.0}, {"d", 3}}, 24},
		{Shape{{"rows", 0}, {"d", 3}}, 0},
		{Shape{{"rows", 2}, {"dim", 3}}, -1},
		{Shape{{"rows", 2}, {"dim", 3}, {"offset", 0}}, -1},
		{Shape{{"rows", 2}, {"d", "3"}}, -1},
	} {
		if c, err := d.Case(Config{}, tt.shape); (err != nil) != (tt.bytes < 0) || err == nil && c.Bytes() != tt.bytes {
			t.Errorf("%v: %v, want %d bytes", tt.shape, err, tt.bytes)
		}
	}
}

func TestJitter(t *testing.T) {
	var tests []struct {
		Slot, Model string
		Seed        int64
		Shapes      []Shape
	}
	readJSON(t, "testdata/jitter.json", &tests)
	for _, tt := range tests {
		if diff := cmp.Diff(tt.Shapes, Jitter(definition(t, tt.Slot, tt.Model).Shapes, tt.Seed)); diff != "" {
			t.Errorf("%s %s, seed %d (-want +got):\n%s", tt.Slot, tt.Model, tt.Seed, diff)
		}
	}
}

func TestForDomain(t *testing.T) {
	var tests []struct {
		Metadata   json.RawMessage
		Shapes     []Shape
		Incomplete string
	}
	readJSON(t, "testdata/domains.json", &tests)
	d := definition(t, "attention.msa_prefill_block_score", "")
	for _, tt := range tests {
		got, incomplete := d.ForDomain(Config{}, domainOf(t, string(tt.Metadata)))
		if diff := cmp.Diff(tt.Shapes, got, cmpopts.EquateEmpty()); diff != "" || incomplete != tt.Incomplete {
			t.Errorf("%s: incomplete %q, want %q (-want +got):\n%s", tt.Metadata, incomplete, tt.Incomplete, diff)
		}
	}
	wide := `{"capabilities": {"head_dim": [8, 16, 32], "block_size": [4, 8, 16], "q_len": [1, 2, 3], "kv_len": [500, 600, 700]}}`
	if _, incomplete := d.ForDomain(Config{}, domainOf(t, wide)); !strings.Contains(incomplete, "has 81 probe combinations") {
		t.Errorf("81 points: incomplete = %q", incomplete)
	}
}

func TestDescriptors(t *testing.T) {
	const (
		rows   = `"graph_mode":"cuda_graph","layout":"row_major","quant":"dense","tp_size":3,"world_size":3,`
		paged  = `"model":"MiniMax-M3","quant":"dense","num_kv_heads":1,"tp_size":4,`
		expert = `"num_tokens":4,"hidden_dim":256,"last_dim":256,"intermediate_dim":128,"num_experts":8,"top_k":2`
	)
	for slot, fields := range map[string]string{
		"activation.silu_and_mul":   `"last_dim":2048`,
		"norm.rmsnorm":              `"last_dim":2880`,
		"attention.sdpa":            `"last_dim":64`,
		"attention.msa_block_score": `"last_dim":128`,
		"attention.decode": paged + `"batch_size":1,"num_tokens":1,"q_len":1,"kv_len":9344,"num_q_heads":16,"head_dim":128,"last_dim":128,
			"block_size":128,"page_size":128,"top_k":16,"layout":"paged_nhd","phase":"decode","graph_mode":"cuda_graph"`,
		"attention.msa_prefill_block_score": paged + `"batch_size":2,"num_tokens":13,"q_len":7,"kv_len":28,"num_q_heads":3,"head_dim":16,"last_dim":16,
			"block_size":4,"page_size":4,"q_block_size":4,"top_k":5,"init_blocks":0,"local_blocks":1,"layout":"paged","phase":"prefill","graph_mode":"eager"`,
		"moe.fused_experts":                  `"layout":"routed_moe","quant":"dense","graph_mode":"cuda_graph","tp_size":4,` + expert,
		"moe.fused_experts_reduce":           rows + `"ep_size":1,` + expert,
		"collective.all_reduce":              rows + `"num_tokens":1,"hidden_dim":4096,"last_dim":4096`,
		"collective.ar_residual_rmsnorm":     rows + `"num_tokens":4,"hidden_dim":4096,"last_dim":4096`,
		"collective.moe_finalize_ar_rmsnorm": rows + `"num_tokens":8,"hidden_dim":4096,"last_dim":4096,"ep_size":1,"top_k":5,"exp_tokens":16`,
	} {
		d := definition(t, slot, "")
		c := must(d.Case(Config{Ranks: 3, Architecture: "sm90", Graphs: true, TPSize: 4}, d.Shapes[0]))
		want := must(manifest.ParseCall([]byte(`{"dtype":"bfloat16","architecture":"sm90",` + fields + "}")))
		if diff := cmp.Diff(want, c.Call); diff != "" {
			t.Errorf("%s (-want +got):\n%s", slot, diff)
		}
	}
}

func TestDrawDependsOnSeedAndRankAlone(t *testing.T) {
	eachDefinition(t, func(t *testing.T, d *Definition) {
		shape := d.Shapes[1]
		if shape.Has("context") {
			shape = shape.With("context", 512)
		}
		if shape.Has("inter") {
			shape = shape.and("num_experts", 6, "hidden", 256, "inter", 32)
		}
		c := must(d.Case(Config{}, Jitter([]Shape{shape}, 0)[0]))
		first, other := c.Draw(1), c.Draw(2)
		was := runtime.GOMAXPROCS(5)
		again := c.Draw(1)
		runtime.GOMAXPROCS(was)
		last := len(first) - 1
		for _, in := range c.Inputs {
			if !first[last][in.Name].Equal(again[last][in.Name]) {
				t.Errorf("%s depends on the number of cores", in.Name)
			}
			if in.Dynamic && first[0][in.Name].Equal(other[0][in.Name]) {
				t.Errorf("dynamic input %s is the same for two seeds", in.Name)
			}
			if in.PerRank && first[0][in.Name].Equal(first[last][in.Name]) {
				t.Errorf("%s is the same on two ranks", in.Name)
			}
		}
	})
}

func TestRefusals(t *testing.T) {
	silu := definition(t, "activation.silu_and_mul", "")
	if _, err := For(silu.Slot, "minimax-m3"); err == nil {
		t.Error("For accepted a misspelt model")
	}
	if _, err := For(catalog.Slot{ID: "mine"}, ""); !errors.Is(err, ErrNoDefinition) {
		t.Errorf("For(an unknown slot) = %v", err)
	}
	if _, err := silu.Case(Config{DType: catalog.Int32}, silu.Shapes[0]); err == nil {
		t.Error("Case accepted int32")
	}
	eachDefinition(t, func(t *testing.T, d *Definition) {
		for _, p := range d.Shapes[0] {
			if _, err := d.Case(Config{}, d.Shapes[0].With(p.Key, -9)); err == nil {
				t.Errorf("Case accepted a negative %s", p.Key)
			}
		}
		c := must(d.Case(Config{}, d.Extra(Config{})[0].Shape))
		drawn := c.Draw(0)
		for _, in := range c.Inputs {
			ranks := append([]Values{maps.Clone(drawn[0])}, drawn[1:]...)
			if in.DType == catalog.Int32 && in.Name != "topk_idx" && in.Name != "prefix_lens" {
				ranks[0][in.Name] = in.New()
				for i := range in.Len() {
					ranks[0][in.Name].SetInt(i, 1<<20)
				}
				if _, err := c.Expect(t.Context(), ranks); err == nil {
					t.Errorf("Expect accepted %s out of range", in.Name)
				}
			}
			delete(ranks[0], in.Name)
			if _, err := c.Expect(t.Context(), ranks); err == nil {
				t.Errorf("Expect did without %s", in.Name)
			}
		}
	})
}

// BenchmarkShapes draws the inputs and computes the results of a slot's shapes.
func BenchmarkShapes(b *testing.B) {
	run := func(name string, d *Definition) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				for _, s := range Jitter(d.Shapes, 0) {
					c := must(d.Case(Config{}, s))
					must(c.Expect(b.Context(), c.Draw(0)))
				}
			}
		})
	}
	for _, slot := range catalog.Default().Slots() {
		run(slot.ID, definition(b, slot.ID, ""))
	}
	run(catalog.DefaultModel, definition(b, "moe.fused_experts", catalog.DefaultModel))
}

func TestReferenceIsFoundByItsID(t *testing.T) {
	silu, _ := catalog.Default().Slot("activation.silu_and_mul")
	renamed, otherReference, otherInputs := silu, silu, silu
	renamed.ID, renamed.Args = "activation.swiglu", nil
	otherReference.Contract.ReferenceID = "activation.silu_and_mul.reference.v2"
	otherInputs.Contract.InputABIID = "activation.silu_and_mul.input.v2"
	for _, slot := range []catalog.Slot{otherReference, otherInputs} {
		if _, err := For(slot, ""); !errors.Is(err, ErrNoDefinition) {
			t.Errorf("%+v: got %v", slot.Contract, err)
		}
	}
	d, err := For(renamed, "")
	if err != nil {
		t.Fatal(err)
	}
	if _, err := d.Case(Config{}, d.Shapes[0]); err != nil {
		t.Error(err)
	}
	d.Slot.Args = nil
	if _, err := d.Case(Config{}, d.Shapes[0]); err == nil {
		t.Error("a slot with no signature has a case, whose kernel would get no arguments")
	}
}
