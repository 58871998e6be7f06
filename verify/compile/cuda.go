package compile

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/cuda/nvrtc"
	"github.com/cacheon-go/cacheon/internal/text/plain"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify"
)

// CUDA compiles a file of stand-alone CUDA C, and the files of fsys that it
// includes, through NVRTC. It needs neither a GPU nor Python.
func CUDA(ctx context.Context, fsys fs.FS, name string, opts Options) (*Report, error) {
	if fsys == nil {
		return nil, errors.New("compile: no file system")
	}
	opts, err := opts.complete()
	if err != nil {
		return nil, err
	}
	source, err := fs.ReadFile(fsys, name)
	if err != nil {
		return nil, err
	}
	read := func(name string) (string, bool) {
		data, err := fs.ReadFile(fsys, name)
		return string(data), err == nil
	}
	r := &Report{Architecture: opts.Architecture, Compiled: []string{}}
	if err := r.compileFile(ctx, manifest.File{Path: name, Data: string(source)}, read, opts); err != nil {
		return nil, err
	}
	return r.finish(opts), nil
}

// compileFile compiles one CUDA file with the headers that it includes, and adds the result to r.
func (r *Report) compileFile(ctx context.Context, file manifest.File, read func(path string) (string, bool), opts Options) error {
	file.Data = plain.Unmarked(file.Data)
	program := nvrtc.Program{
		Name: file.Path, Source: file.Data, Headers: map[string]string{},
		Arch: opts.Architecture, Options: []string{"--use_fast_math", "--std=c++17"},
	}
	if slices.Contains([]string{"sm90", "sm100", "sm101", "sm103", "sm120", "sm121"}, opts.Architecture) {
		program.Arch += "a" // as the validator builds
	}
	// NVRTC knows a header by the name that includes it, and reports it under that name.
	paths := map[string]string{file.Path: file.Path}
	include := regexp.MustCompile(`(?m)^\s*#\s*include\s*"([^"]+)"`)
	hostCode := regexp.MustCompile(`(?m)^\s*#\s*include\s*[<"](torch/|ATen/|c10/|pybind11/|Python\.h)|^\s*PYBIND11_MODULE|<<<[^;]*>>>\s*\(`)
	for queue := []manifest.File{file}; len(queue) > 0; queue = queue[1:] {
		if hostCode.MatchString(queue[0].Data) {
			r.incomplete(file.Path, 0, "it has host code, which NVRTC cannot compile; `cacheon verify` builds it with nvcc on a GPU")
			return nil
		}
		for _, match := range include.FindAllStringSubmatch(queue[0].Data, -1) {
			name, target := match[1], path.Join(path.Dir(queue[0].Path), match[1])
			if text, ok := read(target); ok && paths[name] == "" {
				text = plain.Unmarked(text)
				paths[name], program.Headers[name], queue = target, text, append(queue, manifest.File{Path: target, Data: text})
			}
		}
	}
	opts.Progress("compiling " + file.Path)
	limited, cancel := context.WithTimeout(ctx, opts.Timeout)
	defer cancel()
	err := opts.NVRTC(limited, program)
	refusal, refused := errors.AsType[*nvrtc.CompileError](err)
	switch {
	case err == nil:
		unused := uninstantiated(file.Data, slices.Collect(maps.Values(program.Headers)))
		for _, t := range unused {
			p := problem.Warnf(CodeIncomplete, "the template %s was not compiled, as nothing instantiates it", t.name).At(file.Path, 0)
			if strings.Contains(file.Data, t.name) {
				p.Line = t.line
			}
			r.Problems = append(r.Problems, p.WithFix("Instantiate it for each type that it serves, as in `template __global__ void k<float>(float*);`."))
		}
		if unused == nil {
			r.Compiled = append(r.Compiled, file.Path)
		}
	case errors.Is(err, nvrtc.ErrUnavailable):
		r.incomplete(file.Path, 0, "%v", err)
	case errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil:
		r.incomplete(file.Path, 0, "NVRTC did not finish within %v", opts.Timeout)
	case refused:
		// The source is blamed only if NVRTC takes a kernel of ours for the same GPU.
		program.Source, program.Headers = "__global__ void trial() {}", nil
		if err := opts.NVRTC(limited, program); err != nil {
			r.incomplete(file.Path, 0, "NVRTC cannot compile for %s here: %v", program.Arch, err)
			return ctx.Err()
		}
		r.addDiagnostics(refusal, file.Path, paths)
	default:
		return err
	}
	return nil
}

// beyondNVRTC matches the errors that nvcc would not give. It is anchored at the start
// of the message, which source cannot forge with an #error or a static_assert.
var beyondNVRTC = regexp.MustCompile(`^((could not|cannot) open source file|A function .*host function.* JIT mode)`)

func (r *Report) addDiagnostics(refusal *nvrtc.CompileError, file string, paths map[string]string) {
	const most = 20
	errs := slices.DeleteFunc(slices.Clone(refusal.Diagnostics), func(d nvrtc.Diagnostic) bool { return d.Severity != "error" })
	if len(errs) == 0 {
		errs = []nvrtc.Diagnostic{{Message: strings.TrimSpace(refusal.Log)}}
	}
	for _, d := range errs[:min(len(errs), most)] {
		p := problem.Errorf(string(verify.FaultCompile), "NVRTC: %s", d.Message).At(file, 0)
		if paths[d.File] != "" {
			p = p.At(paths[d.File], d.Line)
		}
		// The validator's nvcc has the C++ library and CUTLASS, and takes host functions.
		if beyondNVRTC.MatchString(d.Message) {
			p.Severity, p.Code = problem.Warning, CodeIncomplete
		}
		r.Problems = append(r.Problems, p)
	}
}
