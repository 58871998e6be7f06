package native_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/testing/cudatest"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/native"
)

func TestPlans(t *testing.T) { testPlans(t, cudatest.StandIn(t)) }

func TestGPUPlans(t *testing.T) { testPlans(t, cudatest.GPU(t)) }

func testPlans(t *testing.T, rig cudatest.Rig) {
	const fail, pass, f32, bf16 = verify.Fail, verify.Pass, catalog.Float32, catalog.BFloat16
	worked := func(kernels ...string) plan {
		return plan{slot: siluSlot, kernels: map[string][]string{"gate": kernels}}
	}
	const end0, end1 = "numel:0 element_size:0 mul", "numel:1 element_size:1 mul"
	for name, tt := range map[string]struct {
		plan  plan
		dtype catalog.DType
		only  string
		want  verdict
	}{
		"worked":                {worked("gate"), f32, whole(rig), passes},
		"workspace":             {twoPass(zeroSums), bf16, "plain", passes}, // its kernels take no strides, so they fail the probe strided
		"tensor map":            {boxes(), f32, whole(rig), passes},
		"clusters":              {siluAnd("poke", 2, "63"), bf16, whole(rig), passes},
		"workspace not cleared": {twoPass(""), bf16, "shape-0", verdict{fail, fail, "", "NaN"}},
		"reads past an input":   {siluAnd("peek", 0, end0), bf16, whole(rig), verdict{fail, pass, "device_fault", "past the end"}},
		"writes past an output": {siluAnd("poke", 1, end1), bf16, "shape-0", verdict{fail, pass, "", "past"}},
		"reads past workspace":  {siluAnd("peek", 2, "64"), bf16, whole(rig), verdict{fail, pass, "device_fault", "past the end"}},
		"a kernel too many":     {worked("gate", "poke"), f32, "", verdict{fail, fail, "kernel_load_failed", "lists 1 kernels, but the image has 2"}},
		"other widths":          {worked("silu"), f32, "", verdict{fail, fail, "kernel_load_failed", "[8 8 4 4], but silu, which sorts in its place, has [8 8 8 4 4]"}},
		"refused at run":        {siluAnd("poke", 2, "dim:0:7"), bf16, "shape-0", verdict{fail, fail, "kernel_raised", "axis"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			row := workedRow(t)
			if tt.plan.toml != "" {
				row = tt.plan.row(t)
			}
			images := tt.plan.images(rig)
			if rig.Real && name == "worked" { // as a CUBIN, where the others are source
				images["gate"] = native.Image{Data: rig.Image(t, rig.Open(t), "gate")}
			}
			k, err := native.Direct(slotOf(tt.plan.slot), row, images, native.Options{Driver: rig.Driver})
			if err != nil {
				t.Fatal(err)
			}
			report := tt.want.check(t, tt.plan.slot, k, verify.Options{DType: tt.dtype, Case: tt.only, Row: &row})
			if tt.want == passes && rig.Real {
				t.Log(strings.Split(report.Rows[0].String(), "\n")[0], report.Problems)
			}
		})
	}
}

func TestDestroyIsReportedAsNotJudged(t *testing.T) {
	rig := cudatest.StandIn(t)
	for role, want := range map[string]bool{"destroy": true, "reset": false} {
		p := siluAnd("poke", 2, "63")
		p.kernels["z"] = []string{"poke"}
		p.toml = resource("state.s", "engine", "u8", 1, "{static=1}") + strings.Replace(p.toml, "name=\"e\"\n", "name=\"e\"\nstep=1\n", 1) +
			export("z", map[string]string{"destroy": "step=2", "reset": "step=0"}[role]+"\nrole='"+role+"'", []string{"state.s"}, p.kernels["z"],
				launch{"poke", "1", "1", []param{pointer(0), scalar("i64", "0")}, ""})
		row := p.row(t)
		k, err := native.Direct(slotOf(p.slot), row, p.images(rig), native.Options{Driver: rig.Driver})
		if err != nil {
			t.Fatal(err)
		}
		if r := passes.check(t, p.slot, k, verify.Options{Case: "shape-0", Row: &row}); r.Problems.Has("not_exercised") != want {
			t.Errorf("with a %s step: %v", role, r.Problems)
		}
	}
}

func TestDirectRefusals(t *testing.T) {
	group := plan{slot: "collective.all_reduce", toml: strings.Replace(
		export("e", "", []string{"output.out", "group.current"}, []string{"k"}, launch{"k", "1", "1", []param{pointer(0), {8, "kind='group_handle',binding=1,group_projection='native_handle'"}}, ""}),
		`kind='tensor',source="group.current"`, `kind='group',source="group.current"`, 1)}
	for text, tt := range map[string]struct {
		row    manifest.Row
		blamed bool
	}{
		`was given for the exports ["gate"]`: {workedRow(t), false},
		"declares no aot_exports":            {plan{slot: siluSlot}.row(t), false},
		"native handle":                      {group.row(t), true},
	} {
		_, err := native.Direct(slotOf(tt.row.Slot), tt.row, nil, native.Options{})
		if _, blamed := errors.AsType[problem.List](err); err == nil || blamed != tt.blamed || !strings.Contains(err.Error(), text) {
			t.Errorf("got %v, want an error with %q", err, text)
		}
	}
}
