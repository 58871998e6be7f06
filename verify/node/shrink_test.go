package node

import (
	"encoding/json"
	"os"
	"slices"
	"testing"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/sandbox"
	"github.com/google/go-cmp/cmp"
)

func currentOptions(t testing.TB) verify.Options {
	rules, err := catalog.Named("current")
	if err != nil {
		t.Fatal(err)
	}
	arena, _ := rules.Arena("")
	return verify.Options{Catalog: rules, Arena: arena}
}

func TestEveryArenaHasItsModel(t *testing.T) {
	opts := currentOptions(t)
	for _, arena := range opts.Catalog.Arenas()[1:] {
		m, err := New(Options{}).findModel(t.Context(), arena.Name, nil, opts)
		if err != nil || !m.isOf(&arena) {
			t.Fatalf("%s: got %v, %v", arena.Name, m, err)
		}
		// A report gives this name, and bench passes it back.
		if again, _ := findShipped(m.name, opts); again == nil || again.name != m.name {
			t.Errorf("%s does not lead back to itself, but to %v", m.name, again)
		}
	}
}

func TestWhatShrinkingKeeps(t *testing.T) {
	for _, c := range []struct {
		model, address string
		real           bool
		gib            int64
		want           string
	}{
		{"Qwen3.6-35B-A3B", "model", false, 8, "a miniature of Qwen3.6-35B-A3B (8 of 40 layers, 16 of 256 experts, width 128 of 2048)"},
		{"Qwen3.6-35B-A3B", "model.layers.30.mlp", false, 8, "a miniature of Qwen3.6-35B-A3B (31 of 40 layers, 16 of 256 experts, width 128 of 2048)"},
		{"Qwen3.6-35B-A3B", "model", true, 8, "a miniature of Qwen3.6-35B-A3B (4 of 40 layers, 16 of 256 experts, real widths)"},
		{"Qwen3.6-35B-A3B", "model", true, 64, "a miniature of Qwen3.6-35B-A3B (4 of 40 layers, real widths)"},
		{"glm-5.3", "model", false, 8, "a miniature of GLM-5.3 (5 of 78 layers, 16 of 256 experts, width 128 of 6144, no indexer)"},
		{"GLM-5.3-Flash-NVFP4", "model", true, 32, "a miniature of GLM-5.3-Flash (5 of 45 layers, 16 of 288 experts, real widths, no indexer)"},
		{"testdata/models/dense", "model", true, 8, "testdata/models/dense with seeded weights"},
	} {
		opts := currentOptions(t)
		opts.Model, opts.RealWidths = c.model, c.real
		engine := New(Options{Sandbox: sandbox.Policy{Memory: c.gib << 30}})
		if m, err := engine.findModel(t.Context(), c.model, []manifest.Row{{Op: manifest.Op{Slot: c.address}}}, opts); err != nil || m.String() != c.want {
			t.Errorf("got %v, %v; want %s", m, err, c.want)
		}
	}
}

func TestShrinkingRewritesWhatDependsOnASize(t *testing.T) {
	for name, c := range map[string]struct{ whole, want string }{
		"a head's size comes from the width": {
			`"hidden_size": 8192, "num_attention_heads": 64, "num_key_value_heads": 8, "num_hidden_layers": 80, "pad_token_id": 128000`,
			`"hidden_size": 512, "num_attention_heads": 4, "num_key_value_heads": 2, "num_hidden_layers": 2, "pad_token_id": 0`,
		},
		"experts stay in whole groups": {
			`"n_routed_experts": 256, "num_experts_per_tok": 8, "n_group": 8, "topk_group": 4`,
			`"n_routed_experts": 24, "num_experts_per_tok": 8, "n_group": 8, "topk_group": 4`,
		},
		"layers are numbered from 1": {
			`"num_hidden_layers": 6, "linear_attn_config": {"kda_layers": [1, 3, 5], "full_attn_layers": [2, 4, 6]}`,
			`"num_hidden_layers": 4, "linear_attn_config": {"kda_layers": [1, 3], "full_attn_layers": [2, 4]}`,
		},
		"a text gives the kinds": {
			`"num_hidden_layers": 9, "hybrid_override_pattern": "M-M*-M*M-"`,
			`"num_hidden_layers": 7, "hybrid_override_pattern": "M-M*-M*"`,
		},
		"a list also covers the draft layers": {
			`"num_hidden_layers": 6, "num_nextn_predict_layers": 1, "compress_ratios": [4, 8, 4, 8, 4, 8, 0]`,
			`"num_hidden_layers": 4, "num_nextn_predict_layers": 1, "compress_ratios": [4, 8, 4, 8, 0]`,
		},
	} {
		const common = `{"architectures": ["A"], "vocab_size": 100, `
		m, err := parseModel(name, []byte(common+c.whole+"}"))
		if err == nil {
			m, err = m.shrink(cut{})
		}
		if err != nil {
			t.Fatal(err)
		}
		var got, want any
		data, _ := json.Marshal(m.config)
		json.Unmarshal(data, &got)
		json.Unmarshal([]byte(common+c.want+"}"), &want)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func FuzzShrink(f *testing.F) {
	for _, file := range []string{"miniatures/arenas/glm-5.3-flash.json", "miniatures/arenas/qwen3.6-35b-a3b.json", "testdata/models/mla/config.json"} {
		config, err := os.ReadFile(file)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(config, false)
	}
	f.Add([]byte(`{"architectures": ["A"], "vocab_size": 9, "num_hidden_layers": 2, "x_layers": [[1], {}], "text_config": null, "kv_lora_rank": 1, "index_topk": 999}`), true)
	f.Fuzz(func(t *testing.T, config []byte, realWidths bool) {
		whole, err := parseModel("m", config)
		if err != nil {
			return
		}
		before, _ := json.Marshal(whole.config)
		small, err := whole.shrink(cut{realWidths: realWidths})
		if err != nil {
			return
		}
		small = small.withDenseAttention()
		if after, _ := json.Marshal(whole.config); !slices.Equal(before, after) || small.Layers > whole.Layers || small.Hidden > whole.Hidden {
			t.Errorf("%v came of %s, which is now %s", small, before, after)
		}
	})
}
