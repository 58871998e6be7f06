package worker

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/cacheon-go/cacheon/verify/sandbox"
)

// Program returns the path of a child that is written in Go: binary or, if that is empty, this program.
func Program(binary string) (string, error) {
	if binary == "" {
		return os.Executable()
	}
	return Absolute(binary), nil
}

// Main runs a child that is written in Go: it narrows the sandbox, calls serve and exits.
func Main(serve func() error) {
	err := sandbox.Narrow()
	if err == nil {
		err = serve()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// Absolute returns a path that stays valid when a child runs in another folder. A bare
// name of no file here is left as it is, for the system to search for.
func Absolute(path string) string {
	if _, err := os.Stat(path); err != nil && !strings.ContainsRune(path, filepath.Separator) {
		return path
	}
	abs, _ := filepath.Abs(path)
	return cmp.Or(abs, path)
}

// AbsolutePaths makes each path absolute, so that it stays valid in a child's folder.
func AbsolutePaths(paths []string) []string {
	kept := make([]string, len(paths))
	for i, path := range paths {
		kept[i], _ = filepath.Abs(path)
	}
	return kept
}
