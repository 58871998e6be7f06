package pyenv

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

// probe asks an interpreter about itself, without importing Torch.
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

func (f facts) meets(opts Options) error {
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
	return &Interpreter{Path: path, Version: f.version(), Triton: slices.Contains(f.Modules, "triton"), SGLang: f.SGLang, Layout: Layout{userBase: f.UserBase, software: f.software(path)}}
}
