package copydetect

import (
	"bufio"
	"fmt"
	"html"
	"io"
	"strings"

	"github.com/cacheon-go/cacheon/problem"
)

// These limits keep the page small enough for a browser, even if vendored headers match.
const (
	pageMatches = 100
	pageLines   = 600 // of one definition
	pageColumns = 500
)

const pageHead = `<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
:root { color-scheme: light dark; --rule: #8885; --panel: #8881; --dim: light-dark(#595959, #aaa) }
body { font: 15px/1.5 system-ui, sans-serif; margin: 1.5rem auto; padding: 0 1rem; max-width: 110rem; overflow-wrap: anywhere }
h1 { font-size: 1.4rem } h2 { font-size: 1rem; margin: 2rem 0 .5rem }
dl { display: grid; grid-template-columns: max-content 1fr; gap: .2rem 1rem } dt, .note { color: var(--dim) } dd { margin: 0 }
.copy { color: light-dark(#b3261e, #ff8a80) } .advisory { color: light-dark(#8a5a00, #ffca5f) } .clean { color: light-dark(#1b6e2d, #7ddc8f) }
.pair { display: grid; grid-template-columns: 1fr 1fr; gap: .75rem }
figure { margin: 0; min-width: 0; border: 1px solid var(--rule); border-radius: 6px }
figcaption { padding: .3rem .6rem; background: var(--panel); border-bottom: 1px solid var(--rule) }
ol.source { margin: .4rem 0; padding: 0 .5rem 0 7ch; font: 12.5px/1.45 ui-monospace, monospace; white-space: pre-wrap }
ol.source li { min-height: 1.45em; padding-left: 4ch; text-indent: -4ch } ol.source li::marker { color: var(--dim) }
li.match { background: light-dark(#ffe9a8, #5c4a12) } li.part { background: light-dark(#fff6dc, #3a3218) } li.idle { opacity: .55 }
mark { background: light-dark(#ffe9a8, #5c4a12); color: inherit }
figure .note { margin: .4rem .6rem }
@media (max-width: 50rem) { .pair { grid-template-columns: 1fr } }
</style>
`

// A Side is one of the two bundles that a page of evidence shows.
type Side struct {
	Name string
	// File returns the text at a path, as [manifest.Tree.File] and [Code.File] do.
	File func(path string) (text string, ok bool)
}

// WriteHTML writes one self-contained page that shows the matches side by side, with
// the lines that match marked and those that compute nothing dimmed.
// It holds no script, and source text stays text.
func (r Report) WriteHTML(w io.Writer, earlier, later Side) error {
	p := page{bufio.NewWriter(w)}
	p.WriteString(pageHead)
	p.printf("<title>%s: %s against %s</title>\n", r.Verdict, later.Name, earlier.Name)
	p.printf("<h1><span class=\"%s\">%[1]s</span>: %s against %s</h1>\n<dl>\n", r.Verdict, later.Name, earlier.Name)
	p.printf("<dt>Reason<dd>%s\n<dt>Share<dd>%s of the earlier work\n", r.Reason, fmt.Sprintf("%.0f%%", 100*r.Share))
	p.printf("<dt>Similarity<dd>%s\n<dt>The later bundle<dd>%s\n", fmt.Sprintf("%.2f", r.Similarity), r.Work)
	p.printf("<dt>The validator's rule<dd><span class=\"%s\">%[1]s</span> %s %s\n</dl>\n", r.ParityVerdict, r.ParityReason, r.ParityRule)
	for _, finding := range r.Problems {
		if p.printf("<p>%s.", finding.Message); finding.Fix != "" {
			p.printf(" <span class=note>Fix: %s.</span>", finding.Fix)
		}
	}
	if len(r.Matches) == 0 {
		p.printf("<p class=note>No definitions match.\n")
	} else {
		p.printf("<p class=note><mark>Marked</mark> lines have steps that the other side has too: all of them, or some if the mark is pale. Dim lines compute nothing.\n")
	}
	sides := [2]listings{{Side: earlier}, {Side: later}}
	for _, m := range r.Matches[:min(len(r.Matches), pageMatches)] {
		p.printf("<h2>%s in %s <span class=note>%d of %d steps</span></h2>\n<div class=pair>\n", m.Earlier.Name, m.Later.Name, m.Shared, m.Steps)
		a, b := sides[0].of(m.Earlier.Path), sides[1].of(m.Later.Path)
		p.excerpt(earlier.Name, m.Earlier, a, a.classes(m.Earlier, b, m.Later))
		p.excerpt(later.Name, m.Later, b, b.classes(m.Later, a, m.Earlier))
		p.printf("</div>\n")
	}
	if more := len(r.Matches) - pageMatches; more > 0 {
		p.printf("<p class=note>%d smaller matches are not shown.\n", more)
	}
	return p.Flush()
}

type page struct{ *bufio.Writer }

// printf escapes every argument that is not a number.
func (p page) printf(format string, args ...any) {
	for i, arg := range args {
		if _, isNumber := arg.(int); !isNumber {
			args[i] = html.EscapeString(problem.Escape(fmt.Sprint(arg)))
		}
	}
	fmt.Fprintf(p, format, args...)
}

func (p page) excerpt(name string, at Place, l *listing, classes map[int]string) {
	lines := l.lines
	p.printf("<figure><figcaption><b>%s</b> %s:%d–%d</figcaption>\n<ol class=source start=%[3]d>", name, at.Path, at.FirstLine, at.LastLine)
	n := max(at.FirstLine, 1)
	for ; n <= min(at.LastLine, len(lines), at.FirstLine+pageLines-1); n++ {
		line := lines[n-1]
		if len(line) > pageColumns {
			line = strings.ToValidUTF8(line[:pageColumns], "") + " …"
		}
		if class := classes[n]; class != "" {
			p.printf("<li class=%s>%s</li>", class, line)
		} else {
			p.printf("<li>%s</li>", line)
		}
	}
	if p.printf("</ol>"); n <= at.LastLine {
		p.printf("<p class=note>Lines %d–%d are not shown.", n, at.LastLine)
	}
	p.printf("</figure>\n")
}
