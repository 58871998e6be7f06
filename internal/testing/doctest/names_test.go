package doctest

import (
	"go/types"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"unicode"

	"golang.org/x/tools/go/packages"
)

var load = sync.OnceValues(func() ([]*packages.Package, error) {
	mode := packages.NeedName | packages.NeedSyntax | packages.NeedTypes | packages.NeedTypesInfo
	return packages.Load(&packages.Config{Dir: root, Mode: mode}, "./...")
})

// module returns the module's packages, type-checked and without their tests.
func module(t *testing.T) []*packages.Package {
	t.Helper()
	pkgs, err := load()
	if err != nil || packages.PrintErrors(pkgs) > 0 {
		t.Fatalf("the module does not load: %v", err)
	}
	return pkgs
}

var (
	selector = regexp.MustCompile(`^\*?((?:[a-z]+|[A-Z][a-z]\w*)(?:\.[A-Z]\w*)+)(?:[({].*)?$`)
	goName   = regexp.MustCompile(`^[A-Z][a-z]\w*$`)
	variable = regexp.MustCompile(`\bCACHEON_\w+`)
)

// TestGoNamesExist checks inline code such as verify.Run, verify.Options.Seed and Tree.Hash.
func TestGoNamesExist(t *testing.T) {
	var public []*types.Package
	for _, p := range module(t) {
		if p.Name != "main" && !strings.Contains(p.PkgPath, "/internal/") {
			public = append(public, p.Types)
		}
	}
	for _, p := range readPages(t) {
		for _, span := range p.spans {
			m := selector.FindStringSubmatch(span.text)
			if m == nil {
				continue
			}
			names, among := strings.Split(m[1], "."), public
			if !goName.MatchString(names[0]) {
				i := slices.IndexFunc(public, func(p *types.Package) bool { return p.Name() == names[0] })
				if i < 0 {
					continue // another module's
				}
				names, among = names[1:], public[i:i+1]
			}
			if !slices.ContainsFunc(among, func(p *types.Package) bool { return declares(p, names) }) {
				t.Errorf("%s: the API has no %s", span.at, m[1])
			}
		}
	}
}

func declares(p *types.Package, names []string) bool {
	obj := p.Scope().Lookup(names[0])
	for _, name := range names[1:] {
		if obj != nil {
			obj, _, _ = types.LookupFieldOrMethod(obj.Type(), true, p, name)
		}
	}
	return obj != nil
}

// TestWordsOccur asks less of a capitalised name on its own, and of an
// environment variable: that some source file has the word.
func TestWordsOccur(t *testing.T) {
	words := map[string]bool{}
	for _, file := range readFiles(t, func(path string) bool {
		return strings.HasSuffix(path, ".go") || strings.HasSuffix(path, ".py") || strings.HasPrefix(path, "catalog/rules/") || strings.HasPrefix(path, "scripts/")
	}) {
		for word := range strings.FieldsFuncSeq(file, func(r rune) bool { return r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r) }) {
			words[word] = true
		}
	}
	for _, p := range readPages(t) {
		pieces := p.spans
		for _, b := range p.blocks {
			pieces = append(pieces, b.snippet)
		}
		for _, s := range pieces {
			for _, word := range append(variable.FindAllString(s.text, -1), goName.FindAllString(s.text, 1)...) {
				if !words[word] {
					t.Errorf("%s: no source file has the word %s", s.at, word)
				}
			}
		}
	}
}
