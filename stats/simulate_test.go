package stats_test

import (
	"encoding/csv"
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/internal/testing/sweep"
	"github.com/cacheon-go/cacheon/stats"
)

type model struct {
	name  string
	noise stats.NoiseModel
}

// The last two are offsets that no comparison within one round can see.
var models = []model{
	{"window 0.2%", stats.NoiseModel{Window: 0.002}},
	{"window 0.5%", stats.NoiseModel{Window: 0.005}},
	{"window 1%", stats.NoiseModel{Window: 0.01}},
	{"window 2%", stats.NoiseModel{Window: 0.02}},
	{"read 0.2%", stats.NoiseModel{Window: 0.002, Read: 0.002}},
	{"read 0.5%", stats.NoiseModel{Window: 0.002, Read: 0.005}},
	{"read 1%", stats.NoiseModel{Window: 0.002, Read: 0.01}},
	{"read 2%", stats.NoiseModel{Window: 0.002, Read: 0.02}},
	{"linear +1%", stats.NoiseModel{Window: 0.005, Drift: 0.01}},
	{"linear +4%", stats.NoiseModel{Window: 0.005, Drift: 0.04}},
	{"linear −4%", stats.NoiseModel{Window: 0.005, Drift: -0.04}},
	{"warm-up 1%", stats.NoiseModel{Window: 0.005, WarmUp: 0.01}},
	{"warm-up 4%", stats.NoiseModel{Window: 0.005, WarmUp: 0.04}},
	{"AR(1) 0.5%", stats.NoiseModel{Correlated: 0.005}},
	{"AR(1) 2%", stats.NoiseModel{Correlated: 0.02}},
	{"stalls", stats.NoiseModel{Window: 0.005, Stalls: 0.05}},
	{"process 0.5%", stats.NoiseModel{Window: 0.002, Process: 0.005}},
	{"role bias", stats.NoiseModel{Window: 0.002, RoleBias: 0.016}},
}

// rounds is the full number only in a long run; the tests then allow no sampling error on a target.
func rounds(short int) (n int, long bool) {
	if sweep.Long() {
		return 40_000, true
	}
	return short, false
}

func simulate(t *testing.T, s stats.Simulation) stats.Summary {
	t.Helper()
	out, err := s.Run(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return out
}

func readCSV(t *testing.T, name string) [][]string {
	t.Helper()
	f, err := os.Open(name)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	rows, err := csv.NewReader(f).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	return rows[1:]
}

// The table holds the peer's pass rates over 40,000 rounds, graded by its own functions.
func TestSimulatorReproducesThePeer(t *testing.T) {
	n, _ := rounds(2000)
	var worst float64
	for i, row := range readCSV(t, "testdata/peer_pass_rates.csv") {
		if row[0] != models[i].name {
			t.Fatalf("row %d is %s, want %s", i, row[0], models[i].name)
		}
		for j, gain := range []float64{0, 0.01, 0.02, 0.05} {
			check := func(what string, column int, got float64, ours, theirs int) {
				want, _ := strconv.ParseFloat(strings.Split(row[column], " / ")[j], 64)
				p := min(max(want/100, 0.001), 0.999)
				const rounding = 0.0005
				z := max(0, math.Abs(got-want/100)-rounding) / math.Sqrt(p*(1-p)*(1/float64(ours)+1/float64(theirs)))
				if worst = max(worst, z); z > 4 {
					t.Errorf("%s, %s, gain %v: %.2f%% pass, want %v%%", row[0], what, gain, 100*got, want)
				}
			}
			for _, s := range []stats.Schedule{stats.V7, stats.V8, stats.Bracketed} {
				out := simulate(t, stats.Simulation{Schedule: s, Noise: models[i].noise, Gain: gain, Rounds: n, Seed: int64(4*i + j)})
				if s == stats.Bracketed {
					check("bracket", 3, out.Pass, n, 40_000)
				} else {
					check(string(s), 1, out.Pass, n, 40_000)
					check(string(s)+" twice", 2, out.BothPass, n/2, 20_000)
				}
			}
		}
	}
	t.Logf("the worst cell is %.1f standard errors away", worst)
}

func TestComparisonMeetsItsTargets(t *testing.T) {
	n, long := rounds(600)
	for i, m := range models {
		run := func(s stats.Schedule, gain float64) stats.Summary {
			return simulate(t, stats.Simulation{Schedule: s, Noise: m.noise, Gain: gain, Rounds: n, Seed: int64(i)})
		}
		within := func(what string, got, least, most float64) {
			slack := func(p float64) float64 { return 3 * math.Sqrt(p*(1-p)/float64(n)) }
			if !long {
				least, most = least-slack(least), most+slack(most)
			}
			if got < least || got > most {
				t.Errorf("%s: %s is %.2f%%, want %.2f%% to %.2f%%", m.name, what, 100*got, 100*least, 100*most)
			}
		}
		line := "| " + m.name
		for _, s := range []struct {
			schedule  stats.Schedule
			falsePass float64
		}{{stats.Interleaved, 0.06}, {stats.Sequential, 0.01}} {
			none, two := run(s.schedule, 0), run(s.schedule, 0.02)
			line += fmt.Sprintf(" | %.1f / %.1f", 100*none.Pass, 100*two.Pass)
			if s.schedule == stats.Interleaved {
				line += fmt.Sprintf(" | %.1f", 100*none.Covered)
			} else {
				line += fmt.Sprintf(" | %.0f / %.0f | %.1f |", none.Windows, two.Windows, 100*none.Covered)
			}
			if m.noise.Process > 0 || m.noise.RoleBias > 0 {
				continue
			}
			within(string(s.schedule)+" false passes", none.Pass, 0, s.falsePass)
			if max(m.noise.Window, m.noise.Read, m.noise.Correlated) <= 0.01 {
				within(string(s.schedule)+" power at 2%", two.Pass, 0.98, 1)
			}
			if m.noise == (stats.NoiseModel{Window: m.noise.Window}) && s.schedule == stats.Interleaved {
				within("coverage", none.Covered, 0.93, 0.97)
			}
		}
		t.Log(line)
	}
}
