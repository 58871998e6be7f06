package compile

import (
	"slices"

	"github.com/cacheon-go/cacheon/problem"
)

// CodeIncomplete is the code of a warning that says what could not be compiled here, and why.
const CodeIncomplete = "compile_incomplete"

// A Report says whether a bundle's device code compiles.
type Report struct {
	// OK means that nothing was refused and nothing left out. If it is false and
	// Problems holds no error, there is no decision, and a warning says why.
	OK           bool   `json:"ok"`
	Architecture string `json:"architecture"`
	// Compiled names the Triton kernels and CUDA files that compiled.
	Compiled []string     `json:"compiled"`
	Problems problem.List `json:"problems"`
}

func (r *Report) incomplete(path string, line int, format string, args ...any) {
	r.Problems = append(r.Problems, problem.Warnf(CodeIncomplete, format, args...).At(path, line))
}

// finish sorts the report and decides OK.
func (r *Report) finish(opts Options) *Report {
	slices.Sort(r.Compiled)
	r.Compiled, r.Problems = slices.Compact(r.Compiled), r.Problems.Sorted()
	for i, p := range r.Problems {
		if opts.Strict && p.Code != CodeIncomplete { // what this machine lacks is never the bundle's fault
			r.Problems[i].Severity = problem.Error
		}
	}
	r.OK = r.Problems.Err() == nil && !r.Problems.Has(CodeIncomplete)
	return r
}
