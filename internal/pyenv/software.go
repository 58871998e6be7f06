package pyenv

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/internal/worker"
)

// Software returns what a contained worker must read to run the interpreter: its
// environment and the folders that it imports from.
func (in *Interpreter) Software() []string { return slices.Clone(in.layout().software) }

func (in *Interpreter) layout() Layout {
	if in.Layout.software != nil {
		return in.Layout
	}
	f, _ := probe(context.Background(), in.Path) // a worker will say why it cannot start
	return f.interpreter(in.Path).Layout
}

// pythonPath returns PYTHONPATH without the folders of bundles. An empty entry
// names the working folder, where a bundle's torch.py would be imported as ours.
func pythonPath() []string {
	return slices.DeleteFunc(worker.AbsolutePaths(filepath.SplitList(os.Getenv("PYTHONPATH"))), func(folder string) bool {
		for ; folder != filepath.Dir(folder); folder = filepath.Dir(folder) {
			if _, err := os.Stat(filepath.Join(folder, "manifest.toml")); err == nil {
				return true
			}
		}
		return false
	})
}

func (f facts) software(path string) []string {
	software := slices.Concat(f.Imports, worker.InstallationOf(path), worker.InstallationOf(f.Executable))
	for _, prefix := range f.Prefixes {
		software = append(software, worker.Installation(prefix)...)
	}
	return software
}

// PythonPath returns the value of PYTHONPATH under which the interpreter is run.
func (in *Interpreter) PythonPath() string {
	folders := pythonPath()
	if in.Layout.packages != "" {
		folders = slices.Insert(folders, 0, in.Layout.packages)
	}
	return strings.Join(folders, string(os.PathListSeparator))
}

// Environ returns the variables that a worker needs beside its scrubbed environment.
func (in *Interpreter) Environ() []string {
	const separator = string(os.PathListSeparator)
	env := []string{
		// A conda environment keeps ptxas and its compilers beside the interpreter.
		"PATH=" + filepath.Dir(in.Path) + separator + os.Getenv("PATH"),
		// Idle OpenMP threads would spin on the cores that the judge needs.
		"KMP_BLOCKTIME=1", "GOMP_SPINCOUNT=10000",
		// Most of a simple CPU kernel's time goes to faulting in its temporaries, so
		// large ones get huge pages, and those of up to 16 MiB reuse freed memory.
		"THP_MEM_ALLOC_ENABLE=1", "GLIBC_TUNABLES=glibc.malloc.mmap_threshold=16777216:glibc.malloc.trim_threshold=33554432",
		"PYTHONUTF8=1",
	}
	if in.Layout.userBase != "" {
		env = append(env, "PYTHONUSERBASE="+in.Layout.userBase)
	}
	if path := in.PythonPath(); path != "" {
		env = append(env, "PYTHONPATH="+path)
	}
	return append(env, in.layout().cudaEnviron(in.Path)...)
}
