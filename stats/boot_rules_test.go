package stats_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"sort"
	"testing"

	"github.com/cacheon-go/cacheon/stats"
)

// This file states the published rules of v20 to v24 a second time, as formulas over
// one flat list of windows and a table read from the top. It shares no code and no
// data with the package.

type sheetRow struct {
	stock       bool
	boot, load  int
	cost        float64
	decode, gap []float64
	turns, met  int
}

type sheet struct {
	version                   int
	rows                      []sheetRow
	loads                     []int
	w, b                      float64
	floor, tailFloor          map[int]float64
	gapBound                  float64
	tolerance, margin         float64
	loadMargin, futility, top float64
	barFutility               bool
}

func (s sheet) where(keep func(sheetRow) bool) (rows []sheetRow) {
	for _, r := range s.rows {
		if keep(r) {
			rows = append(rows, r)
		}
	}
	return rows
}

// contrast returns e and SE over the loads, from the candidate's first k boots.
func (s sheet) contrast(k int, loads []int) (e, se float64) {
	logMean := func(rows []sheetRow, skip int) float64 {
		var sum, n float64
		for i, r := range rows {
			if i != skip {
				sum, n = sum+r.cost, n+1
			}
		}
		return math.Log(sum / n)
	}
	L := float64(len(loads))
	for _, stock := range []bool{true, false} {
		boots, sign := k, -1.0
		if stock {
			boots, sign = len(s.where(func(r sheetRow) bool { return r.stock }))/len(s.where(func(r sheetRow) bool { return r.stock && r.boot == 1 })), 1
		}
		for boot := 1; boot <= boots; boot++ {
			X, V := 0.0, s.b*s.b/2
			for _, load := range loads {
				rows := s.where(func(r sheetRow) bool { return r.stock == stock && r.boot == boot && r.load == load })
				N, jackknife := float64(len(rows)), 0.0
				// The sum of squares about the mean is that over all pairs, divided by N.
				for i := range rows {
					for j := range i {
						jackknife += (N - 1) / N * math.Pow(logMean(rows, i)-logMean(rows, j), 2) / N
					}
				}
				X += logMean(rows, -1) / L
				V += math.Max(s.w*s.w/(2*N), jackknife) / (L * L)
			}
			e += sign * X / float64(boots)
			se += V / float64(boots*boots)
		}
	}
	return e, math.Sqrt(se)
}

const z90 = 1.2815515655446004 // the normal quantile at 1 − 0.125·0.8

// outcome returns the first line that applies after the candidate's boot k.
func (s sheet) outcome(k int) string {
	someLoad := func(fails func(load int, decode, gap []float64) bool) bool {
		for _, load := range s.loads {
			var decode, gap []float64
			for _, r := range s.where(func(r sheetRow) bool { return !r.stock && r.boot <= k && r.load == load }) {
				decode, gap = append(decode, r.decode...), append(gap, r.gap...)
			}
			sort.Float64s(decode)
			if sort.Float64s(gap); fails(load, decode, gap) {
				return true
			}
		}
		return false
	}
	share := func(stock bool) float64 {
		met, turns := 0, 0
		for _, r := range s.where(func(r sheetRow) bool { return r.stock == stock }) {
			met, turns = met+r.met, turns+r.turns
		}
		return float64(met) / float64(turns)
	}
	e, se := s.contrast(k, s.loads)
	speedup, bar, v24 := math.Exp(e), 1.015*s.top, s.version == 24
	for _, line := range []struct {
		when    bool
		outcome string
	}{
		{someLoad(func(load int, d, _ []float64) bool { return (d[(len(d)-1)/2]+d[len(d)/2])/2 < s.floor[load] }), "service_floor_not_met"},
		{v24 && someLoad(func(load int, d, _ []float64) bool { return d[(len(d)-1)/10] < s.tailFloor[load] }), "service_tail_floor_not_met"},
		{v24 && someLoad(func(_ int, _, g []float64) bool { return g[(len(g)-1)*99/100] > s.gapBound }), "service_itl_not_met"},
		{k == 2 && share(false)-share(true)-s.margin < -s.tolerance, "service_contract_not_met"},
		{k == 2 && s.loadMargin > 0 && someLoad(func(load int, _, _ []float64) bool {
			e, se := s.contrast(k, []int{load})
			return math.Exp(e+z90*se) < 1-s.loadMargin
		}), "load_regression"},
		{k == 1 && s.futility > 0 && speedup < 1-s.futility, "futile"},
		{k == 1 && s.barFutility && speedup < bar*(1-s.futility), "below_payment_bar"},
		{k == 1, "boot again"},
		{e-z90*se > 0 && speedup < bar, "below_payment_bar"},
		{e-z90*se > 0, "pass"},
		{speedup < 2-math.Exp(z90*se), "candidate_slower"},
	} {
		if line.when {
			return line.outcome
		}
	}
	return "speed_threshold_not_met"
}

// drawSheet makes up an arena and a run that lie near enough to every limit to cross it at times.
func drawSheet(rng *rand.Rand) (s sheet, candidateBoots int) {
	between := func(low, high float64) float64 { return low + (high-low)*rng.Float64() }
	maybe := func(x float64) float64 { return x * float64(rng.IntN(2)) }
	s = sheet{
		version: 20 + rng.IntN(5), loads: []int{64, 8, 24}[:1+rng.IntN(3)], w: between(0.001, 0.02), b: maybe(between(0, 0.02)),
		floor: map[int]float64{}, tailFloor: map[int]float64{}, gapBound: between(0.47, 0.7), tolerance: between(0.02, 0.3), margin: maybe(between(0, 0.03)),
		loadMargin: maybe(between(0.001, 0.02)), futility: maybe(between(0.005, 0.04)), top: 1 + maybe(between(0, 0.04)),
	}
	s.barFutility, candidateBoots = s.futility > 0 && rng.IntN(2) == 0, 1+min(1, rng.IntN(8))
	stockBoots := map[int]int{20: 4, 21: 4, 22: 2, 23: 2, 24: 2 + rng.IntN(3)}[s.version]
	gain, windows, scatter := between(-0.04, 0.07), 1+rng.IntN(5), between(0, 0.03)
	for _, load := range s.loads {
		s.floor[load], s.tailFloor[load] = between(30, 49), between(25, 44)
		cost, gain := between(5, 500), gain+0.02*rng.NormFloat64()
		for boot := range stockBoots + candidateBoots {
			r, level := sheetRow{stock: boot < stockBoots, boot: boot + 1, load: load}, 0.007*rng.NormFloat64()
			if !r.stock {
				r.boot, level = r.boot-stockBoots, level-gain
			}
			for range windows {
				r.cost, r.decode, r.gap, r.turns, r.met = cost*math.Exp(level+scatter*rng.NormFloat64()), nil, nil, 40, 28+rng.IntN(12)
				for range 1 + rng.IntN(30) {
					r.decode, r.gap = append(r.decode, between(40, 60)), append(r.gap, between(0.05, 0.5))
				}
				s.rows = append(s.rows, r)
			}
		}
	}
	return s, candidateBoots
}

// judge gives the sheet to the package.
func (s sheet) judge(t *testing.T) stats.Verdict {
	p := namedPolicy(t, fmt.Sprint("v", s.version))
	p.WindowNoise, p.BootNoise, p.Best, p.LoadMargin, p.FutilityMargin, p.BarFutility = s.w, s.b, s.top, s.loadMargin, s.futility, s.barFutility
	p.AttainmentTolerance, p.AttainmentMargin = &s.tolerance, s.margin
	for _, load := range s.loads {
		p.Limits = append(p.Limits, stats.Limit{Gate: "decode_p50", Load: load, Value: s.floor[load]})
		if s.version == 24 {
			p.Limits = append(p.Limits, stats.Limit{Gate: "decode_p10", Load: load, Value: s.tailFloor[load]}, stats.Limit{Gate: "itl_p99", Value: s.gapBound})
		}
	}
	var boots []stats.Boot
	for n := 1; n <= 4; n++ {
		for _, arm := range []stats.Arm{stats.Candidate, stats.Baseline} {
			boot := stats.Boot{Arm: arm}
			for _, sessions := range s.loads {
				load := stats.Load{Sessions: sessions, Samples: map[string][]float64{}}
				for _, r := range s.where(func(r sheetRow) bool { return r.stock == (arm == stats.Baseline) && r.boot == n && r.load == sessions }) {
					load.Costs, load.Turns, load.Met = append(load.Costs, r.cost), load.Turns+r.turns, load.Met+r.met
					load.Samples["decode"], load.Samples["itl"] = append(load.Samples["decode"], r.decode...), append(load.Samples["itl"], r.gap...)
				}
				boot.Loads = append(boot.Loads, load)
			}
			if boot.Loads[0].Costs != nil {
				boots = append(boots, boot)
			}
		}
	}
	v, err := p.Judge(boots)
	if err != nil {
		t.Fatal(err)
	}
	return v
}

func TestBootsAgreeWithThePublishedRules(t *testing.T) {
	seen := map[string]int{}
	for seed := range uint64(2000) {
		s, boots := drawSheet(rand.New(rand.NewPCG(seed, 20)))
		k, want := 1, s.outcome(1)
		if want == "boot again" && boots == 2 {
			k, want = 2, s.outcome(2)
		}
		seen[fmt.Sprintf("%s at boot %d", want, k)]++

		v := s.judge(t)
		got := map[bool]string{true: "pass", false: string(v.Reason)}[v.Decision == stats.Pass]
		switch {
		case v.ReadAgain:
			got = "boot again"
		case k == 1 && (v.Reason == stats.CandidateSlower || v.Reason == stats.ThresholdNotMet): // The rules name no reason here.
			got = "futile"
		}
		e, se := s.contrast(k, s.loads)
		if got != want || math.Abs(v.Speedup-math.Exp(e)) > 1e-12 || math.Abs(float64(v.Noise)-se) > 1e-12 || k == 2 && math.Abs(v.Required-math.Exp(z90*se)) > 1e-12 {
			t.Errorf("seed %d: got %s at %v ± %v, want %s at %v ± %v", seed, got, v.Speedup, v.Noise, want, math.Exp(e), se)
		}
	}
	// The three floors and the payment bar can each decide at either boot.
	if t.Log(seen); len(seen) != 15 {
		t.Errorf("the inputs reach %d of the 15 outcomes", len(seen))
	}
}
