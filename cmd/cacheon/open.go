package main

import (
	"cmp"
	"errors"

	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
)

// openTree takes a snapshot of a BUNDLE operand, and checks it against --expect-hash.
func (a *app) openTree(name string) (*manifest.Tree, error) {
	a.applied, a.notice = a.catalog, ""
	tree, err := a.snapshot(name)
	if err == nil && a.expectHash != "" {
		err = tree.CheckHash(a.expectHash)
	}
	return tree, a.ownLimit(err)
}

// ownLimit turns a refusal by one of this library's limits into no decision under --parity,
// because the validator has no such limit.
func (a *app) ownLimit(err error) error {
	if a.parity {
		return problem.Undecided(err)
	}
	return err
}

// openBundle reads a BUNDLE operand under the global flags.
func (a *app) openBundle(name string) (*manifest.Bundle, error) {
	tree, err := a.openTree(name)
	if err != nil {
		return nil, err
	}
	return a.readBundle(tree, a.parity)
}

// readBundle reads a tree under the pinned rules, or else its own, and records which for the
// result to name.
func (a *app) readBundle(tree *manifest.Tree, parity bool) (*manifest.Bundle, error) {
	b, err := manifest.New(tree, manifest.Options{Catalog: a.catalog, Arena: a.arena, Parity: parity})
	if err != nil {
		a.apply(cmp.Or(a.catalog, tree.Rules()), "")
		return nil, err
	}
	a.applyOf(b)
	return b, nil
}

// refusal prints err as a refusal if it is a list of problems; keys holds the other members of
// the JSON object. Any other error is returned, since it decides nothing.
func (a *app) refusal(name string, err error, keys map[string]any) error {
	list, ok := errors.AsType[problem.List](err)
	if !ok {
		return err
	}
	a.refuse()
	if a.json {
		keys["ok"], keys["problems"] = false, list
		a.printJSON(keys)
		return nil
	}
	a.printf("%s %s\n", a.paint(red, "REFUSED"), problem.Escape(name))
	a.printProblems("  ", list)
	return nil
}
