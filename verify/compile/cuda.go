package compile

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify"
)

// A Toolkit runs NVIDIA's programs on a stranger's files. A python.Pool is one.
type Toolkit interface {
	// Build runs nvcc on the files of job.Compile, side by side, and returns a result for each.
	Build(ctx context.Context, job Job) ([]Built, error)
	// Disassemble returns the SASS of each CUBIN.
	Disassemble(ctx context.Context, cubins [][]byte) ([]string, error)
}

// A Job is some CUDA files to compile.
type Job struct {
	// Files holds the text of every file that may be read, by path.
	Files map[string]string
	// Sources are the files that may be included, and Compile those that are compiled.
	Sources, Compile []string
	// Link builds each into a Torch extension, as the validator does.
	Link         bool
	Architecture string
	// Bundle is the content hash of the bundle whose workers will load the results, if there is one.
	Bundle string
	// Timeout limits the work on each file.
	Timeout time.Duration
}

// Built is nvcc's result for one file: a unit, or why there is none.
type Built struct {
	Path  string
	Unit  *Unit
	Fault *verify.Fault
}

type noToolkit struct{}

var errNoToolkit = errors.New("there is no Python with Torch and a CUDA toolkit, which `cacheon setup` installs")

func (noToolkit) Build(context.Context, Job) ([]Built, error)             { return nil, errNoToolkit }
func (noToolkit) Disassemble(context.Context, [][]byte) ([]string, error) { return nil, errNoToolkit }

// CUDA compiles a .cu, .cuh or .ptx file, with the files of fsys that it includes, or reads
// a .cubin. It needs no GPU, and device code needs no Python.
func CUDA(ctx context.Context, fsys fs.FS, name string, opts Options) (*Report, error) {
	if fsys == nil {
		return nil, errors.New("compile: no file system")
	}
	opts, err := opts.complete()
	if err != nil {
		return nil, err
	}
	r := &Report{Architecture: opts.Architecture}
	if err := r.compileFile(ctx, fsys, name, opts); err != nil {
		return nil, err
	}
	return r.finish(ctx, opts)
}

func (r *Report) compileFile(ctx context.Context, fsys fs.FS, name string, opts Options) error {
	data, err := fs.ReadFile(fsys, name)
	if err != nil {
		return err
	}
	if strings.EqualFold(path.Ext(name), ".cubin") {
		switch c, err := readCUBIN(data); {
		case err != nil:
			r.Problems = append(r.Problems, problem.Errorf(string(verify.FaultLoad), "%v", err).At(name, 0))
		case fmt.Sprint("sm", c.capability) != opts.Architecture:
			r.incomplete(name, 0, "it was built for sm%d, not for %s", c.capability, opts.Architecture)
		default:
			r.Add(Unit{Path: name, CUBIN: data})
			r.Compiled = append(r.Compiled, name)
		}
		return nil
	}
	job := Job{Files: map[string]string{name: string(data)}, Compile: []string{name}}
	for queue := []string{name}; len(queue) > 0; queue = queue[1:] {
		for _, match := range includeLine.FindAllStringSubmatch(job.Files[queue[0]], -1) {
			target := path.Join(path.Dir(queue[0]), match[1])
			if _, seen := job.Files[target]; !seen {
				if text, err := fs.ReadFile(fsys, target); err == nil {
					job.Files[target], queue = string(text), append(queue, target)
				}
			}
		}
	}
	job.Sources = slices.Sorted(maps.Keys(job.Files))
	return r.compileCUDA(ctx, job, opts)
}

// compileCUDA compiles the files of a job. NVRTC is quick, so it goes first unless an extension
// is to be built. Whatever it does not take, nvcc decides, as it does for the validator.
func (r *Report) compileCUDA(ctx context.Context, job Job, opts Options) error {
	job.Architecture, job.Timeout = opts.Architecture, opts.Timeout
	files, results := job.Compile, map[string]*Report{}
	quick := func(file string) error {
		if results[file] = new(Report); path.Ext(file) == ".ptx" {
			results[file].incomplete(file, 0, "NVRTC does not take PTX")
			return nil
		}
		return results[file].withNVRTC(ctx, file, job.Files, opts)
	}
	job.Compile = nil
	for _, file := range files {
		opts.Progress("compiling " + file)
		if !job.Link {
			if err := quick(file); err != nil {
				return err
			}
		}
		if job.Link || len(results[file].Problems) > 0 {
			job.Compile = append(job.Compile, file)
		}
	}
	var built []Built
	var err error
	if job.Compile != nil {
		opts.Progress("building " + strings.Join(job.Compile, ", ") + " with nvcc")
		if built, err = opts.Toolkit.Build(ctx, job); ctx.Err() != nil {
			return ctx.Err()
		}
	}
	for i, file := range job.Compile {
		b := Built{Fault: &verify.Fault{Blame: verify.BlameInfrastructure, Message: fmt.Sprint("It needs nvcc: ", err)}}
		if i < len(built) {
			b = built[i]
		}
		switch f := b.Fault; {
		case f == nil:
			b.Unit.Path, results[file] = file, new(Report)
			results[file].Add(*b.Unit)
		case f.Blame == verify.BlameCandidate:
			p := problem.Errorf(string(f.Kind), "%s", f.Message).At(file, 0)
			if len(f.Trace) > 0 {
				p = p.At(f.Trace[0].Path, f.Trace[0].Line)
			}
			results[file] = &Report{Problems: problem.List{p}}
		default:
			if job.Link {
				if err := quick(file); err != nil {
					return err
				}
			}
			// NVRTC's word stands, but only nvcc builds an extension.
			switch result, why := results[file], strings.TrimSpace(f.Message+". "+f.Fix); {
			case len(result.Problems) == 0:
				result.incomplete(file, 0, "its device code compiles, but it was not built into an extension")
				fallthrough
			case result.Problems.Err() == nil:
				result.Problems[0].Fix = why
			}
		}
	}
	for _, file := range files {
		r.merge(results[file], file, job)
	}
	return nil
}

// merge adds the result of one file to r.
func (r *Report) merge(result *Report, file string, job Job) {
	source := job.Files[file]
	if len(result.Problems) == 0 && !job.Link { // an extension's unused templates are dead code
		var headers []string
		for _, header := range includes(file, job.Files) {
			headers = append(headers, job.Files[header])
		}
		for _, t := range uninstantiated(source, headers) {
			p := problem.Warnf(CodeIncomplete, "the template %s was not compiled, as nothing instantiates it", t.name).At(file, 0)
			if strings.Contains(source, t.name) {
				p.Line = t.line
			}
			result.Problems = append(result.Problems, p.WithFix("Instantiate it for each type that it serves, as in `template __global__ void k<float>(float*);`."))
		}
	}
	if len(result.Problems) == 0 {
		r.Compiled = append(r.Compiled, file)
	}
	lines := map[string]int{}
	for _, at := range slices.Backward(calledName.FindAllStringSubmatchIndex(source, -1)) {
		lines[source[at[2]:at[3]]] = at[2]
	}
	for _, k := range result.Kernels {
		if offset, ok := lines[k.Name]; ok {
			k.Line = 1 + strings.Count(source[:offset], "\n")
		}
		r.Kernels = append(r.Kernels, k)
	}
	r.Problems = append(r.Problems, result.Problems...)
}

// calledName matches a name before a parenthesis. A kernel's first is its declaration.
var calledName = regexp.MustCompile(`(\w+)\s*\(`)
