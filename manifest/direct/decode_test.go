package direct_test

import (
	"fmt"
	"maps"
	"math"
	"math/big"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/manifest/direct"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/google/go-cmp/cmp"
	"github.com/pelletier/go-toml/v2"
	"golang.org/x/tools/txtar"
)

const (
	worked      = "worked-silu"
	fiveRoles   = "all-five-roles"
	structs     = "struct-divmod-and-tensor-map"
	peers       = "collective-peer-table"
	specialised = "specialised-plan-with-fallback"

	export = "aot_exports.0."
	launch = export + "device_plan.launches.0."
)

func manifestText(t testing.TB, name string) []byte {
	t.Helper()
	archive, err := txtar.ParseFile(filepath.Join("testdata", name+".txtar"))
	if err != nil {
		t.Fatal(err)
	}
	return archive.Files[slices.IndexFunc(archive.Files, func(f txtar.File) bool { return f.Name == "manifest.toml" })].Data
}

// row returns a bundle's first row after edits of the form "path = TOML value".
// A bare path deletes the key, and the index "+" appends.
func row(t testing.TB, name string, edits ...string) table {
	t.Helper()
	var m struct{ Ops []table }
	if err := toml.Unmarshal(manifestText(t, name), &m); err != nil {
		t.Fatal(err)
	}
	for _, edit := range edits {
		path, text, assigns := strings.Cut(edit, " = ")
		var value struct{ V any }
		if assigns {
			if err := toml.Unmarshal([]byte("v = "+text), &value); err != nil {
				t.Fatal(edit, err)
			}
		}
		set(m.Ops[0], strings.Split(path, "."), value.V)
	}
	return m.Ops[0]
}

func set(in any, path []string, v any) any {
	if len(path) == 0 {
		return v
	}
	if items, ok := in.(list); ok {
		i, err := strconv.Atoi(path[0])
		if err != nil {
			return append(items, v)
		}
		items[i] = set(items[i], path[1:], v)
		return items
	}
	m := in.(table)
	if m[path[0]] = set(m[path[0]], path[1:], v); m[path[0]] == nil {
		delete(m, path[0])
	}
	return m
}

func decode(op table) (*direct.Artifact, problem.List) {
	id, _ := op["slot"].(string)
	slot, _ := catalog.Default().Slot(id)
	return direct.Decode(direct.Row{Slot: slot, Table: op})
}

func mustDecode(t testing.TB, name string, edits ...string) *direct.Artifact {
	t.Helper()
	a, problems := decode(row(t, name, edits...))
	if a == nil {
		t.Fatal(problems)
	}
	return a
}

func nodes(items ...string) string {
	return fmt.Sprintf(`{schema = "cacheon.cuda-expression-dag.v1", result = %d, nodes = [%s]}`, len(items)-1, strings.Join(items, ", "))
}

func literal(v any) string { return nodes(fmt.Sprintf(`{op = "const", value = %v}`, v)) }

func extents(x, y, z int) string {
	return fmt.Sprintf("{x = %s, y = %s, z = %s}", literal(x), literal(y), literal(z))
}

func edits(list ...string) []string { return list }

const workspace = `{name = "workspace.w", dtype = "u8", alignment = 1, lifetime = "call", shape = [{factors = [{static = 1}]}]}`

func TestProblems(t *testing.T) {
	aggregate := func(components string) string {
		return export + `bindings.+ = {kind = "aggregate", cast = "Shape", component_cast = "i32", components = ` + components + "}"
	}
	for _, c := range []struct {
		base  string
		edits []string
		// want is the one problem's severity and code and part of its message; "" for none.
		want string
	}{
		{worked, nil, ""},
		{fiveRoles, nil, ""},
		{structs, nil, ""},
		{specialised, nil, ""},
		{"workspace-and-two-kernels", nil, ""},
		{worked, edits("cuda_sources = []", launch+"parameters.0.fields = []", launch+"grid.y.nodes.0.operands = []"), ""},
		{worked, edits(aggregate(`[[[[{static = 1}]]], {source = "input.x", projection = "stride", axis = 0, cast = "i32"}]`)), ""},

		{worked, edits(export + "factory"), "error direct_key factory is missing"},
		{worked, edits(export + "rol = 'run'"), "error direct_key aot_exports[0].rol: unknown key"},
		{worked, edits(export + "factory = 'lambda'"), "error direct_value not a keyword"},
		{worked, edits(export + "step = true"), "error direct_value want an integer from 0 to 255, not true"},
		{worked, edits(export + "step = 1.0"), "error direct_value not the float 1"},
		{worked, edits(launch + "attributes.cluster_scheduling = ['spread']"), "error direct_value not a list of 1"},
		{worked, edits("setup = 'f'"), "error direct_row setup: not allowed"},
		{worked, edits("slot = 'moe.fused_experts'"), "error direct_row no call ABI"},
		{worked, edits("aot_exports = []", "artifact_resources = ["+workspace+"]"), "error direct_row resources need an entry"},
		{worked, edits(export + "bindings.0.source = 'input.y'"), "error direct_source is not one of input.x, output.out, stream.current"},
		{worked, edits(export + "bindings.2.kind = 'tensor'"), "error direct_binding is a stream, and cannot be bound as a tensor"},
		{worked, edits(export + "bindings.0.assumed_align = 24"), "error direct_value a power of two"},
		{worked, edits(aggregate("[[[[[{static = 1}]]]]]")), "error direct_binding at most 4 lists deep"},
		{worked, edits(export + `prelaunch = [{op = "fill", target = "output.out", value = inf}]`), "error direct_value a finite float"},
		{worked, edits(launch + "stream_binding = 0"), "error direct_launch binding 0 is of kind tensor; want stream"},
		{worked, edits(launch + "ordinal = 1"), "error direct_value want 0, not 1"},
		{worked, edits(launch + "grid.y = " + literal(1.5)), `error direct_value {f64_hex = "0x1.8000000000000p+0"}`},
		{worked, edits(launch + "grid.y = " + literal(`{f64_hex = "0x1.8p+0"}`)), `error direct_value one spelling, "0x1.8000000000000p+0"`},
		{worked, edits(launch + "grid.y = " + literal(`{f64_hex = "0x1.0p+99999999999999999999"}`)), "error direct_value a finite float"},
		{fiveRoles, edits("aot_exports.1.step = 9"), "error direct_lifecycle the init step \"start\" follows the run step"},
		{fiveRoles, edits("aot_exports.3.step = 2"), "error direct_lifecycle are both step 2"},
		{fiveRoles, edits("aot_exports.3.bindings.0.source = 'prepared.table'"), "error direct_lifecycle role reset may not bind or fill prepared.table"},
		{fiveRoles, edits("aot_exports.2.bindings.0.source = 'state.ticket'"), "error direct_lifecycle must write prepared.table in a prepare step"},
		{fiveRoles, edits("aot_exports.4.bindings.+ = {kind = 'tensor', source = 'prepared.table'}"), "error direct_lifecycle its own destroy step"},
		{fiveRoles, edits("artifact_resources.0.alignment = 2"), "error direct_value a power of two from 4"},
		{fiveRoles, edits("artifact_resources.0.shape.0.factors.+ = {static = 2147483647}"), "error direct_resource the extent below 2^31"},
		{fiveRoles, edits(export + "specializes = {input.eps = 1}"), "error direct_specialization needs quotes"},
		{specialised, edits("aot_exports.0.specializes = {}", "aot_exports.1.specializes = {}"), "error direct_specialization one must specialise on all"},
		{peers, edits(export + "provider_capability_requirements = []"), `error direct_binding capability = "group.peer_ptr_table.v1"`},

		{worked, edits(launch + "grid.y = " + literal(0)), "warning direct_never_runs grid.y: the extent is 0"},
		{worked, edits(launch + "block.y = " + literal(8)), "warning direct_never_runs the volume is 2048"},
		{worked, edits(launch + "block.z = " + literal(true)), "warning direct_never_runs is a bool, not an integer"},
		{worked, edits(launch + "cluster = " + extents(1, 2, 1)), "warning direct_never_runs is 1, not a multiple of 2"},
		{worked, edits(launch + "attributes.cluster_scheduling = 'spread'"), "warning direct_never_runs the launch has no cluster"},
		{worked, edits(launch + "grid.x.nodes.1.value = true"), "warning direct_never_runs ceil_div cannot take an integer and a bool"},
		{worked, edits(launch + "grid.x.nodes.1.value = 0"), "warning direct_never_runs the divisor is 0"},
		{worked, edits(launch + "parameters.2.scalar_type = 'f32'"), "warning direct_never_runs never converted to f32"},
		{worked, edits(launch + "parameters.1.binding = 0"), "warning direct_output_unused passes output.out to no kernel"},
		{worked, edits(launch + `parameters.2 = {kind = "packed_struct", size = 4, fields = [{offset = 0, data_hex = "01 02 03"}]}`), "warning direct_hex_spaces 4 bytes wide, though it holds 3"},
		{fiveRoles, edits("artifact_resources.+ = "+workspace, "aot_exports.2.bindings.+ = {kind = 'tensor', source = 'workspace.w'}"), "warning direct_never_runs exists only during a call"},
		{worked, edits("slot = 'norm.rmsnorm'", export+`specializes = {"input.eps" = 1e-6}`), "warning direct_never_resolves metadata may not name"},
		{peers, nil, "warning direct_never_runs does not admit"},
	} {
		a, problems := decode(row(t, c.base, c.edits...))
		want := strings.SplitN(c.want, " ", 3)
		ok := len(problems) == 0
		if c.want != "" {
			ok = len(problems) == 1 && string(problems[0].Severity) == want[0] && problems[0].Code == want[1] && strings.Contains(problems[0].Message, want[2])
		}
		if !ok || (a == nil) != (want[0] == "error") {
			t.Errorf("%s with %q:\n got %v\nwant %s", c.base, c.edits, problems, c.want)
		}
	}
}

func TestProblemsHaveTheNearestLine(t *testing.T) {
	slot, _ := catalog.Default().Slot("activation.silu_and_mul")
	_, problems := direct.Decode(direct.Row{
		Slot: slot, Table: row(t, worked, export+"name = 'A'", launch+"grid.x.result = 9"),
		Place: func(path ...string) problem.Place {
			return problem.Place{Line: map[string]int{export + "name": 12, launch + "grid": 30, "aot_exports.0": 10}[strings.Join(path, ".")]}
		},
	})
	if len(problems) != 2 || problems[0].Line != 12 || problems[1].Line != 30 {
		t.Error(problems)
	}
}

func TestCheckCapabilities(t *testing.T) {
	a := mustDecode(t, specialised, `aot_exports.0.specializes = {"input.block_size" = 128}`, "aot_exports.1.specializes = {}")
	for predicate, want := range map[string]bool{
		`128`: true, `[128]`: true, `{"exact": 128}`: true, `{"one_of": [128]}`: true, `128, "x": -Infinity`: true,
		`128, "x": "\NaN"`: false, `128, "x": "NaN"`: true, `NaN`: false, `128, "block_size": Infinity`: false, `128}} NaN`: false,
		`64`: false, `128.0`: false, `"128"`: false, `[128, 128]`: false, `{"exact": [128]}`: false, `{"one_of": 128}`: false,
		`{"min": 128, "max": 128}`: false, `null`: false, `}`: false,
	} {
		if problems := a.CheckCapabilities([]byte(`{"capabilities": {"block_size": ` + predicate + `}}`)); (problems == nil) != want {
			t.Errorf("%s gave %v", predicate, problems)
		}
	}
	if a.CheckCapabilities(nil) == nil {
		t.Error("no metadata passed")
	}

	args := make([]direct.Arg, len(a.Sources))
	for size, want := range map[int64]string{128: a.Plans[0].Name, 64: a.Plans[1].Name} {
		args[slices.IndexFunc(a.Sources, func(s direct.Source) bool { return s.Name == "input.block_size" })].Value = direct.Int(size)
		if p, err := a.Select(args); err != nil || p.Name != want {
			t.Errorf("block size %d selected %v, %v", size, p, err)
		}
	}
}

func TestDecodedSteps(t *testing.T) {
	op := row(t, fiveRoles, export+"bindings.0.assumed_align = 32",
		export+`prelaunch = [{op = "fill", target = "output.out", value = "-inf"}, {op = "fill", target = "state.ticket", value = 0}]`)
	set(op, strings.Split(export+"prelaunch.1.value", "."), new(big.Int).SetUint64(math.MaxUint64))
	a, problems := decode(op)
	if a == nil {
		t.Fatal(problems)
	}
	var got []string
	for _, e := range a.Plans[0].Steps {
		got = append(got, fmt.Sprint(e.Role, " ", e.Name, e.Uses, e.Fills))
	}
	want := []string{"init start[4 5] []", "prepare tabulate[4 6] []", "reset rewind[4 5] []", "run main[0 1 2 3 4 5 6] [{2 -Inf} {5 18446744073709551615}]", "destroy finish[4 5] []"}
	if diff := cmp.Diff(want, got); diff != "" || a.Sources[0].AssumedAlign != 32 {
		t.Error(diff, a.Sources[0])
	}
}

// places lists the path of every value below v.
func places(v any, path []string) (all [][]string) {
	visit := func(key string, child any) {
		p := append(slices.Clip(path), key)
		all = append(append(all, p), places(child, p)...)
	}
	switch v := v.(type) {
	case list:
		for i, child := range v {
			visit(strconv.Itoa(i), child)
		}
	case table:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			visit(key, v[key])
		}
	}
	return all
}

func clone(v any) any {
	switch v := v.(type) {
	case list:
		out := make(list, len(v))
		for i := range v {
			out[i] = clone(v[i])
		}
		return out
	case table:
		out := table{}
		for key := range v {
			out[key] = clone(v[key])
		}
		return out
	}
	return v
}

// FuzzDecode moves, drops and replaces a sound row's values. Whatever then loads must pack without a panic.
func FuzzDecode(f *testing.F) {
	var rows []table
	for i, name := range []string{worked, fiveRoles, structs, peers, specialised} {
		rows = append(rows, row(f, name))
		for seed := range uint16(12) {
			f.Add(uint8(i), 17*seed, 29*seed, 41*seed, int64(seed))
		}
	}
	f.Fuzz(func(t *testing.T, base uint8, to, from, other uint16, n int64) {
		op := clone(rows[int(base)%len(rows)]).(table)
		all := places(op, nil)
		var moved any = op
		for _, key := range all[int(from)%len(all)] {
			if i, err := strconv.Atoi(key); err == nil {
				moved = moved.(list)[i]
			} else {
				moved = moved.(table)[key]
			}
		}
		set(op, all[int(to)%len(all)], list{clone(moved), n, nil}[from%3])
		if all = places(op, nil); other%2 == 1 {
			set(op, all[int(other/2)%len(all)], list{n, nil}[other/2%2])
		}
		a, problems := decode(op)
		if a == nil {
			return
		}
		args := call(a, []int64{n % 5, 64})
		for _, r := range a.Resources {
			_, _ = r.Shape(nil, args)
		}
		for _, e := range a.Plans[0].Steps {
			if p, err := e.NewPacker(packed(e)); err == nil {
				if _, err := p.Pack(args); err == nil && len(a.Plans) == 1 && len(a.Plans[0].Steps) == 1 && problems.Has("direct_never_runs") {
					t.Errorf("it packed despite %v", problems)
				}
			}
		}
	})
}
