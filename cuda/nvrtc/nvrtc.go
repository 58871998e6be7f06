// Package nvrtc compiles CUDA C++ to PTX and CUBIN with NVIDIA's run-time
// compiler. It needs no GPU and no driver.
//
//	out, err := nvrtc.Compile(ctx, nvrtc.Program{Name: "saxpy.cu", Source: src, Arch: "sm_90"})
//	mod, err := gpu.LoadModule(out.CUBIN)
//
// The library is opened at run time (see [Load]), so building needs no toolkit.
// A program holds device code only: NVRTC has no host compiler and no standard
// library. Stand-ins are supplied for the C headers that kernels commonly include,
// such as <cstdint> and <float.h>, and uint32_t and INFINITY need none.
package nvrtc

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unsafe"

	"github.com/cacheon-go/cacheon/cuda/internal/dl"
	"github.com/cacheon-go/cacheon/internal/text/plain"
)

// A Program is CUDA C++ source and how to compile it.
type Program struct {
	// Name is the file name that messages give. The default is "kernel.cu".
	Name   string
	Source string
	// Headers maps names, as #include spells them, to their text. The toolkit's
	// headers are found without it. NVRTC also reads files from disk, so source
	// that you do not trust can have any file that you can read quoted in the log.
	Headers map[string]string
	// Arch is the target: "sm_90", "sm90" or "sm_90a" for PTX and a CUBIN,
	// "compute_90" for PTX alone. Empty means NVRTC's default, and PTX alone.
	Arch string
	// Options are further flags, such as "--use_fast_math" or "-DTILE=64".
	Options []string
	// Names are C++ expressions, such as "scale<float>", for kernels or variables
	// to instantiate and to report in [Result.Names].
	Names []string
}

// A Result is a compiled program.
type Result struct {
	PTX   []byte
	CUBIN []byte            // nil unless a real architecture was named
	Names map[string]string // from each of Program.Names to its mangled name
	Log   string            // warnings
}

// Compile loads the default library (see [Load]) and compiles p.
func Compile(ctx context.Context, p Program) (*Result, error) {
	c, err := Load("")
	if err != nil {
		return nil, err
	}
	return c.Compile(ctx, p)
}

// Compile compiles p. If the source is at fault, and only then, the error is a
// [*CompileError]. NVRTC cannot be interrupted: when ctx ends Compile returns at
// once, and the compilation finishes in the background.
func (c *Compiler) Compile(ctx context.Context, p Program) (*Result, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if c.funcs == nil {
		return nil, fmt.Errorf("%w: the compiler did not come from Load", ErrUnavailable)
	}
	in, err := c.prepare(p)
	if err != nil {
		return nil, err
	}
	var res *Result
	done := make(chan error, 1)
	go func() {
		var err error
		res, err = c.compile(in)
		done <- err
	}()
	select {
	case err := <-done:
		return res, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// An input is a program in C strings, sharing nothing with the caller.
type input struct {
	name, source                     *byte
	headerNames, headerTexts, option []*byte
	names                            []string
}

func (c *Compiler) prepare(p Program) (*input, error) {
	name := cmp.Or(p.Name, "kernel.cu")
	in := &input{name: dl.CString(name), names: slices.Clone(p.Names)}
	var err error
	if in.source, err = sourceText(name, p.Source); err != nil {
		return nil, err
	}
	for name, header := range withStandardHeaders(p) {
		text, err := sourceText(name, header)
		if err != nil {
			return nil, err
		}
		in.headerNames, in.headerTexts = append(in.headerNames, dl.CString(name)), append(in.headerTexts, text)
	}
	if p.Arch != "" {
		m := regexp.MustCompile(`^(sm|compute)_?(\d+[af]?)$`).FindStringSubmatch(strings.ToLower(p.Arch))
		if m == nil {
			return nil, fmt.Errorf("nvrtc: %q is not an architecture such as sm_90", p.Arch)
		}
		in.option = append(in.option, dl.CString("--gpu-architecture="+m[1]+"_"+m[2]))
	}
	in.option = append(in.option, dl.CString("--pre-include="+preludeName))
	for _, option := range p.Options {
		in.option = append(in.option, dl.CString(option))
	}
	for _, dir := range c.include {
		in.option = append(in.option, dl.CString("--include-path="+dir))
	}
	return in, nil
}

// sourceText drops a byte order mark, as nvcc does, and refuses a NUL, at which
// NVRTC would silently stop reading.
func sourceText(name, text string) (*byte, error) {
	if i := strings.IndexByte(text, 0); i >= 0 {
		line := 1 + strings.Count(text[:i], "\n")
		return nil, compileError(fmt.Sprintf("%s(%d): error: the file holds a NUL byte; if it is UTF-16, save it as UTF-8", name, line))
	}
	return dl.CString(plain.Unmarked(text)), nil
}

func (c *Compiler) compile(in *input) (*Result, error) {
	var program uintptr
	if err := c.call("nvrtcCreateProgram", uintptr(unsafe.Pointer(&program)), uintptr(unsafe.Pointer(in.source)), uintptr(unsafe.Pointer(in.name)),
		uintptr(len(in.headerNames)), uintptr(unsafe.Pointer(unsafe.SliceData(in.headerTexts))), uintptr(unsafe.Pointer(unsafe.SliceData(in.headerNames)))); err != nil {
		return nil, err
	}
	defer func() { _ = c.call("nvrtcDestroyProgram", uintptr(unsafe.Pointer(&program))) }()
	for _, name := range in.names {
		if err := c.call("nvrtcAddNameExpression", program, uintptr(unsafe.Pointer(dl.CString(name)))); err != nil {
			return nil, err
		}
	}
	failure := c.call("nvrtcCompileProgram", program, uintptr(len(in.option)), uintptr(unsafe.Pointer(unsafe.SliceData(in.option))))
	log, err := c.output(program, "nvrtcGetProgramLog")
	res := &Result{Log: strings.TrimRight(string(log), "\x00\n "), Names: map[string]string{}}
	switch {
	case errors.Is(failure, statusCompilation):
		return nil, compileError(res.Log)
	case failure != nil:
		return nil, fmt.Errorf("%w: %s", failure, res.Log)
	case err != nil:
		return nil, err
	}
	if res.PTX, err = c.output(program, "nvrtcGetPTX"); err != nil {
		return nil, err
	}
	res.PTX = bytes.TrimRight(res.PTX, "\x00")
	if res.CUBIN, err = c.output(program, "nvrtcGetCUBIN"); err != nil {
		return nil, err
	}
	for _, name := range in.names {
		var lowered *byte
		if err := c.call("nvrtcGetLoweredName", program, uintptr(unsafe.Pointer(dl.CString(name))), uintptr(unsafe.Pointer(&lowered))); err != nil {
			return nil, err
		}
		res.Names[name] = dl.GoString(lowered)
	}
	return res, nil
}

// output calls a getter after its Size counterpart.
func (c *Compiler) output(program uintptr, getter string) ([]byte, error) {
	var size uintptr
	if err := c.call(getter+"Size", program, uintptr(unsafe.Pointer(&size))); err != nil || size == 0 {
		return nil, err
	}
	data := make([]byte, size)
	return data, c.call(getter, program, uintptr(unsafe.Pointer(&data[0])))
}

// call calls a function of the library. A pointer must be converted to uintptr
// in the argument list itself, which keeps it alive and in place.
//
//go:uintptrescapes
func (c *Compiler) call(name string, args ...uintptr) error {
	if s := status(dl.Binding{}.Call(c.funcs[name], args)); s != 0 {
		return fmt.Errorf("nvrtc: %s: %w", name, s)
	}
	return nil
}
