package resolve

import (
	"maps"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
)

// findSlips warns of what the validator accepts but the author cannot have meant.
func findSlips(slots map[string]*catalog.Slot, rows []manifest.Row) problem.List {
	var list problem.List
	files := map[string]bool{"": true}
	for _, row := range rows {
		own := manifest.NewDomain(row.Op, manifest.Metadata{})
		list = append(list, unknownValues(own, func(c manifest.Constraint) problem.Place { return row.Place(c.Key) })...)
		if !files[row.MetadataPath] {
			files[row.MetadataPath] = true
			list = append(list, unknownValues(manifest.NewDomain(manifest.Op{}, row.Metadata), func(c manifest.Constraint) problem.Place {
				return row.MetadataPlace(c.Key, c.Field)
			})...)
		}
		if slot := slots[row.Slot]; slot != nil {
			list = append(list, slotSlips(slot, row)...)
		}
	}
	return list
}

// unknownValues warns, once for each list, of values that no call carries.
func unknownValues(d manifest.Domain, place func(manifest.Constraint) problem.Place) problem.List {
	var list problem.List
	for _, c := range d.Constraints() {
		var unknown []string
		fix := ""
		for _, v := range c.Predicate.Texts {
			if f := unknownValueFix(c.Field, v); f != "" {
				unknown, fix = append(unknown, v), f
			}
		}
		if len(unknown) > 0 {
			list = append(list, problem.Warnf("value_unknown", "no call has the %s %.100s, so the row is never chosen for it", c.Field, strings.Join(unknown, " or ")).
				In(place(c)).WithFix("%s", fix))
		}
	}
	return list
}

// unknownValueFix says what to write instead of a value that no call has.
func unknownValueFix(field, value string) string {
	switch field {
	case "dtype":
		if catalog.DType(value).Size() == 0 && !strings.HasPrefix(value, "float8_") {
			return "write bfloat16, float16 or float32"
		}
	case "architecture":
		if digits, ok := strings.CutPrefix(value, "sm"); value != "cpu" && (!ok || len(digits) < 2 || strings.Trim(digits, "0123456789") != "") {
			return `write "sm" and the digits of the compute capability, with no suffix, as in sm90 or sm103`
		}
	case "graph_mode":
		if value != "eager" && value != "cuda_graph" {
			return "write eager or cuda_graph"
		}
	}
	return ""
}

func slotSlips(slot *catalog.Slot, row manifest.Row) problem.List {
	var list problem.List
	for _, field := range slices.Sorted(maps.Keys(row.Metadata.Capabilities)) {
		if len(slot.LiveFields) > 0 && !slices.Contains(slot.LiveFields, field) {
			list = append(list, problem.Warnf("row_never_runs", "the engine's calls of %s carry no %s, so it never chooses the variant %q", slot.ID, field, row.Variant).
				In(row.MetadataPlace("capabilities", field)).WithFix("limit only %s, and branch on anything else inside the entry", join(slot.LiveFields)))
		}
	}
	switch prepares := slot.Contract.Prepare != ""; {
	case row.BaseKernel != "":
		if !slices.Contains(slot.Overrides, catalog.Override{BaseKernel: row.BaseKernel, Point: row.OverridePoint}) {
			fix := "remove base_kernel and override_point; this slot has no kernel to override"
			if len(slot.Overrides) > 0 {
				fix = "write base_kernel = \"" + slot.Overrides[0].BaseKernel + "\" and override_point = \"" + slot.Overrides[0].Point + "\""
			}
			list = append(list, problem.Warnf("override_unknown", "%s has no override point %.60q in a base kernel %.60q", slot.ID, row.OverridePoint, row.BaseKernel).
				In(row.Place("base_kernel")).WithFix("%s", fix))
		}
	case prepares && row.Prepare == "":
		list = append(list, problem.Warnf("prepare_missing", "%s passes its entry what prepare returns, and the row names no prepare", slot.ID).
			In(row.Place()).WithFix("define it in the source, and add prepare = %q", slot.Contract.Prepare))
	case !prepares && row.Prepare != "":
		list = append(list, problem.Warnf("prepare_unused", "%s has no prepare step, so %s is never called", slot.ID, row.Prepare).
			In(row.Place("prepare")).WithFix("remove the key"))
	}
	return list
}
