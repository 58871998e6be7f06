package stats

import (
	"fmt"
	"math"
	"strings"

	"github.com/cacheon-go/cacheon/internal/ordered"
)

// An Arm is one side of a comparison.
type Arm string

// The two arms.
const (
	Baseline  Arm = "baseline"
	Candidate Arm = "candidate"
)

// A Window is an amount of work and the time that it took.
type Window struct {
	Tokens  int64   `json:"tokens"`
	Seconds float64 `json:"seconds"`
}

// A Read is one measurement of one arm: a Rate, or the Windows that give one.
type Read struct {
	Arm  Arm     `json:"arm"`
	Rate float64 `json:"rate,omitempty"`
	// Windows are the timed batches. If not nil, their median rate is the read's rate.
	Windows []Window `json:"windows,omitempty"`
	// Seconds runs from the start of the first window to the end of the last,
	// gaps included. Zero stands for the sum of the windows.
	Seconds float64 `json:"seconds,omitempty"`
	// Conditioning covers the last warm-up batches. V7 and V8 fail a candidate
	// whose conditioning is too slow beside that of B.
	Conditioning Window `json:"conditioning,omitzero"`
	// Line is the line of the file that gave the read, for errors.
	Line int `json:"-"`
}

// A Point is a read as it was scored.
type Point struct {
	Arm Arm `json:"arm"`
	// Name is B, C, B′ and so on; from an arm's fourth read, B4.
	Name string  `json:"name"`
	Rate float64 `json:"rate"`
	// Discarded marks a B′ that the validator leaves out, or a read or boot after the decision.
	Discarded bool `json:"discarded,omitempty"`
	// Trend is the baseline's fitted rate at this read, under our schedules.
	Trend float64 `json:"trend,omitempty"`
	// StdErr is the standard error of the log of a boot's rate.
	StdErr float64 `json:"std_err,omitempty"`
	// The rest is set for a read made of windows, and changes no decision.
	// Scatter is the windows' median deviation from Rate, as a fraction of it.
	Scatter float64 `json:"scatter,omitempty"`
	// TimedRate is all timed tokens over all timed seconds. ChargedRate counts conditioning too.
	TimedRate   float64 `json:"timed_rate,omitempty"`
	ChargedRate float64 `json:"charged_rate,omitempty"`
}

// readName names the arm's read with index i.
func readName(arm Arm, i int) string {
	letter := strings.ToUpper(string(arm[:1]))
	if i < 3 {
		return letter + [...]string{"", "′", "″"}[i]
	}
	return fmt.Sprint(letter, i+1)
}

func describeRead(arm Arm, i int) string {
	return fmt.Sprintf("%s (%s read %d)", readName(arm, i), arm, i+1)
}

// points checks the reads and gives each its rate.
func points(reads []Read, minWindows int) ([]Point, error) {
	scored := make([]Point, len(reads))
	count := map[Arm]int{}
	for i, r := range reads {
		if r.Arm != Baseline && r.Arm != Candidate {
			return nil, errorf(BadReads, r.Line, "read %d has the arm %q; want baseline or candidate", i+1, string(r.Arm))
		}
		n := count[r.Arm]
		count[r.Arm]++
		scored[i] = Point{Arm: r.Arm, Name: readName(r.Arm, n), Rate: r.Rate}
		if r.Windows != nil {
			if fault := scored[i].setWindows(r, minWindows); fault != "" {
				return nil, errorf(BadWindows, r.Line, "%s %s", describeRead(r.Arm, n), fault)
			}
		} else if !positive(r.Rate) {
			return nil, errorf(BadRate, r.Line, "the rate of %s is %v; a rate must be finite and above zero", describeRead(r.Arm, n), r.Rate)
		}
		if c := r.Conditioning; c != (Window{}) && (c.Tokens < 0 || !positive(c.Seconds)) {
			return nil, errorf(BadConditioning, r.Line, "%s has %d conditioning tokens in %v seconds, which is impossible", describeRead(r.Arm, n), c.Tokens, c.Seconds)
		}
	}
	return scored, nil
}

// setWindows returns what is wrong with the read's windows, or "".
func (p *Point) setWindows(r Read, minWindows int) (fault string) {
	if len(r.Windows) < minWindows {
		return fmt.Sprintf("has %d windows, and needs at least %d", len(r.Windows), minWindows)
	}
	rates := make([]float64, len(r.Windows))
	var tokens, seconds float64
	for i, w := range r.Windows {
		if w.Tokens <= 0 || !positive(w.Seconds) {
			return fmt.Sprintf("has %d tokens in %v seconds in window %d; both must be finite and above zero", w.Tokens, w.Seconds, i+1)
		}
		rates[i] = float64(w.Tokens) / w.Seconds
		tokens, seconds = tokens+float64(w.Tokens), seconds+w.Seconds
	}
	if r.Seconds != 0 {
		if seconds = r.Seconds; !positive(seconds) {
			return fmt.Sprintf("lasts %v seconds", seconds)
		}
	}
	p.Rate = ordered.Median(rates)
	for i := range rates {
		rates[i] = math.Abs(rates[i] - p.Rate)
	}
	p.Scatter = ordered.Median(rates) / p.Rate
	p.TimedRate = tokens / seconds
	p.ChargedRate = (float64(r.Conditioning.Tokens) + tokens) / (r.Conditioning.Seconds + seconds)
	if !positive(p.Rate) || math.IsInf(p.Scatter+p.TimedRate, 1) {
		return "has windows whose rate is not finite"
	}
	return ""
}

// ratesOf returns the rates of one arm that were not discarded, in order.
func ratesOf(points []Point, arm Arm) (rates []float64) {
	for _, p := range points {
		if p.Arm == arm && !p.Discarded {
			rates = append(rates, p.Rate)
		}
	}
	return rates
}
