package stats

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/cacheon-go/cacheon/internal/text/svg"
)

// A column is one estimate in a plot of boots, as a speedup over stock's mean.
type column struct {
	Point
	low, high float64
}

// columns returns each boot, then each load if there are several, then the whole.
func (v Verdict) columns() (all []column) {
	var stock float64
	rates := ratesOf(v.Points, Baseline)
	for _, rate := range rates {
		stock += math.Log(rate) / float64(len(rates))
	}
	for _, r := range v.Points {
		r.Rate /= math.Exp(stock)
		all = append(all, column{r, r.Rate * math.Exp(-r.StdErr), r.Rate * math.Exp(r.StdErr)})
	}
	for _, l := range v.Boots.Loads {
		if len(v.Boots.Loads) > 1 {
			all = append(all, column{Point{Arm: Candidate, Name: fmt.Sprint("load ", l.Sessions), Rate: l.Speedup}, l.Low, l.High})
		}
	}
	return append(all, column{Point{Arm: Candidate, Name: "all", Rate: v.Speedup}, v.Boots.Low, v.Boots.High})
}

// writeBootSVG plots boots and loads against stock, the speedup that shows a gain, and the payment bar.
func (v Verdict) writeBootSVG(w io.Writer) error {
	type line struct {
		name, colour, dashes string
		at                   float64
	}
	lines := []line{{"stock", baselineColour, "none", 1}, {"gain shown", "#777777", "2 3", v.Required}, {"paid", barColour, "6 4", v.Boots.Bar}}
	slices.SortStableFunc(lines, func(a, b line) int { return cmp.Compare(a.at, b.at) })
	columns, low, high := v.columns(), lines[0].at, lines[2].at
	for _, c := range columns {
		low, high = min(low, c.low), max(high, c.high)
	}
	pad := max((high-low)/12, 1e-6)
	p := &plot{low: max(0, low-pad), high: high + pad, count: len(columns)}
	if !positive(p.high) || !(p.low < p.high) {
		return errorf(BadRate, 0, "the costs are too extreme to plot")
	}
	p.heading(fmt.Sprintf("%s under %s: speedup %.5g", cmp.Or(string(v.Decision), "BOOT AGAIN"), v.Schedule, v.Speedup), v.Explanation)
	p.axis("speedup over stock")

	label := math.Inf(1)
	for _, l := range lines {
		p.rule(l.at, fmt.Sprintf(`stroke="%s" stroke-width="1.5" stroke-dasharray="%s"`, l.colour, l.dashes))
		label = min(p.y(l.at), label-15)
		p.Text(plotRight+8, label+4, `fill="`+l.colour+`"`, fmt.Sprintf("%s %.4f", l.name, l.at))
	}
	divide := (p.x(len(v.Points)-1) + p.x(len(v.Points))) / 2
	p.Printf(`<path d="M%.1f %v V%v" stroke="#888888"/>`, divide, plotTop, plotBottom)
	for i, c := range columns {
		colour := map[Arm]string{Baseline: svg.Blue, Candidate: svg.Orange}[c.Arm]
		p.Printf(`<path d="M%.1f %.1f V%.1f" stroke="%s" stroke-width="1.5"/>`, p.x(i), p.y(c.low), p.y(c.high), colour)
		p.mark(p.x(i), p.y(c.Rate), max(2, min(6, 160/float64(len(columns)))), c.Point, fmt.Sprintf("%s: %.4f (%.4f to %.4f)", c.Name, c.Rate, c.low, c.high))
		if every := (len(columns) + 11) / 12; (len(columns)-1-i)%every == 0 {
			p.Text(p.x(i), plotBottom+18, `text-anchor="middle"`, c.Name)
		}
	}
	p.Text((plotLeft+divide)/2, plotBottom+38, `text-anchor="middle"`, "boots, with one standard error")
	p.Text((divide+plotRight)/2, plotBottom+38, `text-anchor="middle"`, "speedup, with its bounds")
	p.legend(v.Points)
	return p.Finish(w)
}
