package pyenv

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cacheon-go/cacheon/internal/worker"
	"github.com/cacheon-go/cacheon/problem"
)

// facts is what an interpreter says of itself.
type facts struct {
	Executable string            `json:"executable"`
	Version    [3]int            `json:"version"`
	Modules    []string          `json:"modules"`
	Versions   map[string]string `json:"versions"` // by module
	CUDA       string            `json:"cuda"`     // the release that Torch was built for
	Triton     string            `json:"triton"`   // its folder
	Include    string            `json:"include"`
	UserBase   string            `json:"user_base"`
	Prefixes   []string          `json:"prefixes"`
	Imports    []string          `json:"imports"` // sys.path, and the packages that are installed for editing
}

const probeScript = `import sys
sys.path[:] = [p for p in sys.path if p]
import importlib.util, json, os, re, site, sysconfig
specs = {m: importlib.util.find_spec(m) for m in ("torch", "triton", "mypy", "sglang", "cutlass")}
folders = {m: os.path.dirname(spec.origin) for m, spec in specs.items() if spec and spec.origin}
def assigned(module, file, name):
  try:
    with open(os.path.join(folders[module], file), encoding="utf-8") as source:
      return re.search("(?m)^" + name + r"\b.*= ['\"](.+)['\"]", source.read())[1]
  except (KeyError, OSError, TypeError):
    return ""
versions = {"torch": assigned("torch", "version.py", "__version__"), "triton": assigned("triton", "__init__.py", "__version__")}
for module, name in (("sglang", "sglang"), ("cutlass", "nvidia_cutlass_dsl")):
  if module in folders:
    listed = (entry for p in sys.path if os.path.isdir(p) and os.access(p, os.R_OK) for entry in os.listdir(p))
    versions[module] = next((entry[len(name) + 1:-10] for entry in listed if entry.startswith(name + "-") and entry.endswith(".dist-info")), "unknown")
print(json.dumps({"executable": sys.executable, "version": sys.version_info[:3], "user_base": site.getuserbase(),
  "prefixes": [sys.prefix, sys.base_prefix], "imports": sys.path + [path for name, module in sys.modules.items()
    if name.startswith("__editable__") for path in getattr(module, "MAPPING", {}).values()],
  "modules": list(folders), "versions": versions, "cuda": assigned("torch", "version.py", "cuda"),
  "triton": folders.get("triton", ""), "include": sysconfig.get_path("include")}))`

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
	case opts.TritonVersion != "" && !strings.HasPrefix(f.Versions["triton"]+".", opts.TritonVersion+"."):
		return fmt.Errorf("%w: %s has Triton %s, not %s", ErrNoTriton, f.Executable, f.Versions["triton"], opts.TritonVersion)
	case opts.Tools:
		if _, err := os.Stat(filepath.Join(filepath.Dir(f.Executable), "ruff")); err != nil || !slices.Contains(f.Modules, "mypy") {
			return fmt.Errorf("ruff or mypy is not installed in %s", f.Executable)
		}
	}
	return nil
}

func (f facts) interpreter(path string) *Interpreter {
	l := Layout{
		userBase: f.UserBase, software: f.software(path), include: f.Include, triton: f.Triton,
		cuda: f.CUDA, toolkits: f.toolkits(), versions: map[string]string{},
	}
	maps.Copy(l.versions, f.Versions)
	for _, t := range l.toolkits {
		l.software = append(l.software, worker.InstallationOf(t.nvcc)...)
	}
	return &Interpreter{Path: path, Version: f.version(), Triton: slices.Contains(f.Modules, "triton"), SGLang: f.Versions["sglang"], Layout: l}
}
