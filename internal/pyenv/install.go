package pyenv

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/internal/worker"
	"github.com/cacheon-go/cacheon/problem"
)

// completeMark is the file that marks an environment as finished. An environment holds
// absolute paths, so it must be built in place and cannot be renamed when it is done.
const completeMark = ".cacheon-complete"

// environments lists the folders that install makes, the best equipped first.
// A finished one is never changed, since another process may be running it.
func environments() []string {
	return []string{"torch-triton-tools", "torch-triton", "torch-tools", "torch"}
}

func environmentFor(opts Options) string {
	name := "torch"
	if opts.Triton {
		name += "-triton"
	}
	if opts.Tools {
		name += "-tools"
	}
	return name
}

func isComplete(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, completeMark))
	return err == nil
}

// installed returns the interpreters of the finished environments.
func installed(cache string) []string {
	var paths []string
	for _, name := range environments() {
		env := filepath.Join(cache, "python", name)
		if isComplete(env) {
			paths = append(paths, pythonIn(env))
		}
	}
	return paths
}

func install(ctx context.Context, cache string, opts Options) (*Interpreter, error) {
	progress := opts.progress
	if opts.Triton && runtime.GOOS != "linux" {
		return nil, fmt.Errorf("%w: Triton is published for Linux only", ErrNoTriton)
	}
	env := filepath.Join(cache, "python", environmentFor(opts))
	if err := os.MkdirAll(filepath.Dir(env), 0o755); err != nil {
		return nil, err
	}
	lock, err := worker.Lock(ctx, env+".lock", func() { progress("waiting for another installation in " + env) })
	if err != nil {
		return nil, err
	}
	defer lock.Close()

	ready := func() (*Interpreter, error) {
		f, err := probe(ctx, pythonIn(env))
		if err == nil {
			err = f.meets(opts)
		}
		if err != nil {
			return nil, err
		}
		return f.interpreter(pythonIn(env)), nil
	}
	if slices.Contains(installed(cache), pythonIn(env)) {
		if in, err := ready(); err == nil || ctx.Err() != nil {
			return in, err
		}
	}
	commands, err := installCommands(env, opts)
	if err != nil {
		return nil, err
	}
	if err := os.RemoveAll(env); err != nil {
		return nil, err
	}
	progress(fmt.Sprintf("installing %s in %s with %s", strings.ReplaceAll(environmentFor(opts), "-", ", "), env, filepath.Base(commands[0][0])))
	in, err := func() (*Interpreter, error) {
		for _, args := range commands {
			if err := runInstaller(ctx, args, lock, opts.Output); err != nil {
				return nil, err
			}
		}
		in, err := ready()
		if err != nil {
			return nil, err
		}
		return in, os.WriteFile(filepath.Join(env, completeMark), nil, 0o644)
	}()
	if err != nil {
		os.RemoveAll(env)
		return nil, fmt.Errorf("installing Torch: %w", err)
	}
	return in, nil
}

// installCommands returns the commands that build env. The last one imports
// what was installed, which proves it and fills the byte-code cache.
func installCommands(env string, opts Options) ([][]string, error) {
	check := []string{pythonIn(env), "-c", "import torch"}
	extras := []string{"numpy"}
	if opts.Triton {
		check[2] += ", triton"
	}
	if opts.Tools {
		extras = append(extras, "ruff", "mypy")
	}
	_, err := exec.LookPath("nvidia-smi")
	gpu := err == nil

	for _, name := range []string{"micromamba", "mamba", "conda"} {
		tool, err := exec.LookPath(name)
		if err != nil {
			continue
		}
		// Python 3.12 is the validator's.
		args := []string{tool, "create", "--yes", "--prefix", env, "--override-channels", "--channel", "conda-forge", "python=3.12"}
		if gpu {
			args = append(args, "pytorch-gpu")
		} else {
			args = append(args, "pytorch-cpu")
		}
		if opts.Triton {
			args = append(args, "triton>=3.5")
		}
		return [][]string{append(args, extras...), check}, nil
	}
	for _, name := range []string{"python3.12", "python3", "python"} {
		base, err := exec.LookPath(name)
		if err != nil || exec.Command(base, "-I", "-c", "import sys; sys.exit(sys.version_info < (3, 10))").Run() != nil {
			continue
		}
		pip := []string{pythonIn(env), "-m", "pip", "install", "--disable-pip-version-check", "--no-input", "torch"}
		if opts.Triton {
			pip = append(pip, "triton")
		}
		return [][]string{{base, "-m", "venv", env}, append(pip, extras...), check}, nil
	}
	return nil, fmt.Errorf("%w: installing one needs micromamba, conda or Python 3.10 or later on PATH", ErrNoTorch)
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
