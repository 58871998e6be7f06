package forkserver

import (
	"embed"
	"io/fs"
	"strings"
)

const workerPackage = "cacheon_worker"

var (
	//go:embed cacheon_worker/*.py
	workerFiles embed.FS
	//go:embed cacheon_worker/boot.py
	bootScript string
)

// workerSources returns the source of the packages in some trees, by module name. A tree may be nil.
func workerSources(trees ...fs.FS) map[string]string {
	sources := map[string]string{}
	for _, tree := range trees {
		if tree == nil {
			continue
		}
		paths, _ := fs.Glob(tree, "*/*.py")
		for _, path := range paths {
			text, _ := fs.ReadFile(tree, path)
			module := strings.TrimSuffix(strings.TrimSuffix(path, ".py"), "/__init__")
			sources[strings.ReplaceAll(module, "/", ".")] = string(text)
		}
	}
	return sources
}
