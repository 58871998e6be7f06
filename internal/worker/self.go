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

// Main is the whole life of such a child. It narrows its sandbox, serves and exits.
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

// Absolute keeps a path valid in a child's folder. A bare name that is no file
// here is left to the system's search.
func Absolute(path string) string {
	if _, err := os.Stat(path); err != nil && !strings.ContainsRune(path, filepath.Separator) {
		return path
	}
	abs, _ := filepath.Abs(path)
	return cmp.Or(abs, path)
}
