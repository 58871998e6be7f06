package doctest

import (
	"io/fs"
	"path"
	"strings"
	"testing"
)

func TestLinksResolve(t *testing.T) {
	// The changelog names what is gone on purpose, so only its links are checked.
	pages := append(readPages(t), readPage(t, "CHANGELOG.md"))
	anchors := map[string]map[string]bool{}
	for _, p := range pages {
		anchors[p.path] = p.anchors
	}
	for _, p := range pages {
		for _, link := range p.links {
			if strings.Contains(link.text, "://") {
				continue
			}
			file, fragment, _ := strings.Cut(link.text, "#")
			target := p.path
			if file != "" {
				target = path.Join(path.Dir(p.path), file)
			}
			if _, err := fs.Stat(repo, target); err != nil {
				t.Errorf("%s: there is no %s", link.at, target)
			} else if fragment != "" && !anchors[target][fragment] {
				t.Errorf("%s: %s has no heading #%s", link.at, target, fragment)
			}
		}
	}
}
