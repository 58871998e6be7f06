package direct

import (
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/cacheon-go/cacheon/problem"
)

// Problem codes.
const (
	codeKey            = "direct_key"
	codeValue          = "direct_value"
	codeRow            = "direct_row"
	codeSource         = "direct_source"
	codeBinding        = "direct_binding"
	codeResource       = "direct_resource"
	codeLifecycle      = "direct_lifecycle"
	codeSpecialization = "direct_specialization"
	codeLaunch         = "direct_launch"
	codeNeverRuns      = "direct_never_runs"
	codeOutputUnused   = "direct_output_unused"
	codeNeverResolves  = "direct_never_resolves"
	codeHexSpaces      = "direct_hex_spaces"
)

const (
	manifestFile = "manifest.toml"
	// maxProblems bounds the errors, and apart from them the warnings, of one row.
	maxProblems = 50
)

// A report collects the problems of one row.
type report struct {
	place            func(path ...string) problem.Place
	problems         problem.List
	errors, warnings int
}

// A node is a TOML value and its place. An accessor reports a value of the
// wrong form and returns a harmless one, so that decoding goes on to find other
// faults. On an absent node it reports nothing: table has done that.
type node struct {
	value  any
	parent *node
	key    string // empty in a list
	index  int
	report *report
}

func (n *node) present() bool { return n.value != nil }

func (n *node) path() []string {
	switch {
	case n.parent == nil:
		return nil
	case n.key == "":
		return append(n.parent.path(), strconv.Itoa(n.index))
	}
	return append(n.parent.path(), n.key)
}

// String spells the place as in "aot_exports[0].bindings[2].source".
func (n *node) String() string {
	switch {
	case n.parent == nil:
		return ""
	case n.key == "":
		return fmt.Sprintf("%s[%d]", n.parent, n.index)
	case n.parent.parent == nil:
		return n.key
	}
	return fmt.Sprintf("%s.%.80s", n.parent, n.key)
}

func (n *node) problem(severity problem.Severity, code, format string, args ...any) problem.Problem {
	p := problem.Problem{Severity: severity, Code: code, Path: manifestFile, Message: n.String() + ": " + fmt.Sprintf(format, args...)}
	if place := n.report.place; place != nil {
		for path := n.path(); p.Line == 0 && len(path) > 0; path = path[:len(path)-1] {
			if at := place(path...); at.Line > 0 {
				p = p.In(at)
			}
		}
	}
	return p
}

func (n *node) errorf(code, format string, args ...any) {
	if n.report.errors++; n.report.errors <= maxProblems {
		n.report.problems = append(n.report.problems, n.problem(problem.Error, code, format, args...))
	}
}

func (n *node) warnf(code, format string, args ...any) {
	if n.report.warnings++; n.report.warnings <= maxProblems {
		n.report.problems = append(n.report.problems, n.problem(problem.Warning, code, format, args...))
	}
}

// want reports that the value, if there is one, is not what is described.
func (n *node) want(format string, args ...any) {
	if n.present() {
		n.errorf(codeValue, "want %s, not %s", fmt.Sprintf(format, args...), describe(n.value))
	}
}

func describe(v any) string {
	switch v := v.(type) {
	case map[string]any:
		return "a table"
	case []any:
		return fmt.Sprintf("a list of %d", len(v))
	case string:
		return fmt.Sprintf("%.80q", v)
	case float64:
		return fmt.Sprintf("the float %v", v)
	case bool, int64, uint64:
		return fmt.Sprint(v)
	case *big.Int:
		return "an integer outside 64 bits"
	}
	return "a date or time"
}

func (n *node) get(key string) *node {
	m, _ := n.value.(map[string]any)
	return &node{value: m[key], parent: n, key: key, report: n.report}
}

func (n *node) has(key string) bool {
	m, _ := n.value.(map[string]any)
	return m[key] != nil
}

// table checks that n is a table with these keys and no others, and reports
// whether it is a table at all. A key that ends in "?" is optional.
func (n *node) table(keys ...string) bool {
	m, ok := n.value.(map[string]any)
	if !ok {
		n.want("a table")
		return false
	}
	known := 0
	for _, key := range keys {
		name, optional := strings.CutSuffix(key, "?")
		if m[name] != nil {
			known++
		} else if !optional {
			n.errorf(codeKey, "%s is missing", name)
		}
	}
	if known < len(m) {
		for _, key := range slices.Sorted(maps.Keys(m)) {
			if m[key] == nil || strings.HasSuffix(key, "?") || !slices.Contains(keys, key) && !slices.Contains(keys, key+"?") {
				n.member(key).errorf(codeKey, "unknown key; here the keys are %s", strings.ReplaceAll(strings.Join(keys, ", "), "?", ""))
			}
		}
	}
	return true
}

// member is get for a key that the manifest chose, and which may be empty.
func (n *node) member(key string) *node {
	child := n.get(key)
	if key == "" {
		child.key = `""`
	}
	return child
}

// variant returns the value of the key that says which other keys a table has.
func (n *node) variant(key string, choices ...string) string {
	if _, ok := n.value.(map[string]any); !ok {
		n.want("a table")
	} else if !n.has(key) {
		n.errorf(codeKey, "%s is missing", key)
	}
	return n.get(key).oneOf(choices...)
}

func (n *node) list(least, most int) []*node {
	items, ok := n.value.([]any)
	if !ok || len(items) < least || len(items) > most {
		if least == most {
			n.want("a list of %d", least)
		} else {
			n.want("a list of %d to %d items", least, most)
		}
		return nil
	}
	nodes := make([]*node, len(items))
	for i, v := range items {
		if v == nil {
			v = struct{}{} // TOML has no null, and an item is never absent
		}
		nodes[i] = &node{value: v, parent: n, index: i, report: n.report}
	}
	return nodes
}

// integer reads an integer in a range. It returns least if n is absent or wrong.
func (n *node) integer(least, most int64) int64 {
	v, ok := n.value.(int64)
	switch {
	case ok && least <= v && v <= most:
		return v
	case least == most:
		n.want("%d", least)
	default:
		n.want("an integer from %d to %d", least, most)
	}
	return least
}

func (n *node) int(least, most int) int { return int(n.integer(int64(least), int64(most))) }

// alignment reads a power of two. It returns least if n is absent or wrong.
func (n *node) alignment(least int) int {
	const most = 1 << 20
	if v, ok := n.value.(int64); ok && int64(least) <= v && v <= most && v&(v-1) == 0 {
		return int(v)
	}
	n.want("a power of two from %d to %d", least, most)
	return least
}

func (n *node) bool() bool {
	v, ok := n.value.(bool)
	if !ok {
		n.want("true or false")
	}
	return v
}

// oneOf reads one of the given strings. It returns "" if n is absent or wrong.
func (n *node) oneOf(choices ...string) string {
	if v, ok := n.value.(string); ok && slices.Contains(choices, v) {
		return v
	}
	if len(choices) == 1 {
		n.want("%q", choices[0])
	} else if n.present() {
		n.want("one of %s", strings.Join(choices, ", "))
	}
	return ""
}

// enum returns the position of n among the choices; 0 if n is absent or wrong.
func (n *node) enum(choices ...string) int {
	return max(0, slices.Index(choices, n.oneOf(choices...)))
}

// text reads a string. It returns "" if n is absent or not valid.
func (n *node) text(valid func(string) bool, form string) string {
	if v, ok := n.value.(string); ok && valid(v) {
		return v
	}
	n.want("%s", form)
	return ""
}

const (
	lower  = "abcdefghijklmnopqrstuvwxyz"
	upper  = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	digits = "0123456789"
)

// spelled reports whether s has 1 to most bytes, the first from first and the others from rest.
func spelled(s, first, rest string, most int) bool {
	return s != "" && len(s) <= most && strings.IndexByte(first, s[0]) >= 0 && strings.Trim(s[1:], rest) == ""
}
