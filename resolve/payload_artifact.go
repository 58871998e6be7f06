package resolve

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/text/canonjson"
	"github.com/cacheon-go/cacheon/manifest"
)

// artifactIdentity returns the fields that a row with launch plans adds to its
// identity. Optional keys are given one spelling, so that equal plans have equal
// digests. Loading has already checked the tables. They are a copy, and are changed in
// place.
func artifactIdentity(slot *catalog.Slot, row *manifest.Row) object {
	resources := tables(row.ArtifactResources)
	for _, r := range resources {
		omit(r, object{"scope": "rank_local"})
		for _, extent := range tables(r["shape"]) {
			omit(extent, object{"divisor": int64(1)})
		}
	}
	sortTables(resources, "name")
	plan := object{"resources": array(resources), "slot": row.Slot}
	text, _ := canonjson.Marshal(object{"plan": plan, "schema": "cacheon.artifact-resource-plan.v1"}) // it has no floats
	sum := sha256.Sum256(text)

	exports := tables(row.AOTExports)
	for _, export := range exports {
		spellExport(slot, export)
	}
	sortTables(exports, "provider", "plan", "step", "name")
	return object{
		"entry":                         "_cacheon_direct_artifact",
		"artifact_identity_schema":      "cacheon.direct-artifact-execution.v1",
		"artifact_resource_plan":        plan,
		"artifact_resource_plan_sha256": hex.EncodeToString(sum[:]),
		"aot_exports":                   array(exports),
	}
}

func spellExport(slot *catalog.Slot, export object) {
	fill(export, object{"plan": "default", "role": "run", "step": int64(0), "prelaunch": []any{}, "specializes": object{}})
	inputs, _ := export["profile_inputs"].([]any)
	slices.SortFunc(inputs, compareScalars)
	export["profile_inputs"] = inputs
	for _, op := range tables(export["prelaunch"]) {
		op["value"] = exactScalar(op["value"])
	}

	var pinned, needed []object
	specializes := table(export["specializes"])
	for _, source := range slices.Sorted(maps.Keys(specializes)) {
		specializes[source] = exactScalar(specializes[source])
		pinned = append(pinned, object{"source": source, "capability_field": capabilityField(slot, source)})
	}
	for _, binding := range tables(export["bindings"]) {
		spellBinding(binding)
		if p := binding["projection"]; p == "native_handle" || p == "peer_ptr_table" {
			needed = append(needed, object{"source": binding["source"], "projection": p, "capability": fmt.Sprintf("group.%s.v1", p)})
		}
	}
	sortTables(needed, "source", "projection")
	export["provider_capability_requirements"] = array(slices.CompactFunc(needed, maps.Equal))
	export["specialization_capability_requirements"] = array(pinned)

	for _, launch := range tables(table(export["device_plan"])["launches"]) {
		spellLaunch(launch)
	}
}

func capabilityField(slot *catalog.Slot, source string) string {
	for _, arg := range slot.Args {
		if source == "input."+cmp.Or(arg.PlanName, arg.Name) {
			return arg.Field
		}
	}
	return map[string]string{"group.rank": "rank", "group.size": "world_size"}[source]
}

func spellBinding(binding object) {
	projections := map[any]string{"tensor": "descriptor", "scalar": "value", "stream": "identity", "group": "identity", "aggregate": "tuple"}
	fill(binding, object{"projection": projections[binding["kind"]]})
	for _, key := range []string{"unsqueeze", "components"} {
		if items, _ := binding[key].([]any); len(items) == 0 {
			delete(binding, key)
		}
	}
}

func spellLaunch(launch object) {
	fill(launch, object{"cluster": nil})
	fill(table(launch["attributes"]), object{
		"cooperative": false, "programmatic_stream_serialization": false,
		"cluster_scheduling": nil, "priority": nil, "portable_cluster_mode": nil, "shared_memory_mode": nil,
	})
	for _, p := range tables(launch["parameters"]) {
		fill(p, object{"binding": nil, "expression": nil, "fields": []any{}, "group_projection": nil, "scalar_type": nil, "tma": nil})
		for _, field := range tables(p["fields"]) {
			fill(field, object{"data_hex": nil, "expression": nil, "scalar_type": nil, "tensor_binding": nil})
		}
	}
	spellExpressions(launch)
}

// spellExpressions completes the nodes of every expression below v.
func spellExpressions(v any) {
	if items, ok := v.([]any); ok {
		for _, item := range items {
			spellExpressions(item)
		}
	} else if nodes, ok := table(v)["nodes"]; ok {
		for _, node := range tables(nodes) {
			fill(node, object{"axis": nil, "binding": nil, "operands": []any{}, "value": nil})
		}
	} else {
		for _, item := range table(v) {
			spellExpressions(item)
		}
	}
}

// exactScalar replaces a finite float, which canonical JSON lacks, by Python's float.hex.
func exactScalar(v any) any {
	f, ok := v.(float64)
	if !ok {
		return v
	}
	bits := math.Float64bits(f)
	exponent, fraction := int(bits>>52&0x7ff), bits&(1<<52-1)
	text := fmt.Sprintf("0x%d.%013xp%+d", min(exponent, 1), fraction, max(exponent, 1)-1023)
	if f == 0 {
		text = "0x0.0p+0"
	}
	if math.Signbit(f) {
		text = "-" + text
	}
	return object{"hex": text, "type": "float"}
}

func table(v any) object {
	t, _ := v.(object)
	return t
}

func tables(v any) []object {
	items, _ := v.([]any)
	out := make([]object, len(items))
	for i, item := range items {
		out[i] = table(item)
	}
	return out
}

// fill gives a table each default that it lacks; omit removes each that it has.
func fill(t, defaults object) {
	for key, v := range defaults {
		if _, ok := t[key]; !ok && t != nil {
			t[key] = v
		}
	}
}

func omit(t, defaults object) {
	maps.DeleteFunc(t, func(key string, v any) bool { d, ok := defaults[key]; return ok && d == v })
}

func sortTables(list []object, keys ...string) {
	slices.SortFunc(list, func(a, b object) (order int) {
		for _, key := range keys {
			order = cmp.Or(order, compareScalars(a[key], b[key]))
		}
		return order
	})
}

// compareScalars orders two strings or two integers.
func compareScalars(a, b any) int {
	s, _ := a.(string)
	t, _ := b.(string)
	m, _ := a.(int64)
	n, _ := b.(int64)
	return cmp.Or(cmp.Compare(s, t), cmp.Compare(m, n))
}
