package pyast_test

import (
	"os"
	"strconv"
	"testing"

	"github.com/cacheon-go/cacheon/internal/text/pyast"
)

// benchFiles reads one in eight of the corpus's files.
func benchFiles(b *testing.B) (paths []string, sources [][]byte) {
	size := 0
	for i, path := range corpus(b) {
		if i%8 != 0 {
			continue
		}
		src, err := os.ReadFile(path)
		if err != nil {
			b.Fatal(err)
		}
		if _, err := pyast.Parse(src); err == nil {
			paths, sources, size = append(paths, path), append(sources, src), size+len(src)
		}
	}
	b.SetBytes(int64(size))
	return paths, sources
}

// BenchmarkParse reports how many times faster than ast.parse we are, on one goroutine.
func BenchmarkParse(b *testing.B) {
	const program = `
import ast, sys, time
sources = [open(path, encoding="utf-8").read() for path in sys.argv[1:]]
start = time.process_time()
for source in sources:
    ast.parse(source)
print(time.process_time() - start)`
	paths, sources := benchFiles(b)
	cpython, err := strconv.ParseFloat(runPython(b, python313(b), program, paths...), 64)
	if err != nil {
		b.Fatal(err)
	}
	for b.Loop() {
		for _, src := range sources {
			pyast.Parse(src)
		}
	}
	b.ReportMetric(cpython*float64(b.N)/b.Elapsed().Seconds(), "x-cpython")
}

// BenchmarkCompileError includes parsing and resolving names.
func BenchmarkCompileError(b *testing.B) {
	_, sources := benchFiles(b)
	for b.Loop() {
		for _, src := range sources {
			f, _ := pyast.Parse(src)
			f.CompileError()
		}
	}
}
