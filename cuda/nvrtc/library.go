package nvrtc

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unsafe"

	"github.com/cacheon-go/cacheon/cuda/internal/dl"
)

// ErrUnavailable means that NVRTC was not found, or that the program was built
// without cgo or for a system other than Linux.
var ErrUnavailable = errors.New("NVRTC is unavailable")

// A Compiler is a loaded NVRTC library. It is safe for concurrent use and stays
// loaded for the life of the process.
type Compiler struct {
	funcs        map[string]dl.Func
	major, minor int32
	include      []string
}

// functions gives the number of arguments of each function that the package calls.
func functions() map[string]int {
	return map[string]int{
		"nvrtcVersion": 2, "nvrtcCreateProgram": 6, "nvrtcDestroyProgram": 1, "nvrtcCompileProgram": 3,
		"nvrtcGetProgramLogSize": 2, "nvrtcGetProgramLog": 2, "nvrtcGetPTXSize": 2, "nvrtcGetPTX": 2,
		"nvrtcGetCUBINSize": 2, "nvrtcGetCUBIN": 2, "nvrtcAddNameExpression": 2, "nvrtcGetLoweredName": 3,
	}
}

// Load opens NVRTC at path: the library itself, its folder, or the root of a
// CUDA toolkit or conda environment. An empty path means $CACHEON_NVRTC or, if
// that is unset, the first found under $CUDA_HOME, $CUDA_PATH, $CONDA_PREFIX or
// /usr/local/cuda, or by the system's loader. Every error matches [ErrUnavailable].
func Load(path string) (*Compiler, error) {
	var candidates []string
	if path = cmp.Or(path, os.Getenv("CACHEON_NVRTC")); path == "" {
		for _, root := range toolkits() {
			candidates = append(candidates, librariesUnder(root)...)
		}
		candidates = append(candidates, "libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so")
	} else if info, err := os.Stat(path); err != nil || !info.IsDir() {
		candidates = []string{path}
	} else if candidates = librariesUnder(path); len(candidates) == 0 {
		return nil, fmt.Errorf("%w: there is no libnvrtc.so under %s", ErrUnavailable, path)
	}
	var first error
	for _, file := range candidates {
		c, err := open(file)
		if err == nil {
			return c, nil
		}
		first = cmp.Or(first, err)
	}
	return nil, fmt.Errorf("%w: %w; install the CUDA toolkit or conda-forge's cuda-nvrtc, and set CACHEON_NVRTC to its folder", ErrUnavailable, first)
}

func toolkits() []string {
	roots := []string{os.Getenv("CUDA_HOME"), os.Getenv("CUDA_PATH"), os.Getenv("CONDA_PREFIX"), "/usr/local/cuda"}
	return slices.DeleteFunc(roots, func(root string) bool { return root == "" })
}

func librariesUnder(root string) (files []string) {
	for _, dir := range []string{".", "lib64", "lib"} {
		found := withPrefix(filepath.Join(root, dir), "libnvrtc.so")
		slices.Reverse(found) // newest first
		files = append(files, found...)
	}
	return files
}

func withPrefix(dir, prefix string) (files []string) {
	dir, _ = filepath.Abs(dir)
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		if strings.HasPrefix(e.Name(), prefix) {
			files = append(files, filepath.Join(dir, e.Name()))
		}
	}
	return files
}

func open(file string) (*Compiler, error) {
	lib, err := dl.Open(file)
	if err != nil {
		return nil, err
	}
	c := &Compiler{funcs: map[string]dl.Func{}}
	for name := range functions() {
		if c.funcs[name] = lib.Lookup(name); c.funcs[name] == 0 {
			return nil, fmt.Errorf("%s is not NVRTC 11.1 or later", file)
		}
	}
	c.funcs["nvrtcVersion"].Call(uintptr(unsafe.Pointer(&c.major)), uintptr(unsafe.Pointer(&c.minor)))
	roots := toolkits()
	if real, err := filepath.EvalSymlinks(file); err == nil {
		dir := filepath.Dir(real)
		roots = slices.Insert(roots, 0, filepath.Dir(dir))
		// NVRTC opens its built-ins by bare name, which fails outside the loader's path unless they are loaded.
		_, _ = dl.Open(filepath.Join(dir, fmt.Sprintf("libnvrtc-builtins.so.%d.%d", c.major, c.minor)))
	}
	c.include = findHeaders(append(roots, "/usr"))
	return c, nil
}

func findHeaders(roots []string) []string {
	for _, root := range roots {
		for _, sub := range []string{"include", "targets/x86_64-linux/include", "targets/sbsa-linux/include"} {
			dir := filepath.Join(root, sub)
			if _, err := os.Stat(filepath.Join(dir, "cuda_fp16.h")); err == nil {
				return []string{dir, filepath.Join(dir, "cccl")}
			}
		}
	}
	return nil
}

// Version returns the CUDA release that the compiler belongs to.
func (c *Compiler) Version() (major, minor int) { return int(c.major), int(c.minor) }

// IncludeDir returns the folder of the toolkit's headers, such as cuda_bf16.h,
// which programs may include. It is empty if none was found beside the library.
func (c *Compiler) IncludeDir() string {
	if len(c.include) == 0 {
		return ""
	}
	return c.include[0]
}
