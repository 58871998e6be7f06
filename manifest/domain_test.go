package manifest_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/manifest"
	"github.com/google/go-cmp/cmp"
)

// universe has, for each field, nil, every value that a drawn declaration can
// name, and one that none can. Brute force over it is therefore exact.
var universe = map[string][]any{
	"dtype":      {nil, "float16", "float32", "other"},
	"quant":      {nil, "dense", "nvfp4", "other"},
	"graph_mode": {nil, "eager", "cuda_graph", "other"},
	"num_tokens": {nil, 0, 1, 2, 3},
	"last_dim":   {nil, 0, 1, 2, 3},
}

type declaration struct {
	op manifest.Op
	m  manifest.Metadata
}

func draw(r *rand.Rand) declaration {
	texts := func(field string) (list []string) {
		for range max(r.IntN(5)-2, 0) {
			list = append(list, universe[field][1+r.IntN(2)].(string))
		}
		return list
	}
	bound := func() *int {
		if r.IntN(3) > 0 {
			return nil
		}
		return new(r.IntN(3))
	}
	d := declaration{manifest.Op{DTypes: texts("dtype")}, manifest.Metadata{
		GraphSafe: r.IntN(2) == 0, DTypes: texts("dtype"), Quant: texts("quant"),
		MaxLastDim: bound(), MinNumTokens: bound(), MaxNumTokens: bound(), Capabilities: map[string]manifest.Predicate{},
	}}
	for _, field := range []string{"dtype", "quant", "graph_mode"} {
		if list := texts(field); list != nil {
			d.m.Capabilities[field] = manifest.Predicate{Texts: list}
		}
	}
	for _, field := range []string{"num_tokens", "last_dim"} {
		if r.IntN(4) == 0 {
			d.m.Capabilities[field] = manifest.Predicate{Counts: []int{r.IntN(3), r.IntN(3)}}
		} else if p := (manifest.Predicate{Min: bound(), Max: bound()}); p.Min != nil || p.Max != nil {
			d.m.Capabilities[field] = p
		}
	}
	return d
}

// holds states the rules directly, with no sets.
func (d declaration) holds(call manifest.Call) bool {
	listed := func(field string, list []string) bool {
		s, _ := call[field].(string)
		return len(list) == 0 || slices.Contains(list, s)
	}
	within := func(field string, lo, hi *int) bool {
		n, ok := call[field].(int)
		return (lo == nil || ok && n >= *lo) && (hi == nil || ok && n <= *hi)
	}
	for field, p := range d.m.Capabilities {
		n, ok := call[field].(int)
		if !listed(field, p.Texts) || !within(field, p.Min, p.Max) || p.Counts != nil && !(ok && slices.Contains(p.Counts, n)) {
			return false
		}
	}
	return listed("dtype", d.op.DTypes) && listed("dtype", d.m.DTypes) && listed("quant", d.m.Quant) &&
		(d.m.Quant != nil || call["quant"] == nil || call["quant"] == "dense") &&
		(d.m.GraphSafe || call["graph_mode"] != "cuda_graph") &&
		within("last_dim", nil, d.m.MaxLastDim) && within("num_tokens", d.m.MinNumTokens, d.m.MaxNumTokens)
}

func TestDomainAlgebraAgainstBruteForce(t *testing.T) {
	calls := []manifest.Call{{}}
	for _, field := range slices.Sorted(maps.Keys(universe)) {
		for _, call := range calls {
			for _, v := range universe[field][1:] {
				longer := maps.Clone(call)
				longer[field] = v
				calls = append(calls, longer)
			}
		}
	}
	r := rand.New(rand.NewPCG(1, 2))
	outcomes := map[[2]bool]int{}
	for range 250 {
		x, y := draw(r), draw(r)
		a, b := manifest.NewDomain(x.op, x.m), manifest.NewDomain(y.op, y.m)
		both := a.Intersect(b)
		empty, disjoint := true, true
		for i, call := range calls {
			inA := x.holds(call)
			inBoth := inA && y.holds(call)
			empty, disjoint = empty && !inA, disjoint && !inBoth
			if a.Contains(call) != inA || both.Contains(call) != inBoth || (inA || i%16 == 0) && (len(a.Mismatches(call)) == 0) != inA {
				t.Fatalf("%v in %v and %v: want %v, and in both %v", call, a.Constraints(), b.Constraints(), inA, inBoth)
			}
		}
		example, found := both.Example()
		if a.Empty() != empty || a.Disjoint(b) != disjoint || b.Disjoint(a) != disjoint || found == disjoint || found && !(x.holds(example) && y.holds(example)) {
			t.Fatalf("%v and %v: want empty %v and disjoint %v; the example is %v", a.Constraints(), b.Constraints(), empty, disjoint, example)
		}
		outcomes[[2]bool{empty, disjoint}]++
	}
	if min(outcomes[[2]bool{true, true}], outcomes[[2]bool{false, true}], outcomes[[2]bool{false, false}]) < 20 {
		t.Errorf("the draws are lopsided: %v", outcomes)
	}
}

func TestMismatchesAreInTheValidatorsOrder(t *testing.T) {
	m, list := manifest.ParseMetadata([]byte(`{"capabilities": {"tp": 8, "head_dim": [128, 64], "kv_len": {"min": 2}},
		"max_num_tokens": 4096, "max_last_dim": 1024, "architectures": ["SM90"], "dtypes": ["fp32", "fp16", "bf16"]}`))
	if len(list) > 0 {
		t.Fatal(list)
	}
	d := manifest.NewDomain(manifest.Op{DTypes: []string{"fp16", "bf16"}, Architectures: []string{"sm90", "sm100"}}, m)
	var got []string
	for _, m := range d.Mismatches(manifest.Call{"dtype": "float32", "last_dim": 2048, "quant": "nvfp4", "graph_mode": "cuda_graph", "tp_size": 4}) {
		got = append(got, m.String())
	}
	want := []string{
		"dtype outside_domain: expected one of ['bfloat16', 'float16'], got 'float32'",
		"architecture missing: expected one of ['sm90']",
		"last_dim outside_domain: expected at most 1024, got 2048",
		"num_tokens missing: expected in [-inf, 4096]",
		"quant outside_domain: expected dense, got 'nvfp4'",
		"graph_mode outside_domain: expected eager (graph_safe is false), got 'cuda_graph'",
		"head_dim missing: expected one of [128, 64]",
		"kv_len missing: expected in [2, +inf]",
		"tp_size outside_domain: expected exactly 8, got 4",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if lo, hi := d.Set("head_dim").Bounds(); lo != 64 || hi != 128 {
		t.Errorf("head_dim has the bounds %d and %d", lo, hi)
	}
}

func TestParseCall(t *testing.T) {
	for text, want := range map[string]string{
		`{"Arch": "SM-90", "tp": 2, "tp_size": 2, "phase": null, "x": true}`: `{"architecture":"sm90","tp_size":2,"x":true}`,
		`{"tp": 1, "tp_size": 2}`: "disagree",
		`{"num_tokens": 4.0}`:     "whole number",
		`{"num_tokens": true}`:    "whole number",
		`{"dtype": " "}`:          "not blank",
		`{"x": [1]}`:              "true, false",
		`{"1x": 1}`:               "not a field name",
		`[]`:                      "JSON object",
		`{dtype: 1}`:              "double quotes",
	} {
		if got := fmt.Sprint(manifest.ParseCall([]byte(text))); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}
