package bench

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/internal/text/svg"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/node"
)

// A Profile says where stock SGLang spends each kind of step of one model, on one machine.
type Profile struct {
	Model   string         `json:"model"`
	SGLang  string         `json:"sglang"`
	Machine verify.Machine `json:"machine"`
	// Bar is the speedup of a whole step that the validator pays for.
	Bar   float64     `json:"bar"`
	Steps []node.Step `json:"steps"`
}

func newProfile(times *node.Times, opts Options) *Profile {
	return &Profile{Model: times.Model, SGLang: times.SGLang, Machine: times.Machine, Bar: 1 + opts.MinMargin, Steps: times.Steps}
}

// Addresses lists those that any step calls, each before those beneath it.
func (p *Profile) Addresses() (list []string) {
	for _, step := range p.Steps {
		at := 0
		for _, s := range step.Shares {
			if i := slices.Index(list, s.Address); i >= 0 {
				at = i + 1
			} else {
				list, at = slices.Insert(list, at, s.Address), at+1
			}
		}
	}
	return list
}

// Conditions says in a line what was measured.
func (p *Profile) Conditions() string {
	where := "the CPU"
	if p.Machine.Device == verify.CUDA {
		where = p.Machine.Name
	}
	return fmt.Sprintf("Stock SGLang %s without its compiled kernels, serving %s on %s", p.SGLang, p.Model, where)
}

// WriteSVG plots each address's share of each step as a bar.
func (p *Profile) WriteSVG(w io.Writer) error {
	const top, row, column, full = 108.0, 22.0, 170.0, 116.0
	addresses := p.Addresses()
	if len(addresses) == 0 {
		return errors.New("nothing was timed, so there is nothing to plot")
	}
	left := 48 + letterWidth*float64(len(slices.MaxFunc(addresses, func(a, b string) int { return len(a) - len(b) })))
	bottom := top + row*float64(len(addresses))
	// Below this share, even a node that cost nothing would not lift the step to the bar.
	least := 1 - 1/p.Bar

	var d svg.Document
	d.Open(max(760, left+column*float64(len(p.Steps))), bottom+48, "Where a step's time goes", p.Conditions())
	d.Text(24, 54, `fill="#555555"`, p.Conditions())
	for i, address := range addresses {
		if y := top + row*float64(i); i%2 == 0 {
			d.Printf(`<rect x="16" y="%.1f" width="%.1f" height="%v" fill="#f5f5f5"/>`, y, left+column*float64(len(p.Steps))-24, row)
		}
		d.Text(24, top+row*float64(i)+15, "", address)
	}
	for i, step := range p.Steps {
		x := left + column*float64(i)
		d.Text(x, top-24, `font-weight="bold"`, step.Name())
		d.Text(x, top-8, `fill="#555555"`, fmt.Sprintf("%.0f µs", 1e6*step.Seconds))
		for _, s := range step.Shares {
			y, colour := top+row*float64(slices.Index(addresses, s.Address)), svg.Blue
			if s.Share < least {
				colour = "#999999"
			} else if slices.ContainsFunc(addresses, func(other string) bool { return strings.HasPrefix(other, s.Address+".") }) {
				colour = "#8fc1dd"
			}
			d.Printf(`<rect x="%.1f" y="%.1f" width="%.1f" height="%v" fill="%s"/>`, x, y+4, max(1, full*s.Share), row-8, colour)
			d.Text(x+full*s.Share+5, y+15, "", fmt.Sprintf("%.1f%%", 100*s.Share))
		}
	}
	d.Text(24, bottom+28, `fill="#555555"`, fmt.Sprintf("A light bar includes the addresses beneath it. A grey one is too small to reach the bar of %.4g at any speed.", p.Bar))
	return d.Finish(w)
}
