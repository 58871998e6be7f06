package compile

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify"
)

// A Kernel is one kernel in one configuration, and what it takes of the GPU. Triton
// compiles it again for sizes that are 1 or multiples of 16; the heaviest of those is given.
type Kernel struct {
	Name string `json:"name"`
	// Config holds a Triton kernel's constants, warps and stages, or another kernel's mangled name.
	Config string `json:"config,omitempty"`
	// Compiler is "triton", "cute", "nvcc" or "nvrtc", or empty for a CUBIN that was given.
	Compiler string `json:"compiler,omitempty"`
	Path     string `json:"path,omitempty"`
	Line     int    `json:"line,omitempty"`

	// Registers, Spills and Local are for each thread. Spills is the bytes that it stores
	// for want of registers, and Local is its whole stack, which also holds indexed arrays.
	Registers int `json:"registers"`
	Spills    int `json:"spill_bytes"`
	Local     int `json:"local_bytes"`
	// Shared is for each block. For Triton and CuTe DSL it includes what the launch asks for.
	Shared      int `json:"shared_bytes"`
	SharedLimit int `json:"shared_limit"`
	// Threads is the size of a block, or 0 if only the launch decides it.
	Threads int `json:"threads"`
	// Occupancy is the share of a multiprocessor's warps that can be resident, at the
	// best size of block if Threads is 0. It is 0 if the kernel cannot be launched.
	Occupancy float64 `json:"occupancy"`
	// Probe means that no shape of the validator's needs this configuration.
	Probe bool `json:"probe,omitempty"`

	// Code is shared by the kernels that were compiled together.
	Code *Code `json:"-"`
}

// Code is what a compiler made. SASS is set only under [Options.SASS].
type Code struct {
	CUBIN     []byte
	PTX, SASS string
}

// A Unit is the result of one compilation, as a worker sends it. Its fields are those of [Kernel] and [Code].
type Unit struct {
	Compiler, Config, Path string
	Line                   int
	CUBIN                  []byte
	PTX                    string
	// Shared is what each launch asks for, beyond the CUBIN's own.
	Shared int
	// Asked is the same for each of several kernels, by its symbol.
	Asked map[string]int
	// Log is what ptxas -v printed. Spills are known only from it.
	Log   string
	Probe bool `json:"-"`
}

var spillLine = regexp.MustCompile(`Function properties for (\S+)\n.*?(\d+) bytes spill stores`)

// Add puts the kernels of a unit in the report.
func (r *Report) Add(u Unit) {
	c, err := readCUBIN(u.CUBIN)
	if err != nil {
		r.incomplete(u.Path, u.Line, "the machine code cannot be read: %v", err)
		return
	}
	spills := map[string]int{}
	for _, match := range spillLine.FindAllStringSubmatch(u.Log, -1) {
		spills[match[1]], _ = strconv.Atoi(match[2])
	}
	m, code := multiprocessorOf(c.capability), &Code{CUBIN: u.CUBIN, PTX: u.PTX}
	for _, f := range c.functions {
		k := Kernel{
			Name: plainName(f.name), Config: u.Config[:min(len(u.Config), 1000)], Compiler: u.Compiler, Path: u.Path, Line: max(u.Line, 0),
			Registers: f.registers, Spills: spills[f.name], Local: f.local, Threads: f.threads,
			Shared: f.shared + min(max(u.Shared, u.Asked[f.name], 0), 1<<30), SharedLimit: m.sharedLimit(), Probe: u.Probe, Code: code,
		}
		if k.Name != f.name || u.Compiler == "cute" {
			k.Config = f.name
		}
		k.Occupancy = m.occupancy(k.Threads, k.Registers, k.Shared)
		r.Kernels = append(r.Kernels, k)
	}
}

var mangledPart = regexp.MustCompile(`^(?:_ZN?)?L?(\d{1,4})`)

// plainName returns a kernel's name without its namespaces and arguments.
func plainName(symbol string) string {
	name, nested := symbol, strings.HasPrefix(symbol, "_ZN")
	for rest := symbol; strings.HasPrefix(symbol, "_Z"); {
		match := mangledPart.FindStringSubmatch(rest)
		if match == nil {
			break
		}
		length, _ := strconv.Atoi(match[1])
		if rest = rest[len(match[0]):]; length > len(rest) {
			break
		}
		if name, rest = rest[:length], rest[length:]; !nested {
			break
		}
	}
	return name
}

// weigh keeps one entry for each configuration, refuses each that does not fit, and warns of each kernel that spills.
func (r *Report) weigh() {
	rank := map[bool]int{true: 1}
	identity := func(a, b Kernel) int {
		return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Name, b.Name), cmp.Compare(len(a.Config), len(b.Config)), cmp.Compare(a.Config, b.Config))
	}
	slices.SortStableFunc(r.Kernels, func(a, b Kernel) int {
		return cmp.Or(identity(a, b), rank[a.Probe]-rank[b.Probe], b.Spills-a.Spills, b.Shared-a.Shared, b.Registers-a.Registers)
	})
	r.Kernels = slices.CompactFunc(r.Kernels, func(a, b Kernel) bool { return identity(a, b) == 0 })

	for _, k := range r.Kernels {
		if k.Shared > k.SharedLimit && k.Compiler != "triton" { // Triton refuses these itself, unless its tuner can pass over them
			p := problem.Errorf(string(verify.FaultCompile), "%s needs %d bytes of shared memory, and %s has %d", k.Name, k.Shared, r.Architecture, k.SharedLimit)
			r.Problems = append(r.Problems, p.At(k.Path, k.Line))
		}
	}

	// Spills at a probe's size cost nothing in the arena.
	spilling := slices.DeleteFunc(slices.Clone(r.Kernels), func(k Kernel) bool { return k.Spills == 0 || k.Probe || k.Occupancy == 0 })
	slices.SortStableFunc(spilling, func(a, b Kernel) int { return b.Spills - a.Spills })
	warned := map[[2]string]bool{}
	for _, k := range spilling {
		if key := [2]string{k.Path, k.Name}; !warned[key] {
			warned[key] = true
			p := problem.Warnf("register_spills", "%s spills %d bytes of registers in each thread, with %d in use", strings.TrimSpace(k.Name+" "+k.Config), k.Spills, k.Registers)
			r.Problems = append(r.Problems, p.At(k.Path, k.Line).WithFix("Spilled values go through device memory. Give each thread less: smaller tiles, or more warps."))
		}
	}
}

// disassemble sets the SASS of each kernel.
func (r *Report) disassemble(ctx context.Context, opts Options) error {
	var codes []*Code
	var cubins [][]byte
	for _, k := range r.Kernels {
		if !slices.Contains(codes, k.Code) {
			codes, cubins = append(codes, k.Code), append(cubins, k.Code.CUBIN)
		}
	}
	if !opts.SASS || codes == nil {
		return nil
	}
	texts, err := opts.Toolkit.Disassemble(ctx, cubins)
	if err != nil {
		r.incomplete("", 0, "the machine code was not disassembled: %v", err)
	}
	for i, text := range texts[:min(len(texts), len(codes))] {
		codes[i].SASS = text
	}
	return ctx.Err()
}
