package native_test

import (
	"fmt"
	"io/fs"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/cacheon-go/cacheon/internal/testing/cudatest"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/verify/native"
	"golang.org/x/tools/txtar"
)

// A plan is a bundle of one row, and the test kernels in each export's image.
type plan struct {
	slot    string
	toml    string
	kernels map[string][]string
	more    fstest.MapFS
}

func (p plan) row(t testing.TB) manifest.Row {
	t.Helper()
	files := fstest.MapFS{
		"manifest.toml": {Data: fmt.Appendf(nil, "bundle_id = 'b'\nabi_version = 'cacheon-op-abi-v0'\n[[ops]]\nslot = %q\nsource = 'k.py'\nentry = 'e'\n%s", p.slot, p.toml)},
		"k.py":          {},
	}
	for name, f := range p.more {
		files[name] = f
	}
	return rowOf(t, files)
}

func rowOf(t testing.TB, files fs.FS) manifest.Row {
	t.Helper()
	b, err := manifest.Load(files)
	if err != nil {
		t.Fatal(err)
	}
	return b.Rows()[0]
}

func workedRow(t testing.TB) manifest.Row {
	t.Helper()
	archive, err := txtar.ParseFile("testdata/worked-silu.txtar")
	if err != nil {
		t.Fatal(err)
	}
	files, err := txtar.FS(archive)
	if err != nil {
		t.Fatal(err)
	}
	return rowOf(t, files)
}

func (p plan) images(rig cudatest.Rig) map[string]native.Image {
	images := map[string]native.Image{}
	for name, kernels := range p.kernels {
		images[name] = native.Image{Data: rig.Source(kernels...)}
	}
	return images
}

// expr spells an expression from reverse Polish notation, such as
// "numel:1 256 ceil_div" or "dim:0:1". The numbers after a name are a binding and an axis.
func expr(rpn string) string {
	var nodes []string
	var stack []int
	for word := range strings.FieldsSeq(rpn) {
		switch part := strings.Split(word, ":"); {
		case word[0] <= '9':
			nodes = append(nodes, "{op='const',value="+word+"}")
		case part[0] == "scalar":
			nodes = append(nodes, "{op='binding_scalar',binding="+part[1]+"}")
		case len(part) == 2:
			nodes = append(nodes, "{op='tensor_"+part[0]+"',binding="+part[1]+"}")
		case len(part) == 3:
			nodes = append(nodes, "{op='tensor_"+part[0]+"',binding="+part[1]+",axis="+part[2]+"}")
		default:
			n := len(stack) - 2
			nodes, stack = append(nodes, fmt.Sprintf("{op=%q,operands=[%d,%d]}", word, stack[n], stack[n+1])), stack[:n]
		}
		stack = append(stack, len(nodes)-1)
	}
	return fmt.Sprintf("{schema='cacheon.cuda-expression-dag.v1',result=%d,nodes=[%s]}", len(nodes)-1, strings.Join(nodes, ","))
}

type param struct {
	size int
	toml string
}

func pointer(binding int) param { return param{8, "kind='pointer',binding=" + strconv.Itoa(binding)} }

func scalar(typ, rpn string) param {
	bits, _ := strconv.Atoi(typ[1:])
	return param{bits / 8, fmt.Sprintf("kind='scalar',scalar_type=%q,expression=%s", typ, expr(rpn))}
}

type launch struct {
	kernel, grid, block string
	params              []param
	more                string // in place of empty attributes
}

// export spells an export. Its sources are tensors, but for those with a cast
// ("input.eps f32"); the stream comes last. Kernels are listed in the order given.
func export(name, keys string, sources []string, kernels []string, launches ...launch) string {
	var bindings, declared []string
	for _, source := range sources {
		if source, cast, ok := strings.Cut(source, " "); ok {
			bindings = append(bindings, fmt.Sprintf("{kind='scalar',source=%q,cast=%q}", source, cast))
		} else {
			bindings = append(bindings, fmt.Sprintf("{kind='tensor',source=%q}", source))
		}
	}
	sizes, spelt := map[string][]string{}, ""
	dims := func(x string) string { return fmt.Sprintf("{x=%s,y=%s,z=%[2]s}", expr(x), expr("1")) }
	for i, l := range launches {
		var params []string
		sizes[l.kernel] = nil
		for _, p := range l.params {
			params, sizes[l.kernel] = append(params, fmt.Sprintf("{size=%d,%s}", p.size, p.toml)), append(sizes[l.kernel], strconv.Itoa(p.size))
		}
		if l.more == "" {
			l.more = "attributes={}\nshared_mem_bytes=" + expr("0")
		}
		spelt += fmt.Sprintf("[[ops.aot_exports.device_plan.launches]]\nordinal=%d\nkernel=%q\nstream_binding=%d\ngrid=%s\nblock=%s\nparameters=[%s]\n%s\n",
			i, l.kernel, len(sources), dims(l.grid), dims(l.block), strings.Join(params, ","), l.more)
	}
	for _, k := range kernels {
		declared = append(declared, fmt.Sprintf("{name=%q,parameter_sizes=[%s]}", k, strings.Join(sizes[k], ",")))
	}
	return fmt.Sprintf("[[ops.aot_exports]]\nprovider='cutlass.cute.cubin.v1'\nname=%q\nfactory='f'\nprofile_inputs=[]\n%s\nbindings=[%s,{kind='stream',source='stream.current'}]\n"+
		"[ops.aot_exports.device_plan]\nschema='cacheon.device-launch-plan.v1'\nkernels=[%s]\n%s", name, keys, strings.Join(bindings, ","), strings.Join(declared, ","), spelt)
}

func resource(name, lifetime, dtype string, alignment int, factor string) string {
	return fmt.Sprintf("[[ops.artifact_resources]]\nname=%q\nlifetime=%q\ndtype=%q\nalignment=%d\nshape=[{factors=[%s]}]\n", name, lifetime, dtype, alignment, factor)
}

func extentOf(source string) string {
	return fmt.Sprintf("{source=%q,projection='shape',axis=0,upper_bound=2000000000}", source)
}

const rmsnormSlot = "norm.rmsnorm"

// twoPass is an rmsnorm of two kernels that share a workspace, which must be zeroed.
func twoPass(prelaunch string) plan {
	rows, d, width := "numel:0 numel:1 floor_div", scalar("i32", "numel:1"), scalar("i32", "element_size:0")
	kernels := []string{"normalise", "square_sum"}
	return plan{slot: rmsnormSlot, kernels: map[string][]string{"both": kernels}, toml: resource("workspace.sums", "call", "f32", 16, "{source='input.x',projection='numel',upper_bound=2000000000}") +
		export("both", prelaunch, []string{"input.x", "input.weight", "output.out", "input.eps f32", "workspace.sums"}, kernels,
			launch{"square_sum", rows, "64", []param{pointer(0), pointer(4), d, width}, ""},
			launch{"normalise", rows, "64", []param{pointer(0), pointer(1), pointer(4), pointer(2), scalar("f32", "scalar:3"), d, width}, ""})}
}

const zeroSums = "prelaunch=[{op='fill',target='workspace.sums',value=0.0}]"

// boxes is a float32 silu that reads x through a tensor map.
func boxes() plan {
	tma := param{128, fmt.Sprintf("kind='tma_descriptor',tma={binding=0,element_type='f32',interleave='none',swizzle='none',l2_promotion='l2_128b',oob_fill='zero',"+
		"global_dims=[%s],global_strides=[],box_dims=[%s],element_strides=[%s]}", expr("numel:0"), expr("256"), expr("1"))}
	return plan{slot: siluSlot, kernels: map[string][]string{"boxes": {"gate_boxes"}}, toml: export("boxes", "", []string{"input.x", "output.out"}, []string{"gate_boxes"},
		launch{"gate_boxes", "dim:1:0 dim:1:1 252 ceil_div mul", "252", []param{tma, pointer(1), scalar("i32", "dim:1:1")}, ""})}
}

// siluAnd is a silu in any dtype, launched in clusters, and then a peek or poke
// at an offset from a binding: x, out, or a workspace of 64 bytes.
func siluAnd(kernel string, binding int, offset string) plan {
	params := []param{pointer(binding), scalar("i64", offset)}
	if kernel == "peek" {
		params = append(params, scalar("u64", "0"))
	}
	clusters := fmt.Sprintf("attributes={cluster_scheduling='spread',priority=-1}\nshared_mem_bytes=%s\ncluster={x=%s,y=%s,z=%[3]s}", expr("65536"), expr("2"), expr("1"))
	kernels := []string{kernel, "silu"}
	return plan{slot: siluSlot, kernels: map[string][]string{"e": kernels}, toml: resource("workspace.w", "call", "u8", 1, "{static=64}") +
		export("e", "", []string{"input.x", "output.out", "workspace.w"}, kernels,
			launch{"silu", "numel:1 512 ceil_div 2 mul", "256", []param{pointer(0), pointer(1), scalar("i64", "numel:1"), scalar("i32", "dim:1:1"), scalar("i32", "element_size:0")}, clusters},
			launch{kernel, "1", "1", params, ""})}
}

// mark is a step that appends id to the log at that address, and binds the sources.
func mark(name, keys string, log uint64, id int, sources ...string) string {
	return export(name, keys, sources, []string{"mark"},
		launch{"mark", "1", "1", []param{scalar("u64", strconv.FormatUint(log, 10)), scalar("u32", strconv.Itoa(id)), pointer(0)}, ""})
}
