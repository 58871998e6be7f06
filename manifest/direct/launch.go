package direct

import (
	"math"
	"slices"
	"strings"
)

const (
	planSchema = "cacheon.device-launch-plan.v1"
	// maxParameterBytes is CUDA's limit on the parameters of one kernel.
	maxParameterBytes = 32764
)

// A launch is the compiled form of one entry of a device plan's launches.
type launch struct {
	kernel               int
	grid, block, cluster [3]reg
	sharedMem            reg
	attributes           []Attribute
	parameters           []parameter
}

func isKernelName(s string) bool {
	return spelled(s, lower+upper+"_.$", lower+upper+digits+"_.$@", 4096)
}

func (e *Export) decodeDevicePlan(n *node) {
	if !n.table("schema", "kernels", "launches") {
		return
	}
	n.get("schema").oneOf(planSchema)
	before := n.report.errors
	for _, item := range n.get("kernels").list(1, 1024) {
		item.table("name", "parameter_sizes")
		k := Kernel{Name: item.get("name").text(isKernelName, "a CUDA symbol of up to 4096 characters"), ParameterSizes: []int{}}
		for _, size := range item.get("parameter_sizes").list(0, 256) {
			k.ParameterSizes = append(k.ParameterSizes, size.int(1, maxParameterBytes))
		}
		if i := len(e.Kernels) - 1; i >= 0 && k.Name != "" && k.Name <= e.Kernels[i].Name {
			item.errorf(codeLaunch, "kernels must be distinct and sorted by name, but %.80q follows %.80q", k.Name, e.Kernels[i].Name)
		}
		e.Kernels = append(e.Kernels, k)
	}
	if n.report.errors > before || len(e.Kernels) == 0 {
		return
	}

	c := newCompiler(e)
	for i := range e.bindings {
		c.compileBinding(&e.bindings[i])
	}
	for _, item := range n.get("launches").list(1, 256) {
		e.launches = append(e.launches, c.launch(item))
	}
	if e.NeedsGroup {
		e.at.warnf(codeNeverRuns, "the stock validator has no native handle or peer table for a group, and does not admit a plan that needs one")
	}
}

func (c *compiler) launch(n *node) launch {
	var l launch
	if !n.table("ordinal", "kernel", "grid", "block", "cluster?", "shared_mem_bytes", "parameters", "stream_binding", "attributes") {
		return l
	}
	before := n.report.errors
	n.get("ordinal").int(n.index, n.index)
	c.binding(n.get("stream_binding"), "stream")
	l.grid = c.extents(n.get("grid"), math.MaxUint32)
	l.block = c.extents(n.get("block"), 1024)
	c.volume(l.block, 1024, n.get("block"))
	if cluster := n.get("cluster"); cluster.present() {
		l.cluster = c.extents(cluster, 32)
		c.volume(l.cluster, 32, cluster)
		for i := range l.cluster {
			c.multipleOf(l.grid[i], l.cluster[i], "the grid's extent", cluster)
		}
	}
	shared := n.get("shared_mem_bytes")
	l.sharedMem = c.within(c.expression(shared), 0, 1<<20, "the size", shared)
	l.attributes = c.attributes(n.get("attributes"), n.has("cluster"))

	sizes, total := []int{}, 0
	for _, item := range n.get("parameters").list(0, 256) {
		p := c.parameter(item)
		l.parameters, sizes, total = append(l.parameters, p), append(sizes, p.size), total+p.size
	}
	if total > maxParameterBytes {
		c.never(n.get("parameters"), "the parameters take %d bytes, and CUDA allows %d", total, maxParameterBytes)
	}

	kernel := n.get("kernel")
	name, _ := kernel.value.(string)
	var found bool
	l.kernel, found = slices.BinarySearchFunc(c.export.Kernels, name, func(k Kernel, name string) int { return strings.Compare(k.Name, name) })
	if !found {
		kernel.want("the name of one of the plan's kernels")
	} else if want := c.export.Kernels[l.kernel].ParameterSizes; n.report.errors == before && n.has("parameters") && !slices.Equal(sizes, want) {
		n.get("parameters").errorf(codeLaunch, "the sizes are %v, but kernel %.80q declares %v", sizes, name, want)
	}
	return l
}

func (c *compiler) extents(n *node, most int64) (extents [3]reg) {
	if n.table("x", "y", "z") {
		for i, axis := range []string{"x", "y", "z"} {
			item := n.get(axis)
			extents[i] = c.within(c.expression(item), 1, most, "the extent", item)
		}
	}
	return extents
}

func (c *compiler) volume(extents [3]reg, most int64, at *node) {
	// The constant extents come first, so that they are judged alone.
	slices.SortStableFunc(extents[:], func(a, b reg) int { return int(boolBits(b.constant) - boolBits(a.constant)) })
	product := extents[0]
	for _, r := range extents[1:] {
		product = c.within(c.apply(opMul, intClass, note{at, "the product"}, product, r), 1, most, "the volume", at)
	}
}

// An Attribute is a launch attribute, as the driver numbers it (CUlaunchAttributeID).
type Attribute struct {
	ID    int32 `json:"id"`
	Value int32 `json:"value"`
}

func (c *compiler) attributes(n *node, hasCluster bool) []Attribute {
	if !n.table("cluster_scheduling?", "cooperative?", "programmatic_stream_serialization?", "priority?", "portable_cluster_mode?", "shared_memory_mode?") {
		return nil
	}
	var list []Attribute
	enum := func(id int32, key string, needsCluster bool, choices ...string) {
		if item := n.get(key); item.present() {
			list = append(list, Attribute{id, int32(item.enum(choices...))})
			if needsCluster && !hasCluster {
				c.never(item, "the launch has no cluster")
			}
		}
	}
	enum(5, "cluster_scheduling", true, "default", "spread", "load_balancing")
	if n.get("cooperative").bool() {
		list = append(list, Attribute{2, 1})
	}
	if n.get("programmatic_stream_serialization").bool() {
		list = append(list, Attribute{6, 1})
	}
	if n.has("priority") {
		list = append(list, Attribute{8, int32(n.get("priority").integer(math.MinInt32, math.MaxInt32))})
	}
	enum(17, "portable_cluster_mode", true, "default", "require_portable", "allow_non_portable")
	enum(18, "shared_memory_mode", false, "default", "require_portable", "allow_non_portable")
	return list
}
