package python

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/internal/worker"
)

// Software returns what a contained worker must read to run the interpreter: its
// environment and the folders that it imports from. The result is for the field of
// that name in a [github.com/cacheon-go/cacheon/verify/sandbox.Policy].
func (in *Interpreter) Software() []string {
	if in.software != nil {
		return slices.Clone(in.software)
	}
	f, _ := probe(context.Background(), in.Path) // a worker will say why it cannot start
	return f.software(in.Path)
}

// pythonPath returns PYTHONPATH without the folders of bundles. An empty entry
// names the working folder, where a bundle's torch.py would be imported as ours.
func pythonPath() []string {
	return slices.DeleteFunc(absolute(filepath.SplitList(os.Getenv("PYTHONPATH"))), func(folder string) bool {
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
	if in.packages != "" {
		folders = slices.Insert(folders, 0, in.packages)
	}
	return strings.Join(folders, string(os.PathListSeparator))
}
