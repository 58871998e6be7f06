package doctest

import (
	"path"
	"slices"
	"strings"
	"testing"
)

func TestGoBlocksAreExcerpts(t *testing.T) {
	examples := readFiles(t, func(file string) bool {
		example, _ := path.Match("example*_test.go", path.Base(file))
		return example || strings.HasPrefix(file, "examples/") && strings.HasSuffix(file, ".go")
	})
	for i, example := range examples {
		examples[i] = flatten(example)
	}
	for _, p := range readPages(t) {
		for _, b := range p.blocks {
			if b.lang != "go" {
				continue
			}
			pieces := strings.Split(flatten(b.text), "\n// ...\n")
			if !slices.ContainsFunc(examples, func(example string) bool { return holdsInOrder(example, pieces) }) {
				t.Errorf("%s: no Example or example program holds these lines:\n%s", b.at, b.text)
			}
		}
	}
}

// flatten drops blank lines and indentation, and puts a line end on each side of each line.
func flatten(code string) string {
	var b strings.Builder
	for line := range strings.Lines(code) {
		if words := strings.Fields(line); len(words) > 0 {
			b.WriteString("\n" + strings.Join(words, " ") + "\n")
		}
	}
	return b.String()
}

func holdsInOrder(text string, pieces []string) bool {
	for _, piece := range pieces {
		var found bool
		if _, text, found = strings.Cut(text, piece); !found {
			return false
		}
	}
	return true
}
