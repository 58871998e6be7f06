package resolve_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/testing/casefile"
	"github.com/cacheon-go/cacheon/resolve"
)

func TestAddressRows(t *testing.T) {
	const (
		node    = "def run(module, *args, **kwargs): pass\n"
		factory = "def run(subject): pass\n"
		adder   = "sglang.srt.managers.schedule_policy.PrefillAdder"
		meta    = "metadata = \"metadata/m.json\"\n"
		parked  = "warning target_parked"
	)
	in := func(target, arena string) string {
		return fmt.Sprintf("[competition]\ntarget = %q\nmode = \"slot\"\narena = %q\n", target, arena)
	}
	for _, tt := range []struct{ slot, more, source, metadata, want string }{
		{"model.norm", in("forward_pass", ""), node, "", ""},
		{"model.norm", in("forward_pass", " glm53-b300-node-v1"), node, "", "error manifest_field"},
		{"model.norm", in("forward_pass", "glm53-b300-node-v1\n"), node, "", "error manifest_field"},
		{"model.norm", in("forward_pass", "glm53-b300-node-v2"), node, "", "warning arena_unknown"},
		{"model.norm", in("forward_pass", "") + "baseline = \"stock\"\n", node, "", "warning key_unsettled"},
		{"model.norm", in("forward_pass", "") + "members = []\n", node, "", "error manifest_field"},
		{"model.norm", "[competition]\ntarget = \"forward_pass\"\nmode = \"system\"\n", node, "", "error target_unregistered"},
		{"model.norm", "aot_exports = []\n", node, "", "error feature_not_allowed"},
		{"model.norm", "artifact_resources = 3\n", node, "", "error feature_not_allowed"},
		{"model.norm", "setup = \"run\"\n", node, "", "error setup_forbidden"},
		{"model.norm", "prepare = \"run\"\n", "def run(module, x): pass\n", "", "warning entry_signature"},
		{"model.norm", "", "def run(*, x): pass\n", "", "warning entry_signature"},
		{"model.norm", "", "def run(module, *, hidden_states): pass\n", "", ""},
		{"model.norm", "", "def other(): pass\n", "", "warning entry_undefined"},
		{"model.norm", meta, node, `{"max_num_tokens": 64}`, "warning row_never_runs"},
		{"model.norm", meta, node, `{"graph_safe": "yes"}`, "warning key_ignored"},
		{"model.norm", meta, node, `{"graph_safe": true, "max_last_dim": 4096, "capabilities": {"graph_mode": "cuda_graph"}}`, ""},
		{"model.norm", meta, node, `{"capabilities": {"graph_mode": "eager"}}`, "warning row_never_runs"},
		{"model.norm", "architectures = [\"sm90\"]\n" + in("forward_pass", "glm53-b300-node-v1"), node, "", "warning row_never_runs"},
		{"model.layers.*", in("forward_pass", "dsv41flash-b300-node-v1"), node, "", "warning address_never_runs"},
		{"model.layers.*.mlp", in("forward_pass", "dsv41flash-b300-node-v1"), node, "", ""},
		{"model", in("forward_pass", "qwen36-35b-h100-bf16-tp1"), node, "", "warning address_risky"},
		{"model.norm", "cuda_sources = [\"fast.cu\"]\n", "import fast\n" + node, "", "warning import_unresolved"},
		{"model.norm", "cuda_sources = [\"jit-only.cu\"]\n", node, "", ""},
		{"model..norm", "", node, "", "error address_invalid"},
		{"*.norm", in("forward_pass", ""), node, "", "error address_invalid"},

		{"tree_cache", "dtypes = [\"bfloat16\"]\n", factory, "", "warning row_never_runs"},
		{"tree_cache", meta, factory, `{"note": 1}`, ""},
		{"tree_cache", in("prefix_cache", "glm53flashpd-b300-node-v1"), factory, "", "warning target_unavailable"},
		{"tree_cache", "", "def run(*args, size=1): pass\n", "", ""},
		{"tree_cache", "", "@wrap\ndef run(a, /, b=2): pass\n", "", ""},
		{"tree_cache", "", "@wrap\ndef run(): pass\n", "", "error entry_invalid"},
		{"tree_cache", "", "def run(a, *, b): pass\n", "", "error entry_invalid"},
		{"tree_cache", "", "async def run(a): pass\n", "", "error entry_invalid"},
		{"tree_cache", "", "run = lambda a: None\n", "", "error entry_invalid"},
		{"tree_cache", "", "if True:\n    def run(a): pass\n", "", "error entry_invalid"},
		{"tree_cache", "", "def run(): pass\ndef run(a): pass\n", "", "error entry_invalid"},

		{"queue_order", "", factory, "", parked},
		{"queue_order", in("scheduler", "inkling2mini-h200-node-v1"), factory, "", ""},
		{"queue_order", "variant = \"default\"\ndtypes = []\n", factory, "", parked},
		{"queue_order", "variant = \"a\"\n", factory, "", parked + "; error feature_not_allowed"},
		{"queue_order.x", "", factory, "", parked + "; error address_invalid"},
		{adder + ".*", "", factory, "", parked + "; error address_invalid"},
		{adder + "s", "", factory, "", "error target_unregistered"},
	} {
		text := fmt.Sprintf("bundle_id = \"b\"\nabi_version = \"cacheon-op-abi-v0\"\n[[ops]]\nslot = %q\nsource = \"k.py\"\nentry = \"run\"\n%s", tt.slot, tt.more)
		_, list := judge(t, casefile.Of(text, map[string]string{"k.py": tt.source, "metadata/m.json": tt.metadata, "fast.cu": "", "jit-only.cu": ""}).FS(), false)
		var got []string
		for _, p := range list {
			got = append(got, string(p.Severity)+" "+p.Code)
		}
		if strings.Join(got, "; ") != tt.want {
			t.Errorf("%+v:\n%v", tt, list)
		}
	}
}

func TestRouteNodeCall(t *testing.T) {
	rows := casefile.Read(t, "testdata/live/node-variants-prepare.txtar").Bundle(t).Rows()
	for architecture, want := range map[string]string{"sm90": "hopper", "sm103": "blackwell", "sm120": "", "": ""} {
		got := ""
		row, err := resolve.Route(rows, "model.layers.*.mlp", resolve.NodeCall(catalog.BFloat16, 4096, architecture, true))
		if row != nil {
			got = row.Variant
		}
		if err != nil || got != want {
			t.Errorf("%q: got %q, %v", architecture, got, err)
		}
	}
}
