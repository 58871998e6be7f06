package node

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/cacheon-go/cacheon/internal/closure"
	"github.com/cacheon-go/cacheon/internal/text/pyast"
	"github.com/cacheon-go/cacheon/internal/text/pytext"
	"github.com/cacheon-go/cacheon/manifest"
)

var (
	cInteger      = regexp.MustCompile(`\b\d{2,6}\b`)
	cCaptureQuery = regexp.MustCompile(`IsCapturing|CaptureInfo|CaptureStatus`)
)

// A source is a bundle with what its text suggests about the models and batches that it is written for.
type source struct {
	*manifest.Bundle
	// attributes are the names that follow a dot in its Python.
	attributes []string
	// numbers are the integers in its Python and its CUDA.
	numbers []int
	// constants are those of the Python alone, also when written as 1 << 13 or 8 * 1024.
	constants []int64
	// names are the Python's attributes, variables, imports and one-word strings, and CUDA's calls that ask about a capture.
	names []string
}

func readSource(b *manifest.Bundle) *source {
	s := &source{Bundle: b}
	for _, f := range b.Files() {
		if strings.HasSuffix(f.Path, ".cu") || strings.HasSuffix(f.Path, ".cuh") {
			for _, digits := range cInteger.FindAllString(f.Data, -1) {
				n, _ := strconv.Atoi(digits)
				s.numbers = append(s.numbers, n)
			}
			s.names = append(s.names, cCaptureQuery.FindAllString(f.Data, 1)...)
		}
		if !strings.HasSuffix(f.Path, ".py") {
			continue
		}
		file, err := closure.Parse(b.Tree, f.Path)
		if err != nil {
			continue
		}
		pyast.Walk(file.Root, func(n *pyast.Node) bool {
			if value := integer(n); value > 0 {
				s.constants = append(s.constants, value)
			}
			if isName(n) {
				s.names = append(s.names, n.Text)
			}
			if n.Kind == pyast.Attribute {
				s.attributes = append(s.attributes, n.Text)
			} else if number, err := strconv.Atoi(n.Text); err == nil && n.Kind == pyast.Constant && n.Op == pyast.Int {
				s.numbers = append(s.numbers, number)
			}
			return true
		})
	}
	return s
}

// isName reports whether a node spells a name, as the string in a getattr does too.
func isName(n *pyast.Node) bool {
	return n.Kind == pyast.Attribute || n.Kind == pyast.Name || n.Kind == pyast.Alias || n.Kind == pyast.Constant && pytext.IsIdentifier(n.Text)
}

// mentions reports whether any of the source's names holds one of the parts, which are in lower case.
func (s *source) mentions(parts ...string) bool {
	return slices.ContainsFunc(s.names, func(name string) bool {
		name = strings.ToLower(name)
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(name, part) })
	})
}

// integer returns the value of a literal or of an operation on two literals, or else 0.
func integer(n *pyast.Node) int64 {
	literal := func(n *pyast.Node) int64 {
		if n.Kind != pyast.Constant || n.Op != pyast.Int {
			return 0
		}
		value, _ := strconv.ParseInt(n.Text, 0, 32)
		return value
	}
	if n.Kind != pyast.BinOp {
		return literal(n)
	}
	switch left, right := literal(n.First), literal(n.First.Next); {
	case n.Op == pyast.Mult:
		return left * right
	case n.Op == pyast.LShift && right < 32:
		return left << right
	case n.Op == pyast.Pow && left == 2 && right < 32:
		return 1 << right
	}
	return 0
}
