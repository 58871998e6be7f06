// Package svg writes the frame and the text of a plot.
//
//	var d svg.Document
//	d.Open(760, 460, "PASS", "The candidate is 3% faster.")
//	d.Printf(`<circle cx="%v" cy="%v" r="4"/>`, x, y)
//	err := d.Finish(w)
//
// Text is always escaped, so a name that a user chose cannot become markup.
package svg

import (
	"bytes"
	"fmt"
	"html"
	"io"
	"math"
	"strings"
	"unicode"
)

// Blue and Orange stay apart for colour-blind readers.
const Blue, Orange = "#0072b2", "#d55e00"

// A Document collects a plot in memory, so that a failed plot writes nothing.
type Document struct{ buf bytes.Buffer }

// Open starts a white page of the given size in pixels, and writes its title at the top.
func (d *Document) Open(width, height float64, title, description string) {
	d.Printf(`<svg xmlns="http://www.w3.org/2000/svg" width="%.0f" height="%.0f" viewBox="0 0 %.0[1]f %.0[2]f" role="img" font-family="sans-serif" font-size="12" fill="#222222">`, width, height)
	d.Printf(`<title>%s</title><desc>%s</desc><rect width="100%%" height="100%%" fill="#ffffff"/>`, Escape(title), Escape(description))
	d.Text(24, 32, `font-size="17" font-weight="bold"`, title)
}

// Printf adds a line of markup. Text among the arguments must go through [Escape].
func (d *Document) Printf(format string, args ...any) { fmt.Fprintf(&d.buf, format+"\n", args...) }

// Text draws s at a point. The attributes are markup.
func (d *Document) Text(x, y float64, attributes, s string) {
	d.Printf(`<text x="%.1f" y="%.1f" %s>%s</text>`, x, y, attributes, Escape(s))
}

// Finish closes the document and writes it to w.
func (d *Document) Finish(w io.Writer) error {
	d.Printf("</svg>")
	_, err := d.buf.WriteTo(w)
	return err
}

// Escape makes s safe as XML text. XML cannot hold control characters, so they become spaces.
func Escape(s string) string {
	return html.EscapeString(strings.Map(func(r rune) rune {
		if !unicode.IsGraphic(r) {
			return ' '
		}
		return r
	}, s))
}

// Ticks returns evenly spaced round values from low to high, with about as many gaps as given.
func Ticks(low, high float64, gaps int) (ticks []float64) {
	step := math.Pow(10, math.Floor(math.Log10((high-low)/3)))
	for _, factor := range []float64{2, 2.5, 2} {
		if (high-low)/step > float64(gaps) {
			step *= factor
		}
	}
	for i := math.Ceil(low / step); i*step <= high && len(ticks) <= gaps; i++ {
		ticks = append(ticks, i*step)
	}
	return ticks
}
