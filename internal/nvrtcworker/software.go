package nvrtcworker

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/cacheon-go/cacheon/internal/worker"
)

// Software returns what a child must read to compile with options. The library
// is given as its file, its folder or the root of its toolkit.
func Software(library string, options []string) []string {
	software := worker.InstallationOf(library)
	if entries, err := os.ReadDir(library); err == nil {
		software = worker.Installation(library)
		for _, entry := range entries {
			if strings.HasPrefix(entry.Name(), "libnvrtc") {
				software = append(software, worker.InstallationOf(filepath.Join(library, entry.Name()))...)
			}
		}
	}
	for i, option := range options {
		for _, flag := range []string{"--include-path", "-I", "--pre-include", "-include"} {
			if path, ok := strings.CutPrefix(option, flag); ok && path == "" && i+1 < len(options) {
				software = append(software, options[i+1])
			} else if ok {
				software = append(software, strings.TrimLeft(path, "= "))
			}
		}
	}
	return software
}
