package lint

import (
	"fmt"
	"io"
	"strings"

	"github.com/cacheon-go/cacheon/internal/text/lines"
	"github.com/cacheon-go/cacheon/problem"
)

// These are the escapes of GitHub's workflow commands, for a message and for a property.
var (
	githubMessage  = strings.NewReplacer("%", "%25", "\n", "%0A")
	githubProperty = strings.NewReplacer("%", "%25", ":", "%3A", ",", "%2C")
)

// WriteGitHub writes each problem as a workflow command, which GitHub Actions shows
// beside the code. Paths start with folder, as in [Report.WriteSARIF].
func (r *Report) WriteGitHub(w io.Writer, folder string) error {
	tables := lines.Tables{Files: r.Tree}
	var out strings.Builder
	for _, p := range r.Problems {
		fmt.Fprintf(&out, "::%s title=%s,file=%s", p.Severity, property(p.Code), property(fileOf(p, folder)))
		if p = inCharacters(tables.Of(p.Path), p); p.Line > 0 {
			fmt.Fprintf(&out, ",line=%d,endLine=%d", p.Line, max(p.EndLine, p.Line))
		}
		if p.Line > 0 && p.EndLine == p.Line { // GitHub takes columns only within one line
			fmt.Fprintf(&out, ",col=%d,endColumn=%d", p.Column, p.EndColumn)
		}
		fmt.Fprintf(&out, "::%s\n", githubMessage.Replace(advice(p)))
	}
	_, err := io.WriteString(w, out.String())
	return err
}

func property(text string) string { return githubProperty.Replace(problem.Escape(text)) }
