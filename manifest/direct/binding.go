package direct

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
)

// maxRank is the most axes that a tensor may have where a plan reads it.
const maxRank = 16

// A binding is one entry of an export's bindings, or a dynamic leaf of an aggregate.
type binding struct {
	kind, projection string
	source           int // -1 for an aggregate
	peer             int // the peer_resource, or -1
	cast             scalarType
	axis             int
	align            int
	unsqueeze        []int
	leaves           []binding
	at               *node

	value  reg  // a scalar's value or a pointer's address, once compiled
	passed bool // its address reaches a kernel
}

// exposes reports whether the binding gives kernels access to the source's memory.
func (b *binding) exposes(source int) bool {
	return b.peer == source || b.source == source && (b.kind == "tensor" || b.projection == "device_ptr")
}

// projections returns what a binding of the kind can take from a source.
func projections(kind string, source SourceKind) []string {
	switch kind + " of " + string(source) {
	case "tensor of tensor":
		return []string{"descriptor"}
	case "pointer of tensor":
		return []string{"device_ptr"}
	case "pointer of group":
		return []string{"native_handle", "peer_ptr_table"}
	case "scalar of scalar":
		return []string{"value"}
	case "scalar of tensor":
		return []string{"shape", "stride", "numel", "rank", "storage_offset"}
	case "scalar of group":
		return []string{"rank", "size"}
	case "stream of stream", "group of group":
		return []string{"identity"}
	}
	return nil
}

func (a *Artifact) decodeBinding(e *Export, n *node) binding {
	b := binding{source: -1, peer: -1, at: n}
	b.kind = n.variant("kind", "tensor", "pointer", "scalar", "stream", "group", "aggregate")
	switch b.kind {
	case "":
		return b
	case "aggregate":
		e.decodeAggregate(&b)
		return b
	case "tensor":
		n.table("kind", "source", "projection?", "unsqueeze?", "assumed_align?", "leading_dim?")
		for _, item := range n.get("unsqueeze").list(0, 8) {
			b.unsqueeze = append(b.unsqueeze, item.int(-maxRank, maxRank))
		}
		n.get("leading_dim").int(0, maxRank)
		b.align = n.get("assumed_align").alignment(1)
	case "pointer":
		n.table("kind", "source", "projection", "assumed_align?", "peer_resource?")
		b.align = n.get("assumed_align").alignment(1)
	case "scalar":
		n.table("kind", "source", "cast", "projection?", "axis?")
		b.cast = typeNamed(n.get("cast").oneOf(castTypes...))
	default:
		n.table("kind", "source", "projection?")
	}
	if b.source = e.use(n.get("source")); b.source < 0 {
		return b
	}
	s := e.sources[b.source]
	if n.has("assumed_align") {
		a.Sources[b.source].AssumedAlign = max(s.AssumedAlign, b.align)
	}
	choices := projections(b.kind, s.Kind)
	if choices == nil {
		n.errorf(codeBinding, "%s is a %s, and cannot be bound as a %s", s.Name, s.Kind, b.kind)
		return b
	}
	if !e.project(&b, choices) || b.kind != "pointer" {
		return b
	}
	e.NeedsGroup = e.NeedsGroup || s.Kind == GroupSource
	if peer := n.get("peer_resource"); peer.present() != (b.projection == "peer_ptr_table") {
		n.errorf(codeBinding, "peer_resource and the projection peer_ptr_table go together")
	} else if b.peer = e.use(peer); b.peer >= 0 {
		if r := a.resourceAt(b.peer); r == nil || r.scope != groupIPC {
			peer.errorf(codeBinding, "%s is not a resource of scope %s", e.sources[b.peer].Name, groupIPC)
		}
	}
	return b
}

// project reads a binding's projection and axis, and checks its cast.
func (e *Export) project(b *binding, choices []string) bool {
	n, s := b.at, e.sources[b.source]
	switch {
	case n.has("projection"):
		b.projection = n.get("projection").oneOf(choices...)
	case b.kind == "scalar" && s.Kind != ScalarSource:
		n.errorf(codeBinding, "a scalar taken from %s needs a projection: %s", s.Name, strings.Join(choices, ", "))
	case b.kind != "pointer":
		b.projection = choices[0]
	}
	if b.projection == "" {
		return false
	}
	if b.kind == "scalar" {
		b.axis = n.axis(b.projection)
		if have := cmp.Or(s.scalar.class, intClass); b.cast.class != noClass && b.cast.class != have {
			n.get("cast").errorf(codeBinding, "the %s of %s is %v, and cannot be cast to %s", b.projection, s.Name, have, b.cast.name)
		}
	}
	return true
}

// axis reads the axis of a table, which has one exactly if its projection needs one.
func (n *node) axis(projection string) int {
	if need := projection == "shape" || projection == "stride"; need && !n.has("axis") {
		n.errorf(codeKey, "axis is missing, and the projection %s needs one", projection)
	} else if !need && n.has("axis") {
		n.get("axis").errorf(codeKey, "the projection %s takes no axis", projection)
	}
	return n.get("axis").int(0, maxRank-1)
}

func (e *Export) decodeAggregate(b *binding) {
	n := b.at
	n.table("kind", "cast", "component_cast", "components", "projection?")
	n.get("projection").oneOf("tuple")
	n.get("cast").oneOf("Shape", "Coord", "Tile", "IntTuple", "Stride")
	cast := n.get("component_cast").oneOf("i32", "i64")
	if cast == "" {
		return
	}
	count := 0
	var walk func(list *node, depth int)
	walk = func(list *node, depth int) {
		for _, item := range list.list(1, 16) {
			if _, nested := item.value.([]any); !nested {
				count++
				e.decodeLeaf(b, item, cast)
			} else if depth < 4 {
				walk(item, depth+1)
			} else {
				item.errorf(codeBinding, "components nest at most 4 lists deep")
			}
		}
	}
	walk(n.get("components"), 1)
	if count > 32 || len(b.leaves) > 16 {
		n.get("components").errorf(codeBinding, "%d leaves, %d of them dynamic; the limits are 32 and 16", count, len(b.leaves))
	}
}

func (e *Export) decodeLeaf(aggregate *binding, n *node, cast string) {
	if n.has("static") {
		n.table("static")
		n.get("static").integer(math.MinInt64, math.MaxInt64)
		return
	}
	if !n.table("source", "projection", "cast", "axis?") {
		return
	}
	leaf := binding{kind: "scalar", source: e.use(n.get("source")), peer: -1, cast: typeNamed(n.get("cast").oneOf(cast)), at: n}
	if leaf.source < 0 {
		return
	}
	switch s := e.sources[leaf.source]; s.Kind {
	case TensorSource:
		e.project(&leaf, []string{"shape", "stride"})
	case ScalarSource:
		e.project(&leaf, []string{"value"})
	default:
		n.errorf(codeBinding, "a component comes from a tensor or an integer scalar, and %s is a %s", s.Name, s.Kind)
	}
	aggregate.leaves = append(aggregate.leaves, leaf)
}

func (e *Export) checkProviderRequirements(n *node) {
	var want []map[string]any
	for _, projection := range projections("pointer", GroupSource) {
		if i := slices.IndexFunc(e.bindings, func(b binding) bool { return b.projection == projection }); i >= 0 {
			source := e.sources[e.bindings[i].source].Name
			want = append(want, map[string]any{"source": source, "projection": projection, "capability": "group." + projection + ".v1"})
		}
	}
	n.restates(want, codeBinding)
}

// restates checks an optional list of tables that declares nothing new: if present, it
// must equal what the rest of the export implies.
func (n *node) restates(want []map[string]any, code string) {
	got, ok := n.value.([]any)
	if !n.present() || ok && slices.EqualFunc(got, want, sameStrings) {
		return
	}
	spelled := make([]string, len(want))
	for i, table := range want {
		var pairs []string
		for key, v := range table {
			pairs = append(pairs, fmt.Sprintf("%s = %q", key, v))
		}
		slices.Sort(pairs)
		spelled[i] = "{" + strings.Join(pairs, ", ") + "}"
	}
	n.errorf(code, "leave this out, or write exactly [%s]", strings.Join(spelled, ", "))
}

func sameStrings(got any, want map[string]any) bool {
	table, _ := got.(map[string]any)
	for key, v := range want {
		if table[key] != v {
			return false
		}
	}
	return len(table) == len(want)
}

// compileBinding emits what the validator checks of a binding on each call,
// whether or not a launch reads it.
func (c *compiler) compileBinding(b *binding) {
	switch {
	case b.kind == "aggregate":
		for i := range b.leaves {
			c.compileBinding(&b.leaves[i])
		}
	case b.kind == "scalar":
		b.value = c.projectScalar(b)
		c.fits(b.value, b.cast, b.at)
	case b.exposes(b.source):
		b.value = c.load(opAddress, b.source, 0, intClass, b.at)
		c.multipleOf(b.value, c.int(int64(b.align)), "the address", b.at)
		if len(b.unsqueeze) > 0 {
			c.views = append(c.views, view{b.source, b.unsqueeze, b.at})
			b.value.view = len(c.views)
		}
	}
}

func (c *compiler) projectScalar(b *binding) reg {
	source := b.source
	switch s := c.export.sources[source]; {
	case s.Kind == ScalarSource:
		return c.load(opScalar, source, int(s.scalar.class), s.scalar.class, b.at)
	case s.Kind == GroupSource:
		return c.load(opScalar, sourceNamed(c.export.sources, "group."+b.projection), int(intClass), intClass, b.at)
	}
	op := map[string]opcode{"shape": opDim, "stride": opStride, "numel": opNumel, "rank": opRank, "storage_offset": opStorageOffset}[b.projection]
	return c.load(op, source, b.axis, intClass, b.at)
}

// binding returns the binding that n indexes if it is of one of the kinds, or nil.
func (c *compiler) binding(n *node, kinds ...string) *binding {
	bindings := c.export.bindings
	i, ok := n.value.(int64)
	if !ok || i < 0 || i >= int64(len(bindings)) {
		n.want("the index of a binding, from 0 to %d", len(bindings)-1)
		return nil
	}
	b := &bindings[i]
	if !slices.Contains(kinds, b.kind) {
		n.errorf(codeLaunch, "binding %d is of kind %s; want %s", i, b.kind, strings.Join(kinds, " or "))
		return nil
	}
	return b
}

// measure reads a fact of a tensor binding, as its unsqueeze leaves it.
func (c *compiler) measure(op opcode, b *binding, axis int, at *node) reg {
	source := b.source
	if b.value.view > 0 {
		source = -b.value.view
	}
	c.within(c.load(opRank, source, 0, intClass, b.at), 1, maxRank, "the tensor's rank", b.at)
	return c.load(op, source, axis, intClass, at)
}

// address returns the address that the binding at n passes to a kernel.
func (c *compiler) address(n *node, kinds ...string) reg {
	b := c.binding(n, kinds...)
	if b == nil {
		return reg{}
	}
	b.passed = true
	if b.kind == "tensor" {
		return c.measure(opAddress, b, 0, n)
	}
	return b.value
}
