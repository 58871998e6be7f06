// Package pyenv finds a Python that has Torch, or installs one in the user's cache.
//
//	in, err := pyenv.Find(ctx, pyenv.Options{Triton: true})
//	cmd.Env = append(cmd.Env, in.Environ()...)
//
// It also says what a contained worker must be able to read in order to run that Python.
package pyenv

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// Errors that mean that the machine lacks something. They are never a bundle's fault.
var (
	// ErrNoTorch means that no Python interpreter with Torch was found.
	ErrNoTorch = errors.New("no Python with Torch")
	// ErrNoTriton means that the interpreter has Torch but not Triton.
	ErrNoTriton = errors.New("no Python with Triton")
	// ErrNoSGLang means that no interpreter with SGLang was found.
	ErrNoSGLang = errors.New("no Python with SGLang")
)

// An Interpreter is a Python that can import Torch.
type Interpreter struct {
	Path, Version string
	Triton        bool
	SGLang        string // its release, if it has one
	Layout        Layout
}

// A Layout says where an interpreter keeps its code. The zero value has it worked out on use.
type Layout struct {
	packages string // a folder of ours that it imports from first
	userBase string // where "pip install --user" puts packages; a worker's HOME differs
	software []string

	lastPackages string // a folder of ours that it imports from last
	include      string // the folder of Python.h
	triton       string // Triton's folder
	cuda         string // the release that Torch was built for, if any
	toolkits     []toolkit
	versions     map[string]string // by module
}

func (in *Interpreter) minor() string { return in.Version[:strings.LastIndexByte(in.Version, '.')] }

// Options is converted from python.FindOptions, which documents the fields.
type Options struct {
	Path                         string
	Triton                       bool
	TritonVersion                string
	SGLang, CUDA, Tools, Install bool
	CacheDir                     string
	Progress, Output             func(line string)
}

func (o Options) progress(line string) {
	if o.Progress != nil {
		o.Progress(line)
	}
}

// Find returns the first interpreter that meets opts, in the order that python.Find documents.
func Find(ctx context.Context, opts Options) (*Interpreter, error) {
	if v := opts.TritonVersion; v != "" && !regexp.MustCompile(`^\d+\.\d+(\.\d+)?$`).MatchString(v) {
		return nil, fmt.Errorf("%q is no release of Triton: write one like 3.7 or 3.7.1", v)
	}
	opts.Triton = opts.Triton || opts.TritonVersion != ""
	find := findTorch
	if opts.SGLang {
		find = findSGLang
	}
	in, err := find(ctx, opts)
	if err == nil {
		err = addCUDA(ctx, in, opts)
	}
	if err != nil {
		return nil, err
	}
	return in, nil
}

func findTorch(ctx context.Context, opts Options) (*Interpreter, error) {
	if opts.Path != "" {
		return findNamed(ctx, opts.Path, "", opts)
	}
	if path := os.Getenv("CACHEON_PYTHON"); path != "" {
		return findNamed(ctx, path, " (from CACHEON_PYTHON)", opts)
	}
	cache, cacheErr := CacheDir(opts.CacheDir)
	var cached []string
	if cacheErr == nil {
		cached = installed(cache)
	}
	candidates := slices.Clone(cached)
	for _, name := range []string{"python3", "python"} {
		if path, err := exec.LookPath(name); err == nil {
			candidates = append(candidates, path)
		}
	}
	missing := fmt.Errorf("%w was found: pass --install-torch to install one in your cache, or name one with --python or CACHEON_PYTHON", ErrNoTorch)
	driver := sync.OnceValue(func() driver { return findDriver(ctx) })
	var withoutGPU *Interpreter
	for _, path := range candidates {
		f, err := probe(ctx, path)
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if err != nil {
			continue
		}
		// The real executable is used, since a version manager's shim would not work in a
		// worker's folder and environment.
		switch err := f.meets(opts); {
		case err == nil && (f.CUDA == "" || opts.Install) && driver().runs("12") && !driver().runs(f.CUDA):
			withoutGPU = cmp.Or(withoutGPU, f.interpreter(f.Executable))
		case err == nil:
			if opts.Install && opts.TritonVersion != "" && slices.Contains(cached, path) {
				prefer(path)
			}
			return f.interpreter(f.Executable), nil
		case !errors.Is(err, ErrNoTorch):
			missing = fmt.Errorf("%w: pass --install-torch to install a complete environment in your cache", err)
		}
	}
	switch {
	case !opts.Install && withoutGPU != nil:
		return withoutGPU, nil
	case !opts.Install:
		return nil, missing
	case cacheErr != nil:
		return nil, cacheErr
	case withoutGPU != nil:
		opts.progress(fmt.Sprintf("the Torch of %s cannot use this machine's GPU", withoutGPU.Path))
	}
	return install(ctx, cache, driver(), opts)
}

func findNamed(ctx context.Context, name, origin string, opts Options) (*Interpreter, error) {
	if rest, ok := strings.CutPrefix(name, "~/"); ok { // a shell leaves --python=~/x alone
		if home, err := os.UserHomeDir(); err == nil {
			name = filepath.Join(home, rest)
		}
	}
	if _, err := os.Stat(pythonIn(name)); err == nil {
		name = pythonIn(name)
	}
	path, err := exec.LookPath(name)
	if err == nil {
		path, err = filepath.Abs(path)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %s%s cannot be run: %v", ErrNoTorch, name, origin, errors.Unwrap(err))
	}
	f, err := probe(ctx, path)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %s%s is not a working Python: %v", ErrNoTorch, path, origin, err)
	}
	if err := f.meets(opts); err != nil {
		return nil, fmt.Errorf("%w%s: install it there, or name no interpreter and pass --install-torch", err, origin)
	}
	return f.interpreter(path), nil
}

func pythonIn(env string) string { return filepath.Join(env, "bin", "python") }

// CacheDir returns dir or, if that is empty, $CACHEON_CACHE or the folder cacheon in the user's cache.
func CacheDir(dir string) (string, error) {
	if dir == "" {
		dir = os.Getenv("CACHEON_CACHE")
	}
	if dir != "" {
		return filepath.Abs(dir)
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("no cache folder (set CACHEON_CACHE): %w", err)
	}
	return filepath.Join(dir, "cacheon"), nil
}
