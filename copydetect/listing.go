package copydetect

import (
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/copydetect/internal/flow"
	"github.com/cacheon-go/cacheon/internal/ordered"
	"github.com/cacheon-go/cacheon/internal/text/plain"
	"github.com/cacheon-go/cacheon/internal/text/pyast"
)

// A listing is a file on the page of evidence. A fingerprint does not say which line a step is
// on, so the file is read again.
type listing struct {
	lines []string
	steps map[int][]uint32 // see [flow.File.Lines]
	reading
}

type listings struct {
	Side
	byPath map[string]*listing
}

func (all *listings) of(path string) *listing {
	if all.byPath[path] != nil {
		return all.byPath[path]
	}
	l := &listing{}
	if all.byPath == nil {
		all.byPath = map[string]*listing{}
	}
	if all.byPath[path] = l; all.File == nil {
		return l
	}
	text, ok := all.File(path)
	if !ok {
		return l
	}
	text = plain.Unmarked(text)
	l.lines = strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n", "\t", "    ").Replace(text), "\n")
	files := make([]source, 1)
	if lang := languageOf(path); lang == pythonSource {
		tree, err := pyast.Parse([]byte(text))
		files[0] = readPython(path, tree, err, nil)
	} else {
		files[0] = readNative(path, []byte(text), lang)
	}
	l.steps = files[0].read.Lines()
	linkSources(files, new(flow.Budget))
	l.reading = files[0].readings[normal]
	return l
}

// classes returns the style of each line of a function, beside the function that it matches.
func (l *listing) classes(at Place, other *listing, with Place) map[int]string {
	var held []uint32
	for _, d := range slices.Concat(other.defs, other.wholes) {
		if d.Name == with.Name && d.First == with.FirstLine {
			held = slices.Concat(held, d.Steps, d.Linked)
		}
	}
	i := slices.IndexFunc(l.defs, func(d definition) bool { return d.Name == at.Name && d.First == at.FirstLine })
	if held = ordered.Set(held); i < 0 || len(l.steps) == 0 || at.Name == flow.RestOfFile {
		return nil
	}
	classes, class, open, inBody := map[int]string{}, "", 0, false
	for n := max(at.FirstLine, 1); n <= min(at.LastLine, len(l.lines), at.FirstLine+pageLines); n++ {
		code, _, _ := strings.Cut(l.lines[n-1], "#")
		steps, found := l.steps[n], 0
		for _, s := range steps {
			if l.defs[i].stepIn(s, held) {
				found++
			}
		}
		switch _, live := l.steps[n]; {
		case len(steps) > 0 && found == len(steps):
			class = "match"
		case found > 0:
			class = "part"
		case live || !inBody || isFrame(code):
			class = ""
		case open == 0: // otherwise the line goes on with the statement above
			class = "idle"
		}
		if len(steps) == 0 && open > 0 && n > 1 {
			class = classes[n-1]
		}
		open = max(0, open+strings.Count(code, "(")-strings.Count(code, ")"))
		ended := strings.HasSuffix(strings.TrimSpace(code), ":") || strings.Contains(code, "{")
		classes[n], inBody = class, inBody || open == 0 && ended
	}
	return classes
}

// isFrame reports whether a line only opens or closes a block.
func isFrame(code string) bool {
	word := strings.Trim(code, " {}:;")
	return word == "else" || word == "try" || word == "do" || word == "" && strings.TrimSpace(code) != ""
}
