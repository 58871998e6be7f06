package scan

import (
	"context"
	"fmt"

	"github.com/cacheon-go/cacheon/internal/closure"
	"github.com/cacheon-go/cacheon/internal/parallel"
	"github.com/cacheon-go/cacheon/internal/text/pyast"
	"github.com/cacheon-go/cacheon/problem"
)

func (p *program) readAll(ctx context.Context) error {
	return parallel.For(ctx, len(p.modules), 1, func(i, _ int) { p.read(p.modules[i]) })
}

// sourceFindings returns what each file shows by itself. Call it once, after the imported files are marked.
func (p *program) sourceFindings() (findings []Finding) {
	for _, m := range p.modules {
		m.checkImportable()
		findings = append(findings, m.findings...)
	}
	return findings
}

// read parses one file and applies the source policy. It changes only m.
func (p *program) read(m *module) {
	if closure.Marked(p.tree, m.path) {
		marked := problem.Errorf("syntax", "the file starts with a byte order mark, which the validator refuses").At(m.path, 1).
			WithFix("save it as UTF-8 without a byte order mark")
		marked.Edit = closure.RemoveMark
		m.findings = append(m.findings, violation(marked))
	}
	file, err := closure.Parse(p.tree, m.path)
	if e, ok := err.(*pyast.Error); ok {
		found := m.syntax(e)
		if e.Encoding {
			found = problem.Errorf("encoding", "%s (line %d)", e.Message, e.Line).At(m.path, 0).WithFix("save it as UTF-8")
		}
		m.findings = append(m.findings, violation(found))
		return
	}
	m.file, m.names, m.compileError = file, file.Names(), file.CompileError()
	p.checkPolicy(m)
}

func (m *module) syntax(e *pyast.Error) problem.Problem {
	p := problem.Errorf("syntax", "%s", e.Message).At(m.path, e.Line)
	p.Column = e.Column
	return p
}

// checkImportable reports what stops a file that parses from being imported in the arena.
func (m *module) checkImportable() {
	if m.file == nil {
		return
	}
	if e := m.file.TypeCommentError; e != nil && m.imported {
		m.findings = append(m.findings, violation(m.syntax(e).
			WithFix("reword the comment so that it does not start with \"type:\"; intake parses type comments")))
	}
	if e := m.compileError; e != nil {
		f := violation(m.syntax(e))
		if f.Extra = !m.imported; e.Encoding {
			f.Code, f.Column, f.Fix = "encoding", 0, "remove the coding line; Python reads source as UTF-8"
		}
		m.findings = append(m.findings, f)
	}
	if m.imported {
		if n := tooDeep(m.file.Root, intakeFrames); n != nil {
			found := problem.Warnf("too-deep", "this code nests too deeply for the validator's copy detection, which fails at about 320 chained operations or 490 elif branches").
				WithFix("split it into several statements")
			found.ValidatorRefuses = true
			m.findings = append(m.findings, warning(m.at(n, found)))
		}
	}
	for _, e := range m.file.Beyond312[:min(len(m.file.Beyond312), m.maxFindings)] {
		found := m.syntax(e).WithFix("write it as Python 3.12 would have it")
		found.Code, found.ValidatorRefuses = "python-version", true
		found.Message = fmt.Sprintf("%s needs Python 3.13; the validator runs 3.12 and will refuse the file", e.Message)
		m.findings = append(m.findings, warning(found))
	}
}

// intakeFrames is how much of Python's recursion limit is left when the validator's
// intake starts to walk a syntax tree for its fingerprint.
const intakeFrames = 960

// tooDeep returns a node at which that walk would run out of frames, or nil.
func tooDeep(n *pyast.Node, frames int) *pyast.Node {
	if frames -= 3; n.Kind == pyast.If && n.Field == pyast.OrElse {
		frames++ // an elif costs less
	}
	if frames < 0 {
		return n
	}
	for c := n.First; c != nil; c = c.Next {
		if deep := tooDeep(c, frames); deep != nil {
			return deep
		}
	}
	return nil
}
