package direct

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
)

// A Lifetime says how long a resource's contents are kept.
type Lifetime string

// The lifetimes of workspace.*, prepared.* and state.* resources.
const (
	LifetimeCall     Lifetime = "call"
	LifetimePrepared Lifetime = "prepared"
	LifetimeEngine   Lifetime = "engine"
)

// A scope says which ranks can reach a resource.
type scope string

// The scopes.
const (
	rankLocal scope = "rank_local"
	groupIPC  scope = "group_ipc"
)

// A Resource is a contiguous, uninitialised tensor that the host allocates for a plan.
type Resource struct {
	Name string `json:"name"`
	// DType is the element type as the manifest spells it, such as f32.
	DType       string   `json:"dtype"`
	ElementSize int      `json:"element_size"`
	Alignment   int      `json:"alignment"`
	Lifetime    Lifetime `json:"lifetime"`
	scope       scope
	// Source is the resource's index in [Artifact.Sources].
	Source int `json:"source"`
	// SizedBy lists the sources on which its shape depends, in ascending order.
	SizedBy []int `json:"sized_by,omitempty"`

	extents []extent
	at      *node
}

type extent struct {
	factors []factor
	divisor int64
}

// A factor is a fact of a source, or its bound if source is -1.
type factor struct {
	source int
	op     opcode
	axis   int
	bound  int64
	at     *node
}

const (
	maxResourceBytes = 64 << 30
	maxTotalBytes    = 128 << 30
)

// Shape appends the resource's shape in a call to dst.
func (r *Resource) Shape(dst []int64, args []Arg) ([]int64, error) {
	for _, x := range r.extents {
		product := int64(1)
		for _, f := range x.factors {
			v := f.bound
			if f.source >= len(args) {
				return dst, errArgCount
			} else if f.source >= 0 {
				var ok bool
				if v, ok = read(f.op, &args[f.source], f.axis); !ok {
					return dst, fmt.Errorf("%v: %s", f.at, explainRead(f.op, &args[f.source], f.axis))
				}
				if v < 0 || v > f.bound {
					return dst, fmt.Errorf("%v: the value is %d, outside 0 to the upper_bound %d", f.at, v, f.bound)
				}
			}
			product *= v
		}
		dst = append(dst, ceilDiv(product, x.divisor))
	}
	return dst, nil
}

func (a *Artifact) resourceAt(source int) *Resource {
	for i := range a.Resources {
		if a.Resources[i].Source == source {
			return &a.Resources[i]
		}
	}
	return nil
}

// lifetimeOf returns "" for a name that no resource may have.
func lifetimeOf(name string) Lifetime {
	parts := strings.SplitN(name, ".", 5)
	if len(parts) < 2 || len(parts) > 4 || slices.ContainsFunc(parts, func(s string) bool { return !spelled(s, lower, lower+digits+"_", 64) }) {
		return ""
	}
	return map[string]Lifetime{"workspace": LifetimeCall, "prepared": LifetimePrepared, "state": LifetimeEngine}[parts[0]]
}

func (a *Artifact) decodeResources(items []*node) {
	ofSlot := slices.Clone(a.Sources)
	var total int64
	for _, n := range items {
		if !n.table("name", "dtype", "alignment", "lifetime", "shape", "scope?") {
			continue
		}
		r := Resource{Source: len(a.Sources), at: n}
		r.Name = n.get("name").text(func(s string) bool { return lifetimeOf(s) != "" }, "workspace, prepared or state, then 1 to 3 lowercase identifiers, each after a dot")
		if r.Name == "" {
			continue
		}
		if sourceNamed(a.Sources, r.Name) >= 0 {
			n.get("name").errorf(codeResource, "another resource is named %s", r.Name)
		}
		r.Lifetime = Lifetime(n.get("lifetime").oneOf(string(lifetimeOf(r.Name))))
		r.scope = cmp.Or(scope(n.get("scope").oneOf(string(rankLocal), string(groupIPC))), rankLocal)
		if r.scope == groupIPC && r.Lifetime == LifetimeCall {
			n.get("scope").errorf(codeResource, "a workspace lasts one call, so it cannot be shared across the group")
		}
		r.DType = n.get("dtype").oneOf(storageTypes...)
		r.ElementSize = max(1, typeNamed(r.DType).size)
		r.Alignment = n.get("alignment").alignment(r.ElementSize)

		if size := r.decodeShape(n.get("shape"), ofSlot); size > maxResourceBytes {
			n.get("shape").errorf(codeResource, "at its upper bounds %s takes more than the limit of %d GiB", r.Name, maxResourceBytes>>30)
		} else if total += size; total > maxTotalBytes && total-size <= maxTotalBytes {
			n.errorf(codeResource, "at their upper bounds the resources up to %s take more than the limit of %d GiB", r.Name, maxTotalBytes>>30)
		}
		a.Resources = append(a.Resources, r)
		a.Sources = append(a.Sources, Source{Name: r.Name, Kind: TensorSource, Arg: -1, writable: true})
	}
}

// decodeShape returns the resource's size in bytes at its upper bounds, saturated.
func (r *Resource) decodeShape(shape *node, sources []Source) int64 {
	size := int64(r.ElementSize)
	for _, n := range shape.list(1, maxRank) {
		if !n.table("factors", "divisor?") {
			continue
		}
		x := extent{divisor: n.get("divisor").integer(1, math.MaxInt32)}
		product, fits := int64(1), true
		for _, item := range n.get("factors").list(1, 8) {
			f := r.decodeFactor(item, sources)
			x.factors = append(x.factors, f)
			if fits {
				product, fits = multiply(product, f.bound)
			}
		}
		r.extents = append(r.extents, x)
		if !fits || ceilDiv(product, x.divisor) > math.MaxInt32 {
			n.errorf(codeResource, "at the upper bounds the product must stay below 2^63 and the extent below 2^31")
		} else if size, fits = multiply(size, ceilDiv(product, x.divisor)); !fits {
			size = math.MaxInt64
		}
	}
	slices.Sort(r.SizedBy)
	r.SizedBy = slices.Compact(r.SizedBy)
	return size
}

func (r *Resource) decodeFactor(n *node, sources []Source) factor {
	f := factor{source: -1, bound: 1, at: n}
	if n.has("static") {
		n.table("static")
		f.bound = n.get("static").integer(1, math.MaxInt32)
		return f
	}
	if !n.table("source", "projection", "upper_bound", "axis?") {
		return f
	}
	f.bound = n.get("upper_bound").integer(1, math.MaxInt32)
	if f.source = n.get("source").source(sources); f.source < 0 {
		return f
	}
	r.SizedBy = append(r.SizedBy, f.source)
	var projection string
	switch s, p := sources[f.source], n.get("projection"); {
	case r.Lifetime == LifetimePrepared && s.Arg < 0:
		n.errorf(codeResource, "only the slot's own arguments can size a prepared resource, and %s is not one", s.Name)
	case s.Kind == TensorSource:
		projection = p.oneOf("shape", "numel", "rank")
	case s.scalar.class == intClass:
		projection = p.oneOf("value")
	case s.Kind == GroupSource:
		projection, f.source = p.oneOf("size"), sourceNamed(sources, groupSize)
	default:
		n.errorf(codeResource, "%s is not a tensor, an integer or a group, so it cannot size a resource", s.Name)
	}
	if projection != "" {
		f.axis = n.axis(projection)
	}
	switch projection {
	case "shape":
		f.op = opDim
	case "numel":
		f.op = opNumel
	case "rank":
		f.op = opRank
	default:
		f.op, f.axis = opScalar, int(intClass)
	}
	return f
}
