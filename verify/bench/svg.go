package bench

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/cacheon-go/cacheon/internal/text/svg"
	"github.com/cacheon-go/cacheon/stats"
)

// The plot's measures in pixels.
const (
	plotTop, rowHeight   = 92.0, 30.0
	plotWidth, noteWidth = 380.0, 230.0
	letterWidth          = 7.0
)

// A forest plot has a row for each interval, on a logarithmic axis.
type forest struct {
	svg.Document
	left, low, high float64
}

func (f *forest) x(speedup float64) float64 {
	return f.left + plotWidth*(math.Log(speedup)-f.low)/(f.high-f.low)
}

// WriteSVG plots each shape's speedup with its interval, beside its control and the bar.
func (r *Report) WriteSVG(w io.Writer) error {
	if len(r.Shapes) == 0 {
		return errors.New("nothing was timed, so there is nothing to plot")
	}
	var names []string
	var results []Result
	for _, t := range r.Shapes {
		name := t.Name()
		if slices.ContainsFunc(r.Shapes, func(other Timing) bool { return other.Slot != t.Slot }) {
			name = t.Slot + " " + name
		}
		names, results = append(names, name), append(results, t.Result)
	}
	names, results = append(names, "all shapes"), append(results, r.Result)

	bar := 1 + r.MinMargin
	f := &forest{left: 160, low: -math.Log(bar), high: math.Log(bar)}
	for i, res := range results {
		f.left = max(f.left, 36+letterWidth*float64(len(names[i])))
		f.low, f.high = min(f.low, math.Log(min(res.Low, res.Control))), max(f.high, math.Log(max(res.High, res.Control)))
	}
	pad := (f.high - f.low) / 12
	f.low, f.high = f.low-pad, f.high+pad
	bottom := plotTop + rowHeight*float64(len(results))

	title := fmt.Sprintf("%s: speedup %.4f (%.4f to %.4f)", r.Decision, r.Speedup, r.Low, r.High)
	f.Open(f.left+plotWidth+noteWidth, bottom+80, title, r.Conditions())
	f.Text(24, 54, `fill="#555555"`, r.Conditions())
	f.axis(bar, bottom)
	for i, res := range results {
		f.row(plotTop+rowHeight*(float64(i)+0.5), names[i], res, i == len(results)-1)
	}
	f.Text(f.left+plotWidth/2, bottom+38, `text-anchor="middle"`, "speedup over the baseline, with its 95% interval")
	f.Printf(`<circle cx="%.1f" cy="%.1f" r="3" fill="#ffffff" stroke="#777777"/>`, f.left+6, bottom+58)
	f.Text(f.left+16, bottom+62, `fill="#555555"`, "control: the baseline against itself")
	return f.Finish(w)
}

func (f *forest) axis(bar, bottom float64) {
	line := func(speedup float64, attributes string) {
		f.Printf(`<line x1="%.1f" x2="%.1[1]f" y1="%v" y2="%v" %s/>`, f.x(speedup), plotTop, bottom, attributes)
	}
	for _, tick := range ticks(math.Exp(f.low), math.Exp(f.high)) {
		line(tick, `stroke="#e4e4e4"`)
		f.Text(f.x(tick), bottom+18, `text-anchor="middle"`, fmt.Sprintf("%.5g", tick))
	}
	line(1, `stroke="#888888"`)
	line(bar, `stroke="#222222" stroke-width="1.5" stroke-dasharray="6 4"`)
	f.Text(f.x(bar), plotTop-8, `text-anchor="middle" font-weight="bold"`, fmt.Sprintf("bar %.5g", bar))
}

// ticks returns at most eight round values: evenly spaced over a narrow range, powers of two over a wide one.
func ticks(low, high float64) (list []float64) {
	if high > 4*low {
		stride := math.Ceil(math.Log2(high/low) / 7)
		for e := math.Ceil(math.Log2(low)/stride) * stride; e <= math.Log2(high); e += stride {
			list = append(list, math.Exp2(e))
		}
		return list
	}
	return svg.Ticks(low, high, 7)
}

func (f *forest) row(y float64, name string, r Result, bold bool) {
	colour, weight := "#555555", ""
	if r.Decision == stats.Pass {
		colour = svg.Blue
	} else if r.Reason == stats.CandidateSlower {
		colour = svg.Orange
	}
	if bold {
		weight = ` font-weight="bold"`
	}
	f.Text(f.left-12, y+4, `text-anchor="end"`+weight, name)
	f.Printf(`<circle cx="%.1f" cy="%.1f" r="3" fill="#ffffff" stroke="#777777"/>`, f.x(r.Control), y+8)
	f.Printf(`<path d="M%.1f %.1f v10 m0 -5 H%.1f m0 -5 v10" fill="none" stroke="%s" stroke-width="1.5"/>`, f.x(r.Low), y-5, f.x(r.High), colour)
	f.Printf(`<circle cx="%.1f" cy="%.1f" r="4" fill="%s"/>`, f.x(r.Speedup), y, colour)
	f.Text(f.left+plotWidth+12, y+4, `fill="`+colour+`"`+weight, fmt.Sprintf("%.3f (%.3f to %.3f) %s", r.Speedup, r.Low, r.High, r.Summary()))
}
