package compile

import (
	"context"
	"errors"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/cuda/nvrtc"
	"github.com/cacheon-go/cacheon/internal/text/plain"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify"
)

var (
	includeLine = regexp.MustCompile(`(?m)^\x{FEFF}?\s*#\s*include\s*"([^"]+)"`)
	hostCode    = regexp.MustCompile(`(?m)^\s*#\s*include\s*[<"](torch/|ATen/|c10/|pybind11/|Python\.h)|^\s*PYBIND11_MODULE|<<<[^;]*>>>\s*\(`)
)

// includes returns the path of each of the files that a source includes, directly or not, by the name that includes it.
func includes(source string, files map[string]string) map[string]string {
	paths := map[string]string{}
	for queue := []string{source}; len(queue) > 0; queue = queue[1:] {
		for _, match := range includeLine.FindAllStringSubmatch(files[queue[0]], -1) {
			name, target := match[1], path.Join(path.Dir(queue[0]), match[1])
			if _, ok := files[target]; ok && paths[name] == "" {
				paths[name], queue = target, append(queue, target)
			}
		}
	}
	return paths
}

// withNVRTC compiles one CUDA file with the headers that it includes, and adds the result to r.
func (r *Report) withNVRTC(ctx context.Context, file string, files map[string]string, opts Options) error {
	program := nvrtc.Program{
		Name: file, Source: plain.Unmarked(files[file]), Headers: map[string]string{},
		Arch: opts.Architecture, Options: []string{"--use_fast_math", "--std=c++17", "--ptxas-options=-v"},
	}
	if slices.Contains([]string{"sm90", "sm100", "sm101", "sm103", "sm120", "sm121"}, opts.Architecture) {
		program.Arch += "a" // as the validator builds
	}
	// NVRTC knows a header by the name that includes it, and reports it under that name.
	paths, host := includes(file, files), hostCode.MatchString(program.Source)
	for name, target := range paths {
		program.Headers[name] = plain.Unmarked(files[target])
		host = host || hostCode.MatchString(program.Headers[name])
	}
	if paths[file] = file; host {
		r.incomplete(file, 0, "it has host code, which NVRTC cannot compile")
		return nil
	}
	limited, cancel := context.WithTimeout(ctx, opts.Timeout)
	defer cancel()
	out, err := opts.NVRTC(limited, program)
	refusal, refused := errors.AsType[*nvrtc.CompileError](err)
	switch {
	case err == nil:
		r.Add(Unit{Compiler: "nvrtc", Path: file, CUBIN: out.CUBIN, PTX: string(out.PTX), Log: out.Log})
	case errors.Is(err, nvrtc.ErrUnavailable):
		r.incomplete(file, 0, "%v", err)
	case errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil:
		r.incomplete(file, 0, "NVRTC did not finish within %v", opts.Timeout)
	case refused:
		// The source is blamed only if NVRTC takes a kernel of ours for the same GPU.
		program.Source, program.Headers = "__global__ void trial() {}", nil
		if _, err := opts.NVRTC(limited, program); err != nil {
			r.incomplete(file, 0, "NVRTC cannot compile for %s here: %v", program.Arch, err)
			return ctx.Err()
		}
		r.addDiagnostics(refusal, file, paths)
	default:
		return err
	}
	return nil
}

// beyondNVRTC matches the errors that nvcc would not give. It is anchored at the start
// of the message, which source cannot forge with an #error or a static_assert.
var beyondNVRTC = regexp.MustCompile(`^((could not|cannot) open source file|A function .*host function.* JIT mode|namespace "std" has no member)`)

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
