package stats_test

import (
	"encoding/json"
	"errors"
	"math"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/stats"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

// A number may be spelled "NaN", "Inf" or "-Inf".
type number float64

func (n *number) UnmarshalJSON(text []byte) error {
	f, err := strconv.ParseFloat(strings.Trim(string(text), `"`), 64)
	*n = number(f)
	return err
}

type answer struct {
	Error                    stats.ErrorClass
	Speedup, Noise, Required number
	BaselinesUsed            int `json:"baselines_used"`
	Decision                 problem.Verdict
	Reason                   stats.Reason
	ReadAgain                bool     `json:"read_again"`
	BaselineRates            []number `json:"baseline_rates"`
	CandidateRates           []number `json:"candidate_rates"`
	BaselineScatter          []number `json:"baseline_scatter"`
	CandidateScatter         []number `json:"candidate_scatter"`
}

type speedCase struct {
	Name                string
	Schedule            stats.Schedule
	Policy              stats.Policy
	Baseline, Candidate []number
	BaselineWindows     [][][2]float64 `json:"baseline_windows"`
	CandidateWindows    [][][2]float64 `json:"candidate_windows"`
	Conditioning        struct {
		BaselineTokens   int64   `json:"baseline_tokens"`
		BaselineSeconds  float64 `json:"baseline_seconds"`
		CandidateTokens  int64   `json:"candidate_tokens"`
		CandidateSeconds float64 `json:"candidate_seconds"`
	}
	Expect answer
}

func (c speedCase) judge() (stats.Verdict, error) {
	var reads []stats.Read
	add := func(arm stats.Arm, rates []number, windows [][][2]float64, conditioning stats.Window) {
		for _, rate := range rates {
			reads = append(reads, stats.Read{Arm: arm, Rate: float64(rate), Conditioning: conditioning})
		}
		for _, w := range windows {
			read := stats.Read{Arm: arm, Windows: []stats.Window{}, Conditioning: conditioning}
			for _, pair := range w {
				read.Windows = append(read.Windows, stats.Window{Tokens: int64(pair[0]), Seconds: pair[1]})
			}
			reads = append(reads, read)
		}
	}
	add(stats.Baseline, c.Baseline, c.BaselineWindows, stats.Window{Tokens: c.Conditioning.BaselineTokens, Seconds: c.Conditioning.BaselineSeconds})
	add(stats.Candidate, c.Candidate, c.CandidateWindows, stats.Window{Tokens: c.Conditioning.CandidateTokens, Seconds: c.Conditioning.CandidateSeconds})
	return stats.Judge(c.Schedule, reads, c.Policy)
}

func (c speedCase) answer() answer {
	v, err := c.judge()
	if e, ok := errors.AsType[*stats.Error](err); ok {
		return answer{Error: e.Class}
	}
	a := answer{
		Speedup: number(v.Speedup), Noise: number(v.Noise), Required: number(v.Required),
		BaselinesUsed: v.BaselinesUsed, Decision: v.Decision, Reason: v.Reason, ReadAgain: v.ReadAgain,
	}
	for _, p := range v.Points {
		switch {
		case c.BaselineWindows == nil:
		case p.Arm == stats.Baseline:
			a.BaselineRates, a.BaselineScatter = append(a.BaselineRates, number(p.Rate)), append(a.BaselineScatter, number(p.Scatter))
		default:
			a.CandidateRates, a.CandidateScatter = append(a.CandidateRates, number(p.Rate)), append(a.CandidateScatter, number(p.Scatter))
		}
	}
	return a
}

func loadCases(t *testing.T, name string) map[string]speedCase {
	t.Helper()
	f, err := os.Open(name)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	cases := map[string]speedCase{}
	for dec := json.NewDecoder(f); dec.More(); {
		var c speedCase
		if err := dec.Decode(&c); err != nil {
			t.Fatal(err)
		}
		cases[c.Name] = c
	}
	return cases
}

// The figures must equal the peer's to the last bit.
func TestConformance(t *testing.T) {
	for _, file := range []string{"testdata/cases.jsonl", "testdata/many_reads.jsonl"} {
		for name, c := range loadCases(t, file) {
			if diff := cmp.Diff(c.Expect, c.answer()); diff != "" {
				t.Errorf("%s (-want +got):\n%s", name, diff)
			}
		}
	}
}

func TestRecordedRounds(t *testing.T) {
	cases, checked := loadCases(t, "testdata/cases.jsonl"), 0
	for _, row := range readCSV(t, "testdata/recorded.csv") {
		speedup, required, decision, reason, name := row[7], row[8], problem.Verdict(row[9]), stats.Reason(row[10]), row[12]
		if name == "" {
			continue
		}
		checked++
		v, err := cases[name].judge()
		if err != nil || v.Decision != decision {
			t.Errorf("%s: got %s, %v; published %s", name, v.Decision, err, decision)
		}
		if decision != stats.Pass && reason != "" && ((reason == stats.SpeedNoise) != (decision == stats.NoDecision) || reason != "speed_regression" && reason != v.Reason) {
			t.Errorf("%s: got the reason %q; published %q", name, v.Reason, reason)
		}
		for published, got := range map[string]float64{speedup: v.Speedup, required: v.Required} {
			if want, err := strconv.ParseFloat(published, 64); err == nil && math.Abs(got-want) > 1e-4 {
				t.Errorf("%s: got %v; published %v", name, got, want)
			}
		}
	}
	if checked < 90 {
		t.Errorf("only %d rounds were checked", checked)
	}
}

func TestWarnings(t *testing.T) {
	cases := loadCases(t, "testdata/cases.jsonl")
	for name, want := range map[string][]string{
		"bracket-clear-win":                          nil,
		"v8-clear-win":                               nil,
		"v8-no-gain":                                 nil,
		"v8-slower-than-dropped-bookend-passes":      {"baseline_discarded", "slower_than_discarded_baseline", "drift_comparable_to_gain", "noise_from_two_reads"},
		"v7-five-percent-loss-is-not-called-slower":  {"loss_not_called_slower"},
		"v8-mean-clears-but-worst-bookend-does-not":  {"fail_above_bar"},
		"v8-windows-scatter-over-bound-still-graded": {"window_scatter"},
		"v8-windows-median-hides-stalls":             {"median_hides_stalls"},
	} {
		v, _ := cases[name].judge()
		if diff := cmp.Diff(want, codes(v)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func codes(v stats.Verdict) (list []string) {
	for _, w := range v.Warnings {
		list = append(list, w.Code)
	}
	return list
}

func TestEveryVerdictIsExplainedAndSurvivesJSON(t *testing.T) {
	for name, c := range loadCases(t, "testdata/cases.jsonl") {
		v, err := c.judge()
		if err != nil {
			continue
		}
		if !strings.HasSuffix(v.Explanation, ".") || strings.Contains(v.Explanation, "%!") {
			t.Errorf("%s is explained as %q", name, v.Explanation)
		}
		text, err := json.Marshal(v)
		var back stats.Verdict
		if err := errors.Join(err, json.Unmarshal(text, &back)); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if diff := cmp.Diff(v, back, cmpopts.EquateEmpty()); diff != "" {
			t.Errorf("%s (-sent +received):\n%s", name, diff)
		}
	}
}

func TestBadRatesNameTheRead(t *testing.T) {
	for _, s := range []stats.Schedule{stats.Bracketed, stats.V7, stats.V8, stats.Interleaved, stats.Sequential} {
		for _, rate := range []float64{0, -1, math.NaN(), math.Inf(1)} {
			_, err := stats.Judge(s, stats.Bracket{Baseline: []float64{100, rate}, Candidate: []float64{103}}.Reads(), stats.Policy{})
			if e, ok := errors.AsType[*stats.Error](err); !ok || e.Class != stats.BadRate || !strings.Contains(e.Message, "B′ (baseline read 2)") {
				t.Errorf("%s with a B′ of %v: %v", s, rate, err)
			}
		}
	}
}

func TestRatesOfARead(t *testing.T) {
	r := stats.Read{
		Arm: stats.Baseline, Windows: []stats.Window{{Tokens: 100, Seconds: 1}, {Tokens: 100, Seconds: 2}, {Tokens: 100, Seconds: 4}, {Tokens: 100, Seconds: 0.5}},
		Seconds: 8, Conditioning: stats.Window{Tokens: 200, Seconds: 2},
	}
	v, err := stats.Judge(stats.Bracketed, []stats.Read{r}, stats.Policy{})
	want := []stats.Point{{Arm: stats.Baseline, Name: "B", Rate: 75, Scatter: 0.5, TimedRate: 50, ChargedRate: 60}}
	if diff := cmp.Diff(want, v.Points); err != nil || diff != "" {
		t.Error(err, diff)
	}
}
