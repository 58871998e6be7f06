package manifest

import (
	"github.com/cacheon-go/cacheon/internal/text/document"
	"github.com/cacheon-go/cacheon/internal/text/lines"
	"github.com/cacheon-go/cacheon/problem"
)

// A report collects the problems of one load.
type report struct {
	list    problem.List
	warning int
	values  int // see keep
}

// add keeps at most maxProblems warnings and as many refusals, so that a flood
// of warnings cannot hide a refusal.
func (r *report) add(list ...problem.Problem) {
	for _, p := range list {
		if p.Severity == problem.Warning && !p.ValidatorRefuses {
			if r.warning < maxProblems {
				r.list, r.warning = append(r.list, p), r.warning+1
			}
		} else if len(r.list)-r.warning < maxProblems || p.Severity == problem.Error && !r.has(p) {
			r.list = append(r.list, p)
		}
	}
}

// has reports whether a problem of the same code and severity is listed.
func (r *report) has(p problem.Problem) bool {
	for i := len(r.list) - 1; i >= 0; i-- {
		if r.list[i].Code == p.Code && r.list[i].Severity == p.Severity {
			return true
		}
	}
	return false
}

// text returns the text of a UTF-8 file, and warns of a byte order mark.
func (r *report) text(code, path, data string) (string, bool) {
	text, bom, err := document.Text(data)
	if err != nil {
		r.add(syntaxProblem(code, path, data, err))
		return "", false
	}
	if bom {
		p := tolerated(code, "the file starts with a byte order mark, which the validator refuses").At(path, 1).
			WithFix("save the file as UTF-8 without a byte order mark")
		p.Edit = problem.Edit{End: len(data) - len(text)}
		r.add(p)
	}
	return text, true
}

// parse returns a file's document, or nil after reporting why there is none.
func (r *report) parse(code, path, data string, parse func(string) (*document.Document, *document.SyntaxError)) *document.Document {
	text, ok := r.text(code, path, data)
	if !ok || r.values > maxValues {
		return nil
	}
	doc, err := parse(text)
	if err != nil {
		r.add(syntaxProblem(code, path, data, err))
		return nil
	} else if !r.keep(path, doc.Values) {
		return nil
	}
	doc.StoredAs(path, data)
	return doc
}

// keep counts values that a file adds to the bundle, and reports whether they fit.
func (r *report) keep(path string, values int) bool {
	if r.values += values; r.values > maxValues {
		r.add(ownLimit("the bundle has more than the limit of %d JSON values and patched files in all", maxValues).At(path, 0))
	}
	return r.values <= maxValues
}

func syntaxProblem(code, path, data string, err *document.SyntaxError) problem.Problem {
	if err.OwnLimit {
		code = problem.LibraryLimit
	}
	p := problem.Errorf(code, "%s", err.Message).In(problem.Place{Path: path, Line: err.Line, Column: err.Column}).WithFix("%s", err.Fix)
	if err.Stray {
		at := lines.Of(data).Offset(err.Line, err.Column)
		p.EndLine, p.EndColumn, p.Edit = p.Line, p.Column+1, problem.Edit{Start: at, End: at + 1}
	}
	return p
}

// tolerated returns a warning about something that only the validator refuses.
func tolerated(code, format string, args ...any) problem.Problem {
	p := problem.Warnf(code, format, args...)
	p.ValidatorRefuses = true
	return p
}
