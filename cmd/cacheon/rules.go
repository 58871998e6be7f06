package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/text/spell"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
)

// pinRules loads the rule set and the arena that the global flags name.
func (a *app) pinRules() (err error) {
	switch {
	case a.rulesName != "" && a.catalogFile != "":
		return errors.New("--rules and --catalog each name a rule set; give one of them")
	case a.catalogFile != "":
		a.catalog, err = parseFile(a.catalogFile, catalog.Parse)
	case a.rulesName != "":
		var unknown error
		if a.catalog, unknown = catalog.Named(a.rulesName); unknown != nil {
			if a.catalog, err = parseFile(a.rulesName, catalog.Parse); errors.Is(err, fs.ErrNotExist) {
				err = fmt.Errorf("--rules: %w, or a rules file", unknown)
			}
		}
	}
	if a.applied = a.catalog; err != nil || a.arenaFile == "" {
		return err
	}
	for _, rules := range a.candidates() {
		if arena, known := rules.Arena(a.arenaFile); known {
			a.arena = arena
			return nil
		}
	}
	if a.arena, err = parseFile(a.arenaFile, catalog.ParseArena); err != nil {
		return err
	}
	return a.checkArenaTargets()
}

// candidates returns the rule sets that may come to apply, newest first.
func (a *app) candidates() []*catalog.Catalog {
	if a.catalog != nil {
		return []*catalog.Catalog{a.catalog}
	}
	var all []*catalog.Catalog
	for _, name := range slices.Backward(catalog.Names()) {
		rules, _ := catalog.Named(name)
		all = append(all, rules)
	}
	return all
}

// checkArenaTargets warns if the arena closes a target that no rule set has. A misspelt name
// there would leave the intended target open.
func (a *app) checkArenaTargets() error {
	var known []string
	for _, rules := range a.candidates() {
		for _, t := range rules.Targets() {
			known = append(known, t.ID)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(a.arena.Closed)) {
		if slices.Contains(known, id) {
			continue
		}
		text := fmt.Sprintf("%s closes %s, which is no target of the catalog", a.arenaFile, id)
		if near := spell.Nearest(id, known); near != "" {
			text += "; did you mean " + near + "?"
		}
		if a.strict {
			return errors.New(text)
		}
		fmt.Fprintln(a.stderr, "cacheon: warning:", problem.Escape(text))
	}
	return nil
}

// rulesFor returns the pinned rule set or else the one that the names of targets,
// slots or addresses choose, and applies it to the result.
func (a *app) rulesFor(names ...string) *catalog.Catalog {
	target := ""
	if len(names) == 1 {
		target = names[0]
	}
	rules := a.catalog
	if rules == nil {
		rules = catalog.For(target, names, nil)
	}
	a.apply(rules, target)
	return rules
}

// arenaOf returns the pinned arena, or else the default one of the rules.
func (a *app) arenaOf(rules *catalog.Catalog) *catalog.Arena {
	arena, _ := rules.Arena("")
	return cmp.Or(a.arena, arena)
}

// apply records the rule set under which a target, which may be unknown, is judged.
func (a *app) apply(rules *catalog.Catalog, target string) {
	a.applied, a.notice = rules, rules.Notice(target)
}

// applyOf records the rule set under which a bundle was read.
func (a *app) applyOf(b *manifest.Bundle) {
	m := b.Manifest()
	if m.Competition != nil {
		a.apply(b.Rules(), m.Competition.Target)
		return
	}
	var slots []string
	for _, op := range m.Ops {
		slots = append(slots, op.Slot)
	}
	target, _ := b.Rules().TargetOf(slots...)
	a.apply(b.Rules(), target.ID)
}

// withRules returns a result's JSON object with the keys "rules" and "notice",
// unless it names its rules itself. The rules are null where none applied.
func (a *app) withRules(result any) any {
	var text bytes.Buffer
	enc := json.NewEncoder(&text)
	enc.SetEscapeHTML(false)
	var keys map[string]json.RawMessage
	if enc.Encode(result) != nil || json.Unmarshal(text.Bytes(), &keys) != nil || len(keys) == 0 {
		return result
	}
	object := strings.TrimSuffix(text.String(), "}\n")
	add := func(key string, value any) {
		if data, _ := json.Marshal(value); keys[key] == nil {
			object += `,"` + key + `":` + string(data)
		}
	}
	if a.applied == nil {
		add("rules", nil)
	} else {
		add("rules", a.applied.Name())
	}
	if a.notice != "" {
		add("notice", a.notice)
	}
	return json.RawMessage(object + "}")
}

// printRules ends a result for people with its rule set.
func (a *app) printRules() {
	switch {
	case a.json || a.applied == nil:
	case a.notice != "":
		a.printf("%s %s\n", a.paint(yellow, "note:"), problem.Escape(a.notice))
	default:
		a.printf("rules: %s\n", a.applied.Name())
	}
}
