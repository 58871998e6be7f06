package node_test

import (
	"testing"

	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/starter"
	"github.com/cacheon-go/cacheon/verify"
)

func TestStartersSuitTheArenasModels(t *testing.T) {
	var cases []modelCase
	add := func(lang starter.Language, address, arena string, want verify.Outcome) {
		files, err := lang.Node(address)
		if err == nil {
			files, err = starter.InArena(files, arena)
		}
		if err != nil {
			t.Fatal(err)
		}
		b, err := manifest.Load(files)
		if err != nil {
			t.Fatal(err)
		}
		cases = append(cases, modelCase{name: string(lang) + " " + address + " " + arena, bundle: b, want: want, says: "a miniature of", long: len(cases) > 0})
	}
	for _, arena := range []string{qwen36, qwen38, glm, glmFlash} {
		for _, lang := range []starter.Language{starter.Torch, starter.Triton} {
			add(lang, "model.norm", arena, verify.NumericalPass)
			add(lang, mlpAddress, arena, verify.NumericalPass)
		}
	}
	add(starter.Torch, "model.layers.*.mlp.experts", qwen36, verify.NumericalPass)
	add(starter.Torch, "model.layers.*.mlp.experts", glm, verify.NumericalPass)
	add(starter.Torch, "model.layers.*", qwen36, verify.NumericalPass)
	add(starter.Torch, "model", qwen38, verify.NumericalPass)
	add(starter.Torch, "model.layers.*.self_attn", glm, verify.NoDecision) // its indexer's state is not graded
	runModelCases(t, cases)
}
