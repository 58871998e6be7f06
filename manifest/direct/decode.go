package direct

import (
	"cmp"
	"math"
	"math/big"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/text/pyast"
	"github.com/cacheon-go/cacheon/problem"
)

// A Row is one [[ops]] table of a manifest.
type Row struct {
	// Slot supplies the arguments that plans can name.
	Slot catalog.Slot
	// Table holds generic TOML values: map[string]any, []any, string, bool,
	// int64 and float64, and *big.Int for an integer beyond int64.
	Table map[string]any
	// Place, if set, returns the place of a key below the row, such as
	// "aot_exports", "0", "name", or one of line 0 if it does not know.
	Place func(path ...string) problem.Place
}

// Decode reads the row's aot_exports and artifact_resources. The artifact is
// nil if the row declares neither or some problem is an error. A row that
// specialises must also pass [Artifact.CheckCapabilities].
func Decode(row Row) (*Artifact, problem.List) {
	r := &report{place: row.Place}
	a := decodeRow(&node{value: row.Table, report: r}, row.Slot)
	if r.errors > 0 {
		// Warnings about a half-read row would mislead.
		return nil, r.problems.Errors()
	}
	return a, r.problems
}

func decodeRow(op *node, slot catalog.Slot) *Artifact {
	resources, exports := op.get("artifact_resources").list(0, 32), op.get("aot_exports").list(0, 16)
	switch {
	case op.report.errors > 0 || len(resources)+len(exports) == 0:
		return nil
	case len(exports) == 0:
		op.get("artifact_resources").errorf(codeRow, "resources need an entry in aot_exports that uses them")
		return nil
	case len(slot.Args) == 0 || len(slot.PrepareArgs) > 0:
		op.get("aot_exports").errorf(codeRow, "slot %.80q has no call ABI, so it takes no launch plans", slot.ID)
		return nil
	}
	for _, key := range []string{"prepare", "setup", "base_kernel", "override_point", "cuda_sources"} {
		n := op.get(key)
		if items, ok := n.value.([]any); n.present() && !(ok && len(items) == 0 && key == "cuda_sources") {
			n.errorf(codeRow, "not allowed in a row with aot_exports, which runs no bundle code on the host")
		}
	}

	a := &Artifact{Sources: slotSources(slot)}
	a.decodeResources(resources)
	var all []*Export
	for _, n := range exports {
		e := a.decodeExport(n)
		if e.Name != "" && slices.ContainsFunc(all, func(other *Export) bool { return other.Name == e.Name }) {
			n.get("name").errorf(codeRow, "another export of this row is named %q", e.Name)
		}
		all = append(all, e)
	}
	if op.report.errors == 0 {
		a.formPlans(all)
	}
	return a
}

const (
	groupRank = "group.rank"
	groupSize = "group.size"
)

func slotSources(slot catalog.Slot) []Source {
	var sources []Source
	implicit := []Source{{Name: "stream.current", Kind: StreamSource, Arg: -1}}
	for i, arg := range slot.Args {
		name := cmp.Or(arg.PlanName, arg.Name)
		s := Source{Name: "input." + name, Kind: TensorSource, Arg: i}
		switch arg.Kind {
		case catalog.Output:
			s.Name, s.writable = "output."+name, true
		case catalog.Scalar:
			s.Kind, s.scalar, s.field = ScalarSource, typeNamed(string(arg.Type)), arg.Field
		case catalog.Group:
			s.Name, s.Kind = "group.current", GroupSource
			implicit = append(implicit,
				Source{Name: groupRank, Kind: ScalarSource, Arg: -1, scalar: typeNamed("i32"), field: "rank"},
				Source{Name: groupSize, Kind: ScalarSource, Arg: -1, scalar: typeNamed("i32"), field: "world_size"})
		}
		sources = append(sources, s)
	}
	return append(sources, implicit...)
}

// in reports whether the source's name starts with the word and a dot.
func (s Source) in(word string) bool {
	first, _, _ := strings.Cut(s.Name, ".")
	return first == word
}

func sourceNamed(sources []Source, name string) int {
	return slices.IndexFunc(sources, func(s Source) bool { return s.Name == name })
}

// source returns the index of the source that n names, or -1.
func (n *node) source(sources []Source) int {
	name, _ := n.value.(string)
	i := sourceNamed(sources, name)
	if i < 0 && n.present() {
		names := make([]string, len(sources))
		for i, s := range sources {
			names[i] = s.Name
		}
		n.errorf(codeSource, "%s is not one of %s", describe(n.value), strings.Join(names, ", "))
	}
	return i
}

var (
	roles         = []string{string(Init), string(Prepare), string(Reset), string(Run), string(Destroy)}
	profileInputs = []string{
		"max_active_clusters.cluster_size_1", "max_active_clusters.cluster_size_2", "max_active_clusters.cluster_size_4",
		"max_active_clusters.cluster_size_8", "max_active_clusters.cluster_size_16",
	}
)

func isExportName(s string) bool { return spelled(s, lower+digits, lower+digits+"._-", 64) }

func isFactory(s string) bool {
	return spelled(s, lower+upper+"_", lower+upper+digits+"_", 128) && !pyast.IsKeyword(s)
}

func (a *Artifact) decodeExport(n *node) *Export {
	e := &Export{sources: a.Sources, at: n}
	if !n.table("provider", "name", "factory", "profile_inputs", "bindings", "device_plan", "plan?", "role?", "step?", "prelaunch?",
		"specializes?", "provider_capability_requirements?", "specialization_capability_requirements?") {
		return e
	}
	const nameForm = "up to 64 of a-z, 0-9, '.', '_' and '-', starting with a letter or digit"
	n.get("provider").oneOf(provider)
	e.Name = n.get("name").text(isExportName, nameForm)
	e.plan = cmp.Or(n.get("plan").text(isExportName, nameForm), "default")
	e.Factory = n.get("factory").text(isFactory, "an ASCII Python identifier of up to 128 characters that is not a keyword")
	e.Role = cmp.Or(Role(n.get("role").oneOf(roles...)), Run)
	e.Step = n.get("step").int(0, 255)
	var seen []string
	for _, item := range n.get("profile_inputs").list(0, len(profileInputs)) {
		input := item.oneOf(profileInputs...)
		if input != "" && slices.Contains(seen, input) {
			item.errorf(codeValue, "%s is listed twice", input)
		}
		seen = append(seen, input)
	}

	before := n.report.errors
	for _, item := range n.get("bindings").list(1, 64) {
		e.bindings = append(e.bindings, a.decodeBinding(e, item))
	}
	// A device plan names bindings by index, so it can only be read against sound ones.
	if n.report.errors == before && len(e.bindings) > 0 {
		e.checkProviderRequirements(n.get("provider_capability_requirements"))
		e.decodeDevicePlan(n.get("device_plan"))
	}
	for _, item := range n.get("prelaunch").list(0, 16) {
		e.decodeFill(item)
	}
	e.decodeSpecializes(n.get("specializes"), n.get("specialization_capability_requirements"))
	slices.Sort(e.Uses)
	e.Uses = slices.Compact(e.Uses)
	return e
}

// use returns the source that n names, or -1, and checks that the export's role may name it.
func (e *Export) use(n *node) int {
	i := n.source(e.sources)
	if i < 0 {
		return i
	}
	switch s := e.sources[i]; {
	case e.Role != Run && (s.in("input") || s.in("output")):
		n.errorf(codeLifecycle, "only a run step may name %s, and this step's role is %s", s.Name, e.Role)
	case e.Role == Init && s.in("prepared"):
		n.errorf(codeLifecycle, "an init step may not name %s, which does not exist until prepare", s.Name)
	}
	e.Uses = append(e.Uses, i)
	return i
}

func (e *Export) decodeFill(n *node) {
	if !n.table("op", "target", "value") {
		return
	}
	n.get("op").oneOf("fill")
	f := Fill{Source: e.use(n.get("target"))}
	if f.Source >= 0 && !e.sources[f.Source].writable {
		n.get("target").errorf(codeSource, "%s cannot be filled; only outputs and resources can", e.sources[f.Source].Name)
	}
	value := n.get("value")
	switch v := value.value.(type) {
	case string:
		f.Value = Float([]float64{math.Inf(-1), math.Inf(1), math.NaN()}[value.enum("-inf", "+inf", "nan")])
	case *big.Int:
		if v.IsUint64() {
			f.Value = Value{uintClass, int64(v.Uint64())}
		}
	default:
		f.Value = scalarValue(v)
	}
	if f.Value.class == noClass {
		value.want(`a bool, a 64-bit integer, a finite float, "-inf", "+inf" or "nan"`)
	}
	e.Fills = append(e.Fills, f)
}

// scalarValue returns the zero Value unless v is a bool, an int64 or a finite float.
func scalarValue(v any) Value {
	switch v := v.(type) {
	case bool:
		return Bool(v)
	case int64:
		return Int(v)
	case float64:
		if finite(v) {
			return Float(v)
		}
	}
	return Value{}
}
