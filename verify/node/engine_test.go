package node_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cacheon-go/cacheon/internal/testing/casefile"
	"github.com/cacheon-go/cacheon/internal/testing/sweep"
	"github.com/cacheon-go/cacheon/internal/testing/torchtest"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/node"
	"github.com/cacheon-go/cacheon/verify/python"
	"github.com/cacheon-go/cacheon/verify/tensor"
)

func zoo(t *testing.T, name string) *manifest.Bundle {
	return casefile.Read(t, "testdata/zoo/"+name+".txtar").Bundle(t)
}

// modelWith writes the dense miniature's config, with one change, to a new folder.
func modelWith(t *testing.T, old, new string) string {
	config, err := os.ReadFile("testdata/models/dense/config.json")
	dir := t.TempDir()
	if err == nil {
		err = os.WriteFile(filepath.Join(dir, "config.json"), []byte(strings.Replace(string(config), old, new, 1)), 0o644)
	}
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

// The engine here has no interpreter, so these answers come before any Python starts.
func TestUnusableModelIsRefusedAtOnce(t *testing.T) {
	engine := node.New(node.Options{Python: python.FindOptions{Path: filepath.Join(t.TempDir(), "python")}})
	defer engine.Close()
	for want, model := range map[string]string{
		"has no config.json":               t.TempDir(),
		"is not a folder":                  "./no/such/folder",
		"broken config.json: line":         modelWith(t, `"qwen3",`, `"qwen3"`),
		"hidden_size is of the wrong type": modelWith(t, `"hidden_size": 128`, `"hidden_size": "128"`),
		"is not the name of a class":       modelWith(t, `"Qwen3ForCausalLM"`, `""`),
		`names no "architectures"`:         modelWith(t, `"architectures"`, `"architecture"`),
		"would need":                       modelWith(t, `"num_hidden_layers": 4`, `"num_hidden_layers": 40000000`),
		"takes 512 positions":              modelWith(t, "2048", "512"),
		"cannot be run":                    node.Dense,
	} {
		r, err := engine.Verify(t.Context(), zoo(t, "mlp-own"), verify.Options{Model: model})
		if err != nil || r.Outcome != verify.NoDecision || r.ParityOutcome != verify.NoDecision || !strings.Contains(describe(r), want) {
			t.Errorf("want NO_DECISION with %q, got %v, %+v", want, err, r)
		}
	}
}

func TestModelThatSGLangCannotServe(t *testing.T) {
	t.Parallel()
	for want, model := range map[string]string{
		"has no model of the architecture NoSuchForCausalLM": modelWith(t, "Qwen3For", "NoSuchFor"),
		"cannot be served": modelWith(t, `"silu"`, `"none"`),
	} {
		if r := judge(t, zoo(t, "mlp-own"), verify.Options{Model: model}); r.Outcome != verify.NoDecision || !strings.Contains(describe(r), want) {
			t.Errorf("want NO_DECISION with %q, got %s", want, describe(r))
		}
	}
}

func TestMissingSGLangSaysHowToGetIt(t *testing.T) {
	in := torchtest.Interpreter(t)
	if in.SGLang != "" || !in.Triton {
		t.Skip("the interpreter has SGLang of its own, or no Triton")
	}
	find := python.FindOptions{Path: in.Path, CacheDir: t.TempDir(), SGLang: true}
	if _, err := python.Find(t.Context(), find); !errors.Is(err, python.ErrNoSGLang) {
		t.Errorf("Find = %v", err)
	}
	engine := node.New(node.Options{Python: find})
	defer engine.Close()
	r, err := engine.Verify(t.Context(), zoo(t, "mlp-own"), verify.Options{})
	if err != nil || r.Outcome != verify.NoDecision || !strings.Contains(describe(r), "--install-torch") {
		t.Errorf("Verify = %+v, %v", r, err)
	}
}

func TestFailureNamesItsPlaceAndIsSaved(t *testing.T) {
	t.Parallel()
	r := judge(t, zoo(t, "mlp-wrong-above-256-tokens"), verify.Options{SaveDir: t.TempDir()})
	var module, batch string
	var tokens, requests, row, column int
	var got, want float64
	if _, err := fmt.Sscanf(r.Failures()[0].Message, "%s prefill batch %s (%d tokens, %d requests): result holds %g at row %d, column %d, where stock has %g",
		&module, &batch, &tokens, &requests, &got, &row, &column, &want); err != nil || module != "model.layers.0.mlp," || tokens <= 256 {
		t.Fatalf("%v\n%s", err, describe(r))
	}
	cases := r.Rows[0].Cases
	data, err := os.ReadFile(cases[len(cases)-1].Saved)
	if err != nil {
		t.Fatal(err)
	}
	file, err := tensor.ParseFile(data)
	if err != nil {
		t.Fatal(err)
	}
	at := func(name string) string { return fmt.Sprintf("%.4g", file.Tensors[name].At(row*128+column)) }
	if at("result.0") != fmt.Sprint(got) || at("result.0.expected") != fmt.Sprint(want) || file.Tensors["args[0]"].Shape[0] != tokens || file.Metadata["case"] != batch {
		t.Errorf("the file holds %s and %s for %v\n%s", at("result.0"), at("result.0.expected"), file.Metadata, describe(r))
	}
}

func TestUnmatchedAddressListsTheNearest(t *testing.T) {
	t.Parallel()
	r := judge(t, starterBundle(t, "model.layers.*.self_atn"), verify.Options{})
	if r.Outcome != verify.Fail || !strings.Contains(r.Failures()[0].Fix, "are model.layers.*.self_attn, model.layers.*.input_layernorm") {
		t.Error(describe(r))
	}
}

func TestFallingBackIsCounted(t *testing.T) {
	t.Parallel()
	r := judge(t, starterBundle(t, "model.embed_tokens"), verify.Options{})
	if n := r.Rows[0].Node; !r.Outcome.Passed() || n.Calls == 0 || n.OwnCalls != 0 || !r.Problems.Has("node_only_stock") {
		t.Error(describe(r))
	}
}

func TestParityGivesTheAuditAlone(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]verify.Outcome{"mlp-one-row-in-five": verify.Pass, "mlp-scaled": verify.Fail} {
		r := judge(t, zoo(t, name), verify.Options{Parity: true})
		if r.Outcome != want || r.ParityOutcome != want || r.Problems.Has("node_wrong") {
			t.Errorf("%s: %s", name, describe(r))
		}
	}
}

func TestHangAndCrashAreVerdicts(t *testing.T) {
	t.Parallel()
	for code, body := range map[verify.FaultKind]string{
		verify.FaultTimeout: "while len(x) == 1: pass",
		verify.FaultDied:    "len(x) == 1 and (y := torch.ones(1 << 20), y.untyped_storage().resize_(0), y.fill_(2))",
	} {
		c := casefile.Read(t, "testdata/zoo/mlp-falls-back.txtar")
		c.FS()["impl/main.py"].Data = fmt.Appendf(nil, "import torch\ndef run(module, x, *args, **kwargs):\n    %s\n    return module.forward(x)\n", body)
		r := judge(t, c.Bundle(t), verify.Options{Timeout: 8 * time.Second})
		if p := r.Failures(); r.Outcome != verify.Fail || p[0].Code != string(code) || p[0].Line != 3 || !strings.HasPrefix(p[0].Message, "model.layers.0.mlp, decode batch") {
			t.Errorf("want %s: %s", code, describe(r))
		}
	}
}

func TestPretrainedModel(t *testing.T) {
	sweep.OnlyLong(t) // it downloads 270 MB
	for name, want := range map[string]verify.Outcome{
		"mlp-repacked": verify.NumericalPass, "layer-own": verify.NumericalPass, "mlp-scaled": verify.Fail, "mlp-one-row-in-five": verify.Fail,
	} {
		r := judge(t, zoo(t, name), verify.Options{Model: "HuggingFaceTB/SmolLM2-135M-Instruct"})
		if t.Log(describe(r)); r.Outcome != want {
			t.Errorf("%s: want %s", name, want)
		}
	}
}

func TestStrayWriteIsNamedAlthoughPaddingHoldsNaN(t *testing.T) {
	t.Parallel()
	const source = `from sglang.srt.model_executor.forward_context import get_token_to_kv_pool
def run(m, x, forward_batch):
    keys = get_token_to_kv_pool().get_key_buffer(0)
    keys[0], keys[77] = float("nan"), 1
    return m.forward(x)
`
	r := judge(t, entryAt(t, "model.layers.0.mlp", source), verify.Options{Model: node.Dense})
	if r.Outcome != verify.Fail || !strings.Contains(r.Failures()[0].Message, "k_cache[0] changed at row 77") {
		t.Error(describe(r))
	}
}
