package compile

import (
	"context"
	"slices"

	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify"
)

// CodeIncomplete is the code of a warning that says what could not be compiled here, and why.
const CodeIncomplete = "compile_incomplete"

// A Report says whether a bundle's device code compiles.
type Report struct {
	// OK means that nothing was refused and nothing left out. If it is false and
	// Problems holds no error, there is no decision, and a warning says why.
	OK           bool   `json:"ok"`
	Architecture string `json:"architecture"`
	// Compiled names the Triton and CuTe kernels, and the CUDA files, that compiled.
	Compiled []string `json:"compiled"`
	// Unused names the Triton kernels that were not compiled, as the arena's dtype and GPU never lead to their launch.
	Unused []string `json:"unused,omitempty"`
	// Kernels gives the figures of each kernel in each configuration.
	Kernels []Kernel `json:"kernels"`
	// Models names those on which the nodes were traced, since their sizes choose the configurations.
	Models   []string     `json:"models,omitempty"`
	Problems problem.List `json:"problems"`
}

func (r *Report) incomplete(path string, line int, format string, args ...any) {
	r.Problems = append(r.Problems, problem.Warnf(CodeIncomplete, format, args...).At(path, line))
}

// finish sorts the report and decides OK.
func (r *Report) finish(ctx context.Context, opts Options) (*Report, error) {
	r.weigh()
	if err := r.disassemble(ctx, opts); err != nil {
		return nil, err
	}
	for _, k := range r.Kernels {
		// A kernel that compiles for one shape may be the one that fails for another.
		if (k.Compiler == "triton" || k.Compiler == "cute") && r.Problems.Err() == nil {
			r.Compiled = append(r.Compiled, k.Name)
		}
	}
	slices.Sort(r.Compiled)
	r.Compiled, r.Kernels, r.Problems = append([]string{}, slices.Compact(r.Compiled)...), append([]Kernel{}, r.Kernels...), r.Problems.Sorted()
	for i, p := range r.Problems {
		if opts.Strict && p.Code != CodeIncomplete { // what this machine lacks is never the bundle's fault
			r.Problems[i].Severity = problem.Error
		}
	}
	r.OK = r.Problems.Err() == nil && !r.Problems.Has(CodeIncomplete)
	return r, nil
}

// Stopped adds the fault that ended a traced call of a row, and returns it as a problem. It is an
// error if a compiler refused the code, or if it is certain that a GPU would meet it too.
func (r *Report) Stopped(f *verify.Fault, certain bool, row manifest.Row, call string) problem.Problem {
	var p problem.Problem
	switch {
	case f.Kind == verify.FaultMissing, f.Kind == verify.FaultLoad && certain:
		p = problem.Errorf(string(f.Kind), "%s", f.Message)
	case f.Kind == verify.FaultCompile, certain:
		p = problem.Errorf(string(f.Kind), "%s (for %s, %s)", f.Message, r.Architecture, call)
	default: // the code may have failed only because the kernels before it were not run
		p = problem.Warnf(CodeIncomplete, "tracing stopped on %s: %s", call, f.Message)
	}
	p.Path, p.Fix = row.Source, f.Fix
	if len(f.Trace) > 0 {
		p = p.At(f.Trace[len(f.Trace)-1].Path, f.Trace[len(f.Trace)-1].Line)
	}
	// One fault shows on many shapes.
	if !slices.ContainsFunc(r.Problems, func(q problem.Problem) bool { return q.Code == p.Code && q.Path == p.Path && q.Line == p.Line }) {
		r.Problems = append(r.Problems, p)
	}
	return p
}
