package python

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cacheon-go/cacheon/problem"
)

// Errors that mean that the machine lacks something. They are never a bundle's fault.
var (
	// ErrNoTorch means that no Python interpreter with Torch was found.
	ErrNoTorch = errors.New("no Python with Torch")
	// ErrNoTriton means that the interpreter has Torch but not Triton.
	ErrNoTriton = errors.New("no Python with Triton")
)

// An Interpreter is a Python that can import Torch. [Find] returns one.
type Interpreter struct {
	Path    string `json:"path"`
	Version string `json:"version"`
	// Triton reports whether Triton is installed beside Torch.
	Triton bool `json:"triton"`
	// SGLang is the release of SGLang that it can import, if it has one.
	SGLang string `json:"sglang,omitempty"`

	packages string // a folder of ours that it imports from first
	userBase string // where "pip install --user" puts packages; a worker's HOME differs
	software []string
}

// FindOptions says where [Find] looks and what it may install. The zero value installs nothing.
type FindOptions struct {
	// Path names the interpreter, or the folder of its environment. It overrides CACHEON_PYTHON.
	Path string
	// Triton asks for an interpreter that has Triton too.
	Triton bool
	// SGLang asks for one that has SGLang too. If it has none of its own, a
	// release that runs on a CPU is installed for it, in the cache.
	SGLang bool
	// Tools asks for ruff and mypy too, which only work on this module needs.
	Tools bool
	// Install allows a new environment in the cache when no interpreter fits.
	Install bool
	// CacheDir holds installed environments. Empty means CACHEON_CACHE, or else
	// the folder cacheon in the user's cache.
	CacheDir string
	// Progress is told what is being installed.
	Progress func(line string)
	// Output receives the installer's own output, one line at a time.
	Output func(line string)
}

func (o FindOptions) progress(line string) {
	if o.Progress != nil {
		o.Progress(line)
	}
}

// Find returns the first interpreter that has Torch, looking at opts.Path, the
// variable CACHEON_PYTHON, the cache and PATH, in that order. An interpreter
// that was named is never passed over for another. Find does not import Torch,
// so it takes milliseconds unless it installs.
//
// When nothing fits, the error wraps [ErrNoTorch], [ErrNoTriton] or [ErrNoSGLang], and says what to do.
func Find(ctx context.Context, opts FindOptions) (*Interpreter, error) {
	if opts.SGLang {
		return findSGLang(ctx, opts)
	}
	if opts.Path != "" {
		return findNamed(ctx, opts.Path, "", opts)
	}
	if path := os.Getenv("CACHEON_PYTHON"); path != "" {
		return findNamed(ctx, path, " (from CACHEON_PYTHON)", opts)
	}
	cache, cacheErr := cacheDir(opts.CacheDir)
	var candidates []string
	if cacheErr == nil {
		candidates = installed(cache)
	}
	for _, name := range []string{"python3", "python"} {
		if path, err := exec.LookPath(name); err == nil {
			candidates = append(candidates, path)
		}
	}
	missing := fmt.Errorf("%w was found: pass --install-torch to install one in your cache, or name one with --python or CACHEON_PYTHON", ErrNoTorch)
	for _, path := range candidates {
		f, err := probe(ctx, path)
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if err != nil {
			continue
		}
		switch err := f.meets(opts); {
		case err == nil:
			// A version manager's shim depends on the folder and environment, which a worker lacks.
			return f.interpreter(f.Executable), nil
		case !errors.Is(err, ErrNoTorch):
			missing = fmt.Errorf("%w: pass --install-torch to install a complete environment in your cache", err)
		}
	}
	if !opts.Install {
		return nil, missing
	}
	if cacheErr != nil {
		return nil, cacheErr
	}
	return install(ctx, cache, opts)
}

func findNamed(ctx context.Context, name, origin string, opts FindOptions) (*Interpreter, error) {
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

// facts is what an interpreter says of itself.
type facts struct {
	Executable string   `json:"executable"`
	Version    [3]int   `json:"version"`
	Modules    []string `json:"modules"`
	SGLang     string   `json:"sglang"`
	UserBase   string   `json:"user_base"`
	Prefixes   []string `json:"prefixes"`
	Imports    []string `json:"imports"` // sys.path, and the packages that are installed for editing
}

const probeScript = `import sys
sys.path[:] = [p for p in sys.path if p]
import importlib.util, json, site
sglang = ""
if getattr(importlib.util.find_spec("sglang"), "origin", None):
  import importlib.metadata
  sglang = next((found.version for found in importlib.metadata.distributions(name="sglang")), "unknown")
print(json.dumps({"executable": sys.executable, "sglang": sglang, "version": sys.version_info[:3], "user_base": site.getuserbase(),
  "prefixes": [sys.prefix, sys.base_prefix], "imports": sys.path + [path for name, module in sys.modules.items()
    if name.startswith("__editable__") for path in getattr(module, "MAPPING", {}).values()],
  "modules": [m for m in ("torch", "triton", "mypy") if getattr(importlib.util.find_spec(m), "origin", None)]}))`

func probe(ctx context.Context, path string) (facts, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, path, "-c", probeScript)
	cmd.Env = append(os.Environ(), "PYTHONPATH="+strings.Join(pythonPath(), string(os.PathListSeparator)))
	cmd.WaitDelay = time.Second
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && len(exit.Stderr) > 0 {
		return facts{}, errors.New(problem.Escape(string(lastLine(exit.Stderr))))
	}
	if err != nil {
		return facts{}, err
	}
	var f facts
	if json.Unmarshal(lastLine(out), &f) != nil || f.Executable == "" {
		return facts{}, errors.New("it did not run a Python script")
	}
	return f, nil
}

func lastLine(b []byte) []byte {
	b = bytes.TrimSpace(b)
	return b[bytes.LastIndexByte(b, '\n')+1:]
}

func (f facts) version() string {
	return fmt.Sprintf("%d.%d.%d", f.Version[0], f.Version[1], f.Version[2])
}

func (f facts) meets(opts FindOptions) error {
	switch {
	case slices.Compare(f.Version[:], []int{3, 10, 0}) < 0:
		return fmt.Errorf("%w: %s is Python %s, and 3.10 or later is needed", ErrNoTorch, f.Executable, f.version())
	case !slices.Contains(f.Modules, "torch"):
		return fmt.Errorf("%w: Torch is not installed in %s", ErrNoTorch, f.Executable)
	case opts.Triton && !slices.Contains(f.Modules, "triton"):
		return fmt.Errorf("%w: Triton is not installed in %s", ErrNoTriton, f.Executable)
	case opts.Tools:
		if _, err := os.Stat(filepath.Join(filepath.Dir(f.Executable), "ruff")); err != nil || !slices.Contains(f.Modules, "mypy") {
			return fmt.Errorf("ruff or mypy is not installed in %s", f.Executable)
		}
	}
	return nil
}

func (f facts) interpreter(path string) *Interpreter {
	return &Interpreter{Path: path, Version: f.version(), Triton: slices.Contains(f.Modules, "triton"), SGLang: f.SGLang, userBase: f.UserBase, software: f.software(path)}
}

func pythonIn(env string) string { return filepath.Join(env, "bin", "python") }

func cacheDir(dir string) (string, error) {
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
