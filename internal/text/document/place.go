package document

import (
	"encoding/json"
	"sync"

	"github.com/cacheon-go/cacheon/internal/text/lines"
	"github.com/cacheon-go/cacheon/problem"
)

// A span is a range of offsets in the text that was parsed. An end of 0 is not known.
type span struct{ start, end int32 }

// A place is where a value is written, and the places of its parts by key or index.
type place struct {
	// An item of an array has no key, and a TOML table with a header has no value.
	key, value span
	parts      map[string]*place
	// While TOML is read, the table here and how it came to be.
	table  map[string]any
	origin origin
}

// part returns the place of a key, made at a span if it is new.
func (p *place) part(key string, at span) *place {
	if p.parts == nil {
		p.parts = map[string]*place{}
	}
	if p.parts[key] == nil {
		p.parts[key] = &place{key: at}
	}
	return p.parts[key]
}

// A source relates the text that was parsed, whose lines end in LF, to the file as it is stored.
type source struct {
	path           string
	parsed, stored func() *lines.Table
}

func newSource(parsed string) source {
	table := sync.OnceValue(func() *lines.Table { return lines.Of(parsed) })
	return source{parsed: table, stored: table}
}

// StoredAs names the document's file and gives its bytes, which places and edits then refer to.
func (d *Document) StoredAs(path, data string) {
	d.path, d.stored = path, sync.OnceValue(func() *lines.Table { return lines.Of(data) })
}

// find returns the place at a path, or the nearest one around it, and whether it is the one asked for.
func (d *Document) find(path []string) (*place, bool) {
	p := d.root
	for _, key := range path {
		if p.parts[key] == nil {
			return p, false
		}
		p = p.parts[key]
	}
	return p, true
}

// Place returns where the key and value at a path of keys and array indexes are
// written, or the nearest ones around them. Its line is 0 for the document
// itself, and in a nil document.
func (d *Document) Place(path ...string) problem.Place {
	if d == nil {
		return problem.Place{}
	}
	p, _ := d.find(path)
	switch {
	case p == d.root:
		return problem.Place{Path: d.path}
	case p.key.end == 0:
		return d.place(p.value)
	}
	return d.place(span{p.key.start, max(p.key.end, p.value.end)})
}

func (s source) place(at span) problem.Place {
	p := problem.Place{Path: s.path}
	p.Line, p.Column = s.parsed().Position(int(at.start))
	if at.end > 0 {
		p.EndLine, p.EndColumn = s.parsed().Position(int(at.end))
	}
	return p
}

// Replace returns the edit that makes the value at a path a string, or none if no value is written there.
func (d *Document) Replace(text string, path ...string) problem.Edit {
	if p, ok := d.find(path); ok {
		quoted, _ := json.Marshal(text) // TOML reads these escapes too
		return d.edit(p.value, string(quoted))
	}
	return problem.Edit{}
}

// Rename returns the edit that writes the key at a path as given, or none if it is not written there.
func (d *Document) Rename(written string, path ...string) problem.Edit {
	if p, ok := d.find(path); ok {
		return d.edit(p.key, written)
	}
	return problem.Edit{}
}

func (s source) edit(at span, text string) problem.Edit {
	if at.end == 0 {
		return problem.Edit{}
	}
	p := s.place(at)
	return problem.Edit{Start: s.stored().Offset(p.Line, p.Column), End: s.stored().Offset(p.EndLine, p.EndColumn), Text: text}
}
