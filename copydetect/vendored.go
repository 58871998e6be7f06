package copydetect

import (
	"path"

	"github.com/cacheon-go/cacheon/copydetect/internal/flow"
)

// libraryWidth is the least number of files and subfolders that make a folder a library.
const libraryWidth = 10

// vendored returns the paths of the headers that lie in a copy of a public library, which may be
// of a release that no table has seen. Such a library is a wide folder, nearly all of whose files
// and subfolders are nearly all public. A header with a kernel of its own is no part of it.
func (c *commons) vendored(defs []definition) map[string]bool {
	headers := map[string]bool{}
	for i := range defs {
		if name := defs[i].path; languageOf(name) == cudaSource && path.Ext(name) != ".cu" {
			headers[name] = true
		}
	}
	if len(headers) < libraryWidth {
		return nil
	}
	type count struct{ all, public int }
	steps := map[string]count{} // by file and by folder
	for i := range defs {
		d := &defs[i]
		if _, isHeader := headers[d.path]; !isHeader {
			continue
		}
		private := len(c.private(d))
		if d.Role == flow.Kernel && private >= 2*small {
			headers[d.path] = false
		}
		for name := d.path; name != path.Dir(name); name = path.Dir(name) {
			steps[name] = count{steps[name].all + len(d.Steps), steps[name].public + len(d.Steps) - private}
		}
	}
	members := map[string]count{} // by folder
	for name, n := range steps {
		m := members[path.Dir(name)]
		if m.all++; atLeast(n.public, nearlyAll, n.all) {
			m.public++
		}
		members[path.Dir(name)] = m
	}
	for header, eligible := range headers {
		inLibrary := false
		for name := header; eligible && !inLibrary && name != path.Dir(name); name = path.Dir(name) {
			m := members[path.Dir(name)]
			inLibrary = m.all >= libraryWidth && atLeast(m.public, nearlyAll, m.all)
		}
		headers[header] = inLibrary
	}
	return headers
}
