package pyenv

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/cacheon-go/cacheon/internal/worker"
	"github.com/cacheon-go/cacheon/problem"
)

// completeMark is the file that marks a folder as finished. An environment holds absolute
// paths, so it must be built in place and cannot be renamed when it is done. A finished
// one is never changed, since another process may be running it.
const completeMark = ".cacheon-complete"

// A stack is a release of Torch, and the Triton that goes with it.
type stack struct {
	torch, triton string
	// gpu is false if Torch's far smaller build for the CPU will do.
	gpu bool
}

// The arena's releases are those that SGLang 0.5.20 and 0.5.21 pin, themselves or through Torch.
const arenaTorch, arenaTriton = "2.13.0", "3.7.1"

// stackFor returns the arena's stack, unless the driver is too old for its
// CUDA 13. Then it is the last one that PyPI has for CUDA 12.
func stackFor(d driver) stack {
	if !d.runs("13") && d.runs("12") {
		return stack{"2.10.0", "3.6.0", true}
	}
	return stack{arenaTorch, arenaTriton, d.runs("13")}
}

func isComplete(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, completeMark))
	return err == nil
}

// installed returns the interpreters of the finished environments, the one that was set up last first.
func installed(cache string) []string {
	entries, _ := os.ReadDir(filepath.Join(cache, "python"))
	var paths []string
	when := map[string]time.Time{}
	for _, entry := range entries {
		env := filepath.Join(cache, "python", entry.Name())
		if mark, err := os.Stat(filepath.Join(env, completeMark)); err == nil && strings.HasPrefix(entry.Name(), "torch") {
			paths, when[pythonIn(env)] = append(paths, pythonIn(env)), mark.ModTime()
		}
	}
	slices.SortStableFunc(paths, func(a, b string) int { return when[b].Compare(when[a]) })
	return paths
}

// prefer makes an environment of the cache the first that later searches try.
func prefer(python string) {
	os.Chtimes(filepath.Join(filepath.Dir(filepath.Dir(python)), completeMark), time.Time{}, time.Now())
}

func install(ctx context.Context, cache string, d driver, opts Options) (*Interpreter, error) {
	if (opts.Triton || opts.TritonVersion != "") && runtime.GOOS != "linux" {
		return nil, fmt.Errorf("%w: Triton is published for Linux only", ErrNoTriton)
	}
	s := stackFor(d)
	name := "torch" + s.torch
	if !s.gpu {
		name += "-cpu"
	}
	if opts.TritonVersion != "" {
		name += "-triton" + opts.TritonVersion
	}
	if opts.Tools {
		name += "-tools"
	}
	env := filepath.Join(cache, "python", name)
	var f facts
	works := func() (err error) {
		if f, err = probe(ctx, pythonIn(env)); err != nil {
			return err
		}
		return f.meets(opts)
	}
	err := fill(ctx, env, "Torch "+s.torch, opts, works, func() ([][]string, error) { return s.commands(env, opts) })
	if err != nil {
		return nil, fmt.Errorf("installing Torch: %w", err)
	}
	return f.interpreter(pythonIn(env)), nil
}

// commands returns the commands that build env. The first gets a Python, pip installs
// the rest, and the last imports it, which proves it.
func (s stack) commands(env string, opts Options) ([][]string, error) {
	packages, check := []string{"torch==" + s.torch, "numpy"}, "import torch"
	if opts.Tools {
		packages = append(packages, "ruff", "mypy")
	}
	var create []string
	if conda := lookPath("micromamba", "mamba", "conda"); conda != "" {
		// Python 3.12 is the validator's. PyPI has no Torch for Linux without gigabytes of CUDA.
		create = []string{conda, "create", "--yes", "--prefix", env, "--override-channels", "--channel", "conda-forge", "python=3.12", "pip"}
		if !s.gpu {
			create, packages = append(create, "pytorch-cpu="+s.torch, "numpy"), packages[2:]
		}
	} else if uv := lookPath("uv"); uv != "" {
		create = []string{uv, "venv", "--seed", "--no-project", "--python", "3.12", env}
	} else if base := basePython(); base != "" {
		create = []string{base, "-I", "-m", "venv", env}
	} else {
		return nil, fmt.Errorf("%w: installing one needs micromamba, conda, uv, or Python 3.10 or later, on PATH", ErrNoTorch)
	}
	commands, triton := [][]string{create}, pip(pythonIn(env), "triton=="+cmp.Or(opts.TritonVersion, s.triton)+".*")
	if opts.TritonVersion != "" { // a release that does not exist fails before Torch is fetched
		commands = append(commands, triton)
	}
	if len(packages) > 0 {
		commands = append(commands, pip(pythonIn(env), packages...))
	}
	if runtime.GOOS == "linux" {
		// Triton comes from PyPI in every case, as conda's lacks cuda.h and the assembler for Blackwell.
		// It is installed apart, so that it can replace the release that Torch pins.
		commands, check = append(commands, triton), check+", triton"
	}
	return append(commands, []string{pythonIn(env), "-I", "-c", check}), nil
}

func pip(python string, args ...string) []string {
	return append([]string{python, "-I", "-m", "pip", "install", "--disable-pip-version-check", "--no-input", "--only-binary=:all:"}, args...)
}

// lookPath returns the first of some programs that is on PATH, or "".
func lookPath(names ...string) string {
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	return ""
}

func basePython() string {
	for _, name := range []string{"python3.12", "python3", "python"} {
		if base := lookPath(name); base != "" && exec.Command(base, "-I", "-c", "import sys; sys.exit(sys.version_info < (3, 10))").Run() == nil {
			return base
		}
	}
	return ""
}

// fill runs the commands that make a folder of the cache, unless it is finished and works.
// It waits for any other process that does the same, and leaves no unfinished folder.
func fill(ctx context.Context, dir, what string, opts Options, works func() error, commands func() ([][]string, error)) error {
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return err
	}
	lock, err := worker.Lock(ctx, dir+".lock", func() { opts.progress("waiting for another installation in " + dir) })
	if err != nil {
		return err
	}
	defer lock.Close()
	if isComplete(dir) && works() == nil || ctx.Err() != nil {
		return ctx.Err()
	}
	list, err := commands()
	if err != nil {
		return err
	}
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	opts.progress(fmt.Sprintf("installing %s in %s", what, dir))
	for _, args := range list {
		if err == nil {
			err = runInstaller(ctx, args, lock, opts.Output)
		}
	}
	if err == nil {
		err = works()
	}
	if err != nil {
		os.RemoveAll(dir)
		return err
	}
	return os.WriteFile(filepath.Join(dir, completeMark), nil, 0o644)
}

// runInstaller hands the lock to the installer, so that the lock outlives a
// killed parent for as long as the installer still writes.
func runInstaller(ctx context.Context, args []string, lock *os.File, output func(string)) error {
	var recent []string
	err := worker.RunTool(ctx, args, lock, func(line string) {
		line = problem.Escape(line)
		recent = append(recent[max(0, len(recent)-9):], line)
		if output != nil {
			output(line)
		}
	})
	if err == nil || errors.Is(err, ctx.Err()) {
		return err
	}
	return fmt.Errorf("%s: %w\n%s", strings.Join(args, " "), err, strings.Join(recent, "\n"))
}
