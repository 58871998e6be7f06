package python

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

// workerSources returns the worker's source by module name.
func workerSources() map[string]string {
	sources := map[string]string{}
	paths, _ := fs.Glob(workerFiles, workerPackage+"/*.py")
	for _, path := range paths {
		text, _ := workerFiles.ReadFile(path)
		module := strings.TrimSuffix(strings.TrimSuffix(path, ".py"), "/__init__")
		sources[strings.ReplaceAll(module, "/", ".")] = string(text)
	}
	return sources
}
