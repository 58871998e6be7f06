// Package gate holds the two static checks that belong to neither resolve nor
// scan, so that lint and intake make them alike.
package gate

import (
	"errors"
	"slices"

	"github.com/cacheon-go/cacheon/internal/publish"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
)

// Packing returns why the validator could not unpack a tree that has yet to be
// packed. It leaves out what resolve and scan report.
func Packing(t *manifest.Tree) problem.List {
	list, _ := errors.AsType[problem.List](t.CheckPackable())
	return slices.DeleteFunc(list, func(p problem.Problem) bool {
		return p.Code == "tree_invalid" || p.Code == publish.NameCode || p.Code == publish.KindCode
	})
}

// Closed returns the error for a target that the bundle's arena will not measure, or nil.
func Closed(b *manifest.Bundle, targetID string) problem.List {
	arena, _ := b.Arena()
	target, _ := b.Rules().Target(targetID)
	if reason := arena.Refuses(target); reason != "" {
		at := b.Place("competition", "target")
		if at.Line == 0 {
			at = b.Place("ops", "0", "slot")
		}
		return problem.List{problem.Errorf("target_unavailable", "%s is closed: %s", targetID, reason).In(at)}
	}
	return nil
}

// Hopeless makes errors of the warnings from resolve.InArena with which a bundle
// can never pass, although the validator takes it and the fee.
func Hopeless(inArena problem.List) problem.List {
	list := slices.Clone(inArena)
	for i, p := range list {
		if p.Code == "address_never_runs" || p.Code == "row_never_runs" {
			list[i].Severity = problem.Error
		}
	}
	return list
}
