package catalog

import (
	"embed"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
)

// Each file is one rule set, named for the month from which it holds.
//
//go:embed rules/*.json
var ruleFiles embed.FS

// A builtin is an embedded rule set, parsed on first use.
type builtin struct {
	name string
	load func() *Catalog
}

// builtins lists the embedded rule sets, oldest first. It is set once, in
// init, because loading a set may consult the list.
var builtins []builtin

func init() {
	entries, _ := ruleFiles.ReadDir("rules") // sorted by name
	for _, e := range entries {
		builtins = append(builtins, builtin{strings.TrimSuffix(e.Name(), ".json"), sync.OnceValue(func() *Catalog {
			data, _ := ruleFiles.ReadFile("rules/" + e.Name())
			return mustLoad(data)
		})})
	}
}

// mustLoad builds an embedded rule set. A test loads them all.
func mustLoad(data []byte) *Catalog {
	var file struct {
		Spec
		// Only a built-in file has model profiles, because they describe the built-in references.
		Profiles []Profile `json:"profiles"`
	}
	if err := json.Unmarshal(data, &file); err != nil {
		panic(err)
	}
	c, err := New(file.Spec)
	if err != nil {
		panic(err)
	}
	c.profiles = file.Profiles
	return c
}

// Default returns the rule set 2026-08, that of Cacheon at its commit f3796c1:
// eleven slot targets and one atomic target. It reads every bundle that names
// nothing of a later set. The competition has retired it; see [Current].
func Default() *Catalog { return builtins[0].load() }

// Current returns the newest built-in rule set.
func Current() *Catalog { return builtins[len(builtins)-1].load() }

// Names returns the names of the built-in rule sets, oldest first.
func Names() []string {
	names := make([]string, len(builtins))
	for i, b := range builtins {
		names[i] = b.name
	}
	return names
}

// Named returns the built-in rule set with the name, or the newest for "current".
func Named(name string) (*Catalog, error) {
	if name == "current" {
		return Current(), nil
	}
	if i := slices.Index(Names(), name); i >= 0 {
		return builtins[i].load(), nil
	}
	return nil, fmt.Errorf("unknown rule set %q; want %s or current", name, strings.Join(Names(), ", "))
}

// For returns the built-in rule set that a manifest's own names choose: the
// newest that has its target, the root of one of its slots, or one of its keys
// (spelt as in [Format]). A manifest that names none of these gets [Default].
func For(target string, slots, keys []string) *Catalog {
	for _, b := range slices.Backward(builtins[1:]) {
		c := b.load()
		later := func(key string) bool {
			return (c.Reads(key) || slices.Contains(c.spec.Format.UnsettledKeys, key)) && !Default().Reads(key)
		}
		if c.find(target) != nil || slices.ContainsFunc(slots, c.sharesRoot) || slices.ContainsFunc(keys, later) {
			return c
		}
	}
	return Default()
}

// Retired reports whether c bears the name of a built-in rule set that a newer one has replaced.
func (c *Catalog) Retired() bool {
	return slices.Contains(Names()[:len(builtins)-1], c.spec.Name)
}

// Notice returns what a result about the target must say because c is retired:
// that today's validator refuses it. It is empty if c is in force, or if the
// current set still has the target. An empty target stands for all of c's.
func (c *Catalog) Notice(target string) string {
	if !c.Retired() || Current().find(target) != nil {
		return ""
	}
	var ids []string
	for _, t := range Current().spec.Targets {
		ids = append(ids, t.ID)
	}
	refused := "their targets"
	if c.find(target) != nil {
		refused = "the target " + target
	}
	return fmt.Sprintf("the rules %s are retired, and today's validator refuses %s; the rules %s have %s", c.Name(), refused, Current().Name(), strings.Join(ids, ", "))
}
