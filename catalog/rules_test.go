package catalog_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/google/go-cmp/cmp"
)

func TestBuiltinSetsReadBack(t *testing.T) {
	for _, name := range catalog.Names() {
		rules, err := catalog.Named(name)
		if err != nil || rules.Name() != name || rules.Retired() == (rules == catalog.Current()) || rules.Retired() == (rules.Notice("") == "") {
			t.Fatalf("%s: %v", name, err)
		}
		for _, write := range []func() ([]byte, error){rules.Encode, rules.Snapshot, rules.MarshalJSON} {
			data, _ := write()
			again, err := catalog.Parse(data)
			if err != nil {
				t.Fatalf("%s: %v", name, err)
			}
			if diff := cmp.Diff(rules.Spec(), again.Spec()); diff != "" {
				t.Errorf("%s: %s", name, diff)
			}
		}
	}
}

func TestOwnSlotSurvivesJSON(t *testing.T) {
	spec := catalog.Default().Spec()
	spec.Targets[0].Contract.InputABIID = "mine.input.v1"
	own, err := catalog.New(spec)
	if err != nil {
		t.Fatal(err)
	}
	var stored, loaded struct{ Rules *catalog.Catalog }
	stored.Rules = own
	data, _ := json.Marshal(stored)
	if err := json.Unmarshal(data, &loaded); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(own.Spec(), loaded.Rules.Spec()); diff != "" {
		t.Error(diff)
	}
}

func TestNamesChooseTheRules(t *testing.T) {
	for _, tt := range []struct{ target, slot, key, want string }{
		{"norm.rmsnorm", "norm.rmsnorm", "competition.mode", "2026-08"},
		{"", "modeller.x", "", "2026-08"},
		{"forward_pass", "lm_head", "", "2026-11"},
		{"", "model.layers.1*", "", "2026-11"},
		{"", "sglang.srt.unlisted", "", "2026-11"},
		{"norm.rmsnorm", "norm.rmsnorm", "competition.arena", "2026-11"},
		{"", "", "competition.baseline", "2026-11"},
	} {
		if got := catalog.For(tt.target, []string{tt.slot}, []string{tt.key}).Name(); got != tt.want {
			t.Errorf("%+v: got %s", tt, got)
		}
	}
}

func TestAddresses(t *testing.T) {
	for address, valid := range map[catalog.Address]bool{
		"model": true, "model.*.a-b_0": true, "": false, "model.": false, "model..x": false, "model.**": false,
		"model.é": false, "model.a b": false, "model.x\n": false, catalog.Address("model." + strings.Repeat("a", 123)): false,
	} {
		if err := address.Check(); (err == nil) != valid {
			t.Errorf("%q: %v", address, err)
		}
	}
	for _, tt := range []struct {
		address, other    catalog.Address
		matches, overlaps bool
	}{
		{"model.layers.*.mlp", "model.layers.12.mlp", true, true},
		{"model.layers.*", "model.layers.1.mlp", false, true},
		{"model.*.mlp", "model.layers.1.mlp", false, false},
		{"model.layers.1", "model.layers.14", false, false},
		{"model.layers.*", "model.layers", false, true},
	} {
		if tt.address.Matches(string(tt.other)) != tt.matches || tt.address.Overlaps(tt.other) != tt.overlaps || tt.other.Overlaps(tt.address) != tt.overlaps {
			t.Errorf("%+v does not hold", tt)
		}
	}
}

func TestNarrowestTargetWins(t *testing.T) {
	rules, err := catalog.Parse([]byte(`{"targets": [
		{"id": "forward_pass", "roots": ["model", "logits_processor"]},
		{"id": "head", "roots": ["logits_processor", "sampler"]},
		{"id": "engine", "roots": ["model", "logits_processor", "tree_cache"]}]}`))
	if err != nil {
		t.Fatal(err)
	}
	for addresses, want := range map[string]string{"model.norm": "forward_pass", "model tree_cache": "engine", "logits_processor": "", "sampler.x": "head", "models": "", "": ""} {
		if got, _ := rules.TargetOf(strings.Fields(addresses)...); got.ID != want {
			t.Errorf("%q: got %q, want %q", addresses, got.ID, want)
		}
	}
	if rules.KindOf("tree_cache") != catalog.Cache || rules.KindOf("sampler") != catalog.Node || !rules.Reads("competition.arena") {
		t.Error("what the file leaves out is not that of the current rules")
	}
}

func TestAuditFollowsTheArena(t *testing.T) {
	rules := catalog.Current()
	for name, floor := range map[string]float64{"": 0.02, "no-such-arena": 0.02, "glm53-b300-node-v1": 0.02, "inkling2mini-h200-node-v1": 0.15} {
		arena, known := rules.Arena(name)
		want := catalog.Audit{Floor: floor, Cap: 0.4, Factor: 3, Quantile: 0.9, History: 64, WindowRows: 256, Share: 0.75, MinWindows: 4}
		if got := rules.Audit(arena); got != want || known == (name == "no-such-arena") {
			t.Errorf("%q: %+v, known %v", name, got, known)
		}
	}
	qwen := parseArena(t, `{"name": "lab", "model": "Qwen3.6-35B-A3B", "audit_floor": 0.1}`)
	if rules.Audit(qwen).Floor != 0.1 || qwen.Profile() != "" {
		t.Errorf("got %+v", *qwen)
	}
}

func TestRulesFileRefused(t *testing.T) {
	const target = `"targets": [{"id": "t", "roots": ["model"]}]`
	for want, text := range map[string]string{
		"has no targets":     `{}`,
		"has a star":         `{"targets": [{"id": "t", "roots": ["model.*"]}]}`,
		"not both":           `{"targets": [{"id": "t", "roots": ["model"]}, {"id": "u"}]}`,
		"not another target": `{"targets": [{"id": "t", "roots": ["model"], "awaits": ["gone"]}]}`,
		`unknown key "root"`: `{"targets": [{"id": "t", "root": ["model"]}]}`,
		"want node, cache":   `{` + target + `, "address_kinds": {"model": "module"}}`,
		"audit: history":     `{` + target + `, "audit": {"floor": 0.1}}`,
		"audit_floor must":   `{` + target + `, "arenas": [{"name": "a", "world_size": 1, "audit_floor": 15}]}`,
		"the optional key":   `{` + target + `, "format": {"optional_keys": ["ops.hooks"]}}`,
	} {
		if _, err := catalog.Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
