package stats

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/internal/text/svg"
)

// The plot's frame in pixels, and its colours.
const (
	svgWidth, svgHeight = 760, 460
	plotLeft, plotRight = 84.0, 630.0
	plotTop, plotBottom = 96.0, 380.0

	baselineColour, candidateColour, barColour = svg.Blue, svg.Orange, "#222222"
)

type plot struct {
	svg.Document
	low, high float64
	count     int // of reads
}

func (p *plot) x(read int) float64 {
	return plotLeft + (plotRight-plotLeft)*(float64(read)+0.5)/float64(p.count)
}

func (p *plot) y(rate float64) float64 {
	return plotBottom - (plotBottom-plotTop)*max(0, min(1, (rate-p.low)/(p.high-p.low)))
}

func (p *plot) rule(rate float64, attributes string) {
	p.Printf(`<line x1="%v" x2="%v" y1="%.1f" y2="%.1[3]f" %s/>`, plotLeft, plotRight, p.y(rate), attributes)
}

// mark draws a circle for the baseline or a diamond for the candidate; hollow if discarded.
func (p *plot) mark(x, y, size float64, r Point, title string) {
	colour := map[Arm]string{Baseline: baselineColour, Candidate: candidateColour}[r.Arm]
	fill := colour
	if r.Discarded {
		fill = "#ffffff"
	}
	style := fmt.Sprintf(`fill="%s" stroke="%s" stroke-width="1.5"><title>%s</title>`, fill, colour, svg.Escape(title))
	if r.Arm == Baseline {
		p.Printf(`<circle cx="%.1f" cy="%.1f" r="%.1f" %s</circle>`, x, y, size, style)
	} else {
		p.Printf(`<path d="M%.1f %.1f l%.1[3]f %.1[3]f l-%.1[3]f %.1[3]f l-%.1[3]f -%.1[3]f z" %s</path>`, x, y-1.25*size, 1.25*size, style)
	}
}

// levels holds, at each read that counts, the baseline's rate and the bar.
type levels struct {
	centre, bar []float64
	band        float64 // relative
}

func (v Verdict) levels() (l levels) {
	baselines := ratesOf(v.Points, Baseline)
	if len(baselines) == 0 {
		return l
	}
	if positive(float64(v.Noise)) {
		l.band = float64(v.Noise)
	}
	for _, r := range v.Points {
		if r.Trend > 0 {
			l.centre, l.bar = append(l.centre, r.Trend), append(l.bar, r.Trend*v.Required)
		}
	}
	if l.centre != nil {
		return l
	}
	centre := mean(baselines)
	against := centre
	if v.Schedule.resident() {
		against = slices.Max(baselines)
	}
	l.centre, l.bar = slices.Repeat([]float64{centre}, len(v.Points)), slices.Repeat([]float64{against * v.Required}, len(v.Points))
	return l
}

// WriteSVG plots the reads in measuring order, with the baseline's mean or
// fitted drift, the noise band around it, and the rate that the candidate must reach.
// Boots are plotted as speedups over stock, with their errors and the payment bar.
func (v Verdict) WriteSVG(w io.Writer) error {
	if w == nil {
		return errors.New("stats: no writer")
	}
	if v.Boots != nil {
		return v.writeBootSVG(w)
	}
	rates := make([]float64, len(v.Points))
	for i, r := range v.Points {
		if rates[i] = r.Rate; !positive(r.Rate) {
			return errorf(BadRate, 0, "the rate of %s is %v, which cannot be plotted", r.Name, r.Rate)
		}
	}
	l := v.levels()
	if l.centre == nil {
		return errorf(BadReads, 0, "a plot needs a read of the baseline")
	}
	low := min(slices.Min(rates), slices.Min(l.centre)*(1-l.band))
	high := max(slices.Max(rates), slices.Max(l.centre)*(1+l.band), slices.Max(l.bar))
	pad := max((high-low)/8, high*1e-6)
	p := &plot{low: max(0, low-pad), high: high + pad, count: len(rates)}
	if !positive(p.high) || p.high-p.low < 1e-300 {
		return errorf(BadRate, 0, "the rates are too extreme to plot")
	}

	title := fmt.Sprintf("%s under %s: speedup %.5g, bar %.5g", cmp.Or(string(v.Decision), "READ AGAIN"), v.Schedule, v.Speedup, v.Required)
	p.heading(title, v.Explanation)
	p.axis("rate (higher is better)")
	p.levels(l, v)
	p.reads(v.Points)
	return p.Finish(w)
}

func (p *plot) heading(title, explanation string) {
	p.Open(svgWidth, svgHeight, title, explanation)
	for i, line := range wrap(explanation, 105) {
		p.Text(24, 54+16*float64(i), `fill="#555555"`, line)
	}
}

func wrap(s string, width int) (lines []string) {
	for word := range strings.FieldsSeq(s) {
		if last := len(lines) - 1; last >= 0 && len(lines[last])+1+len(word) <= width {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}

// axis draws grid lines at round rates.
func (p *plot) axis(name string) {
	for _, rate := range svg.Ticks(p.low, p.high, 8) {
		p.rule(rate, `stroke="#e4e4e4"`)
		p.Text(plotLeft-8, p.y(rate)+4, `text-anchor="end"`, fmt.Sprintf("%.8g", rate))
	}
	p.Printf(`<text transform="translate(20 %v) rotate(-90)" text-anchor="middle">%s</text>`, (plotTop+plotBottom)/2, name)
	p.Printf(`<path d="M%v %v V%v H%v" fill="none" stroke="#888888"/>`, plotLeft, plotTop, plotBottom, plotRight)
}

// curve returns the corners of a line through the rates times scale, held level to the frame's edges.
func (p *plot) curve(rates []float64, scale float64) []string {
	corner := func(x, rate float64) string { return fmt.Sprintf("%.1f,%.1f", x, p.y(rate*scale)) }
	corners := []string{corner(plotLeft, rates[0])}
	for i, rate := range rates {
		corners = append(corners, corner(p.x(i), rate))
	}
	return append(corners, corner(plotRight, rates[len(rates)-1]))
}

func (p *plot) levels(l levels, v Verdict) {
	lower := p.curve(l.centre, 1-l.band)
	slices.Reverse(lower)
	p.Printf(`<polygon points="%s" fill="%s" fill-opacity="0.13"/>`, strings.Join(append(p.curve(l.centre, 1+l.band), lower...), " "), baselineColour)
	p.Printf(`<polyline points="%s" fill="none" stroke="%s"/>`, strings.Join(p.curve(l.centre, 1), " "), baselineColour)
	p.Printf(`<polyline points="%s" fill="none" stroke="%s" stroke-width="1.5" stroke-dasharray="6 4"/>`, strings.Join(p.curve(l.bar, 1), " "), barColour)

	noise := "noise not measured"
	if v.BaselinesUsed > 1 {
		noise = "noise ±" + percent(float64(v.Noise))
	}
	centre, bar := l.centre[len(l.centre)-1], l.bar[len(l.bar)-1]
	p.Text(plotRight+8, min(p.y(bar), p.y(centre)-15)+4, `font-weight="bold"`, fmt.Sprintf("bar %.6g", bar))
	p.Text(plotRight+8, p.y(centre)+4, `fill="`+baselineColour+`"`, fmt.Sprintf("baseline %.6g", centre))
	p.Text(plotRight+8, p.y(centre)+19, `fill="`+baselineColour+`"`, noise)
}

func (p *plot) reads(points []Point) {
	n := len(points)
	every := (n + 17) / 18
	for i, r := range points {
		x, y := p.x(i), p.y(r.Rate)
		p.mark(x, y, max(2, min(6, 160/float64(n))), r, fmt.Sprintf("%s: %.8g", r.Name, r.Rate))
		if n <= 6 {
			p.Text(x+11, y-7, `stroke="#ffffff" stroke-width="3" paint-order="stroke"`, fmt.Sprintf("%.6g", r.Rate))
			p.Text(x, plotBottom+18, `text-anchor="middle"`, r.Name)
		} else if (i+1)%every == 0 {
			p.Text(x, plotBottom+18, `text-anchor="middle"`, fmt.Sprint(i+1))
		}
	}
	p.Text((plotLeft+plotRight)/2, plotBottom+38, `text-anchor="middle"`, "reads in measuring order")
	p.legend(points)
}

func (p *plot) legend(points []Point) {
	legend := []Point{{Arm: Baseline, Name: "baseline"}, {Arm: Candidate, Name: "candidate"}}
	if i := slices.IndexFunc(points, func(r Point) bool { return r.Discarded }); i >= 0 {
		legend = append(legend, Point{Arm: points[i].Arm, Name: "discarded", Discarded: true})
	}
	for i, r := range legend {
		x := plotLeft + 6 + 110*float64(i)
		p.mark(x, svgHeight-18, 5, r, r.Name)
		p.Text(x+12, svgHeight-14, "", r.Name)
	}
}
