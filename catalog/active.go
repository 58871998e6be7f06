package catalog

import (
	"slices"

	"github.com/cacheon-go/cacheon/internal/ordered"
	"github.com/cacheon-go/cacheon/problem"
)

// Activate checks that the targets may be active together, and returns them in
// the order in which the engine consults them. They must be registered and
// distinct, none may displace another, and all that they require must be among
// them. Otherwise the error is a problem.List with the code active_set_invalid.
func (c *Catalog) Activate(ids ...string) ([]string, error) {
	var faults problem.List
	fault := func(format string, args ...any) {
		faults = append(faults, problem.Errorf("active_set_invalid", format, args...))
	}
	active := make(map[string]bool, len(ids))
	for _, id := range ids {
		if active[id] {
			fault("target %q is listed twice", id)
		}
		active[id] = true
	}
	for _, id := range ordered.Set(ids) {
		if c.find(id) == nil {
			fault("target %q is not registered", id)
			continue
		}
		for _, other := range c.reach(id, displaces) {
			if active[other] {
				fault("target %q displaces %q", id, other)
			}
		}
		for _, other := range c.reach(id, requires) {
			if !active[other] {
				fault("target %q requires %q", id, other)
			}
		}
	}
	if faults != nil {
		return nil, faults
	}
	return c.order(ids), nil
}

func displaces(t *Target) []string { return t.Displaces }
func requires(t *Target) []string  { return t.Requires }

// reach returns, sorted, the targets that one or more edges lead to from id.
func (c *Catalog) reach(id string, edges func(*Target) []string) []string {
	var found []string
	seen := map[string]bool{}
	for todo := slices.Clone(edges(c.find(id))); len(todo) > 0; todo = todo[1:] {
		if next := todo[0]; !seen[next] {
			seen[next] = true
			found = append(found, next)
			todo = append(todo, edges(c.find(next))...)
		}
	}
	slices.Sort(found)
	return found
}

// order sorts ids by the rules' precedence, always taking the smallest ID that
// is ready. IDs on or behind a cycle are left out.
func (c *Catalog) order(ids []string) []string {
	left := ordered.Set(ids)
	waits := map[string]int{}
	after := map[string][]string{}
	for _, r := range c.spec.Rules {
		if _, ok := slices.BinarySearch(left, r.Precedence[0]); ok {
			waits[r.Precedence[1]]++
			after[r.Precedence[0]] = append(after[r.Precedence[0]], r.Precedence[1])
		}
	}
	ordered := make([]string, 0, len(left))
	for {
		i := slices.IndexFunc(left, func(id string) bool { return waits[id] == 0 })
		if i < 0 {
			return ordered
		}
		ordered = append(ordered, left[i])
		for _, id := range after[left[i]] {
			waits[id]--
		}
		left = slices.Delete(left, i, i+1)
	}
}
