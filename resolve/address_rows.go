package resolve

import (
	"maps"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/closure"
	"github.com/cacheon-go/cacheon/internal/text/pyast"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
)

// checkAddressRows holds each row to what its kind of address allows.
func checkAddressRows(b *manifest.Bundle, rows []manifest.Row) problem.List {
	var list problem.List
	for _, row := range rows {
		if len(list) >= maxListed && list.Err() != nil {
			break
		}
		switch kind := b.Rules().KindOf(catalog.Address(row.Slot)); kind {
		case catalog.Node:
			list = slices.Concat(list, checkNodeFunctions(b.Tree, row), unseenFields(row))
		case catalog.Cache:
			list = slices.Concat(list, checkFactory(b.Tree, row, kind), cacheSlips(row))
		case catalog.QueueOrder, catalog.Object:
			list = slices.Concat(list, checkFactory(b.Tree, row, kind), checkSchedulerKeys(row))
		}
	}
	return list
}

// checkFactory is the validator's test of a cache or scheduler entry. It looks
// only at the first plain def of that name at the top of the source.
func checkFactory(t *manifest.Tree, row manifest.Row, kind catalog.AddressKind) problem.List {
	file, err := closure.Parse(t, row.Source)
	if err != nil {
		return nil // the closure reports it
	}
	fix := "write def " + row.Entry + strings.TrimPrefix(kind.Signature(), "entry") + ": at the top level of " + row.Source
	for stmt := range file.Root.Children(pyast.Body) {
		if !stmt.Is(pyast.FunctionDef) || stmt.Text != row.Entry {
			continue
		}
		if why := parameterFault(stmt, 1); why != "" {
			return problem.List{problem.Errorf("entry_invalid", "%s cannot be the entry of %s: %s", row.Entry, row.Slot, why).
				In(closure.Place(row.Source, file, stmt)).WithFix("%s", fix)}
		}
		return nil
	}
	return problem.List{problem.Errorf("entry_invalid", "the entry of %s must be a plain def in %s itself, not async, imported, assigned or nested, and there is none named %s", row.Slot, row.Source, row.Entry).
		In(row.Place("entry")).WithFix("%s", fix)}
}

// checkSchedulerKeys refuses the keys that route a call, since a scheduler's entry is chosen without one.
func checkSchedulerKeys(row manifest.Row) (list problem.List) {
	for key, used := range map[string]bool{
		"dtypes": len(row.DTypes) > 0, "architectures": len(row.Architectures) > 0, "metadata": row.MetadataPath != "",
		"prepare": row.Prepare != "", "variant": row.Variant != manifest.DefaultVariant,
	} {
		if used {
			list = append(list, problem.Errorf("feature_not_allowed", "a row for %s may not have %s", row.Slot, key).In(row.Place(key)).WithFix("remove the key"))
		}
	}
	return list
}

// cacheSlips warns of what a cache row may declare at intake but the engine cannot
// use.
func cacheSlips(row manifest.Row) (list problem.List) {
	if !row.Domain.Contains(manifest.Call{}) {
		list = append(list, problem.Warnf("row_never_runs", "the row limits the calls that it serves, but the cache is chosen without a call, so the row never runs and the fee is lost").
			In(row.Place()).WithFix("remove dtypes, architectures and any limits in the metadata"))
	}
	if row.Prepare != "" {
		list = append(list, problem.Warnf("prepare_unused", "%s has no prepare step, so %s is never called", row.Slot, row.Prepare).
			In(row.Place("prepare")).WithFix("remove the key"))
	}
	return list
}

// unseenFields warns of a domain that limits a field which the engine does not look at
// when it routes a node's call.
func unseenFields(row manifest.Row) (list problem.List) {
	seen := NodeCall(catalog.BFloat16, 1, "sm90", false)
	for _, c := range row.Domain.Constraints() {
		if _, ok := seen[c.Field]; ok || c.Implied {
			continue
		}
		at := row.MetadataPlace(c.Key, c.Field)
		if c.Key == "num_tokens" {
			if at = row.MetadataPlace("max_num_tokens"); at.Line == 0 {
				at = row.MetadataPlace("min_num_tokens")
			}
		}
		list = append(list, problem.Warnf("row_never_runs", "a node's calls carry no %s, so the engine never chooses the variant %q of %s", c.Field, row.Variant, row.Slot).
			In(at).WithFix("limit only %s; branch on anything else inside the entry, and call the module's forward for the rest", join(slices.Sorted(maps.Keys(seen)))))
	}
	return list
}

// checkNodeFunctions warns where a node's entry or prepare is not defined or
// cannot be called. The entry's further arguments depend on the model.
func checkNodeFunctions(t *manifest.Tree, row manifest.Row) (list problem.List) {
	if row.Prepare != "" {
		if p, ok := checkFunction(t, row, "prepare", row.Prepare, []catalog.Arg{{Name: "module"}}); ok {
			list = append(list, p)
		}
	}
	if p, ok := checkFunction(t, row, "entry", row.Entry, nil); ok {
		return append(list, p)
	}
	found := findDefinition(t, row.Source, row.Entry, map[[2]string]bool{})
	if found.def == nil {
		return list
	}
	why, plain := definitionFault(found.file, found.def)
	if params := found.def.Child(pyast.Params); plain && params.Count(pyast.PosOnly)+params.Count(pyast.Args)+params.Count(pyast.VarArg) == 0 {
		why = "it takes no positional argument, and the first is the module or what prepare returned"
	}
	if why != "" {
		list = append(list, problem.Warnf("entry_signature", "%s cannot be the entry of %s: %s", row.Entry, row.Slot, why).
			In(closure.Place(found.path, found.file, found.def)).WithFix("write def %s(prepared, *args, **kwargs):", row.Entry))
	}
	return list
}
