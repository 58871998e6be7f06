package verify_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/testing/casefile"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/verify"
)

// bundleOf returns a bundle with a variant of the slot for each metadata text.
func bundleOf(t testing.TB, slot, source string, metadata ...string) *manifest.Bundle {
	t.Helper()
	text, files := "-- manifest.toml --\nbundle_id = 'b'\nabi_version = 'cacheon-op-abi-v0'\n", "-- k.py --\n"+source+"\n"
	for i, m := range metadata {
		text += fmt.Sprintf("[[ops]]\nslot = %q\nvariant = 'v%d'\nsource = 'k.py'\nentry = 'run'\nmetadata = 'm%[2]d.json'\n", slot, i)
		files += fmt.Sprintf("-- m%d.json --\n%s\n", i, m)
	}
	return casefile.Parse(text + files).Bundle(t)
}

func TestPredictGraphs(t *testing.T) {
	const (
		safe          = `{"graph_safe": true}`
		notApplicable = "graph_member_not_applicable"
	)
	tests := []struct {
		slot      string
		metadata  []string
		code, fix string
	}{
		{siluSlot, []string{`{}`}, "", ""},
		{"attention.sdpa", []string{`{}`}, "", ""},
		{"attention.decode", []string{safe}, "", ""},
		{"attention.decode", []string{`{}`}, notApplicable, `"graph_safe": true`},
		{"moe.fused_experts", []string{safe}, notApplicable, `"quant": ["nvfp4"]`},
		{"moe.fused_experts_reduce", []string{`{"graph_safe": true, "quant": ["nvfp4"]}`}, "", ""},
		{siluSlot, []string{`{"architectures": ["sm90"]}`}, notApplicable, "architecture sm103"},
		{siluSlot, []string{`{"architectures": ["sm90"]}`, `{"architectures": ["sm103"]}`}, "", ""},
		{siluSlot, []string{`{"max_num_tokens": 4096}`}, notApplicable, "Remove the limit on num_tokens"},
		{"collective.all_reduce", []string{`{"graph_safe": true, "capabilities": {"world_size": 2}}`}, notApplicable, "world_size 4"},
		{"collective.all_reduce", []string{`{"graph_safe": true, "min_num_tokens": 100}`}, "graph_evidence_incomplete", "second"},
		{"collective.all_reduce", []string{`{"graph_safe": true, "max_num_tokens": 8}`}, "", ""},
		{"attention.msa_prefill_block_score", []string{`{"max_last_dim": 65536}`}, "graph_domain_coverage_failed", "maximum"},
	}
	for _, test := range tests {
		got := verify.PredictGraphs(bundleOf(t, test.slot, "", test.metadata...), verify.Options{})
		if test.code == "" && len(got) > 0 || test.code != "" && (len(got) != 1 || got[0].Code != test.code || !strings.Contains(got[0].Fix, test.fix) || got[0].Path != "m0.json") {
			t.Errorf("%s %s: got %+v, want %q with %q", test.slot, test.metadata, []any{got}, test.code, test.fix)
		}
	}

	arena, err := catalog.ParseArena([]byte(`{"name": "lab", "architecture": "sm90"}`))
	if err != nil {
		t.Fatal(err)
	}
	if got := verify.PredictGraphs(bundleOf(t, siluSlot, "", `{"architectures": ["sm90"]}`), verify.Options{Arena: arena}); len(got) > 0 {
		t.Errorf("in an sm90 arena: %v", got)
	}
}

func TestJudgeGraphs(t *testing.T) {
	const ok, bad, no = verify.PhasePassed, verify.PhaseCandidateFailed, verify.PhaseNotRun
	var (
		passed  = verify.Case{Digest: "a", Eager: ok, Capture: ok, Replay: ok, Replays: 3}
		outside = verify.Case{Outcome: notApply, Eager: no, Capture: no, Replay: no}
	)
	row := func(slot string, cases ...verify.Case) verify.Row {
		return verify.Row{Slot: slot, Machine: verify.Machine{Graphs: true}, Cases: cases}
	}
	uncovered := row("a", passed)
	uncovered.Uncovered = "too wide"
	tests := []struct {
		rows     []verify.Row
		decision verify.Outcome
		code     string
	}{
		{nil, undecided, "graph_evidence_missing"},
		{[]verify.Row{row("a", outside), row("a", passed, outside)}, pass, "graph_verification_pass"},
		{[]verify.Row{row("a", passed), row("b", outside)}, fail, "graph_member_not_applicable"},
		{[]verify.Row{uncovered}, fail, "graph_domain_coverage_failed"},
		{[]verify.Row{row("a", verify.Case{Digest: "b", Eager: bad}, verify.Case{Digest: "a", Eager: ok, Capture: bad})}, fail, "graph_capture_failed"},
		{[]verify.Row{row("a", verify.Case{Eager: ok, Capture: no})}, fail, "graph_graph_not_required_failed"},
		{[]verify.Row{row("a", verify.Case{Eager: ok, Capture: ok, Replay: ok, Replays: 2})}, undecided, "graph_replay_count_mismatch"},
		{[]verify.Row{row("a", verify.Case{Eager: bad}), row("b", verify.Case{Eager: verify.PhaseInfrastructureFailed})}, undecided, "graph_evidence_incomplete"},
	}
	for i, test := range tests {
		if got := verify.JudgeGraphs(test.rows); got.Decision != test.decision || got.Code != test.code {
			t.Errorf("%d: got %+v, want %s %s", i, got, test.decision, test.code)
		}
	}
}
