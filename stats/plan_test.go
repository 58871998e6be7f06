package stats_test

import (
	"math"
	"testing"

	"github.com/cacheon-go/cacheon/stats"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

func TestMateriality(t *testing.T) {
	must := func(v float64, err error) float64 {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
	never := math.Inf(1)
	for _, want := range [][5]float64{ // share, speedup, bound, needed for 1.005, needed for 1.02
		{0.004, 10, 1.00361, never, never},
		{0.03, 1.5, 1.01010, 1.199, 2.887},
		{0.25, 1.1, 1.02326, 1.020, 1.085},
		{1, 1.1, 1.1, 1.005, 1.02},
	} {
		share, speedup := want[0], want[1]
		bound := must(stats.Bound(share, speedup))
		got := [5]float64{must(stats.ShareNeeded(speedup, bound)), must(stats.SpeedupNeeded(share, bound)), bound, must(stats.SpeedupNeeded(share, 1.005)), must(stats.SpeedupNeeded(share, 1.02))}
		if diff := cmp.Diff(want, got, cmpopts.EquateApprox(5e-4, 0)); diff != "" {
			t.Error(diff)
		}
	}
	if got := must(stats.ShareNeeded(1.001, 1.005)); got != never {
		t.Errorf("a speedup below the bar needs a share of %v", got)
	}
}

func TestPlanningRefusesNonsense(t *testing.T) {
	failure := func(_ any, err error) error { return err }
	for name, err := range map[string]error{
		"a share in percent":    failure(stats.Bound(3, 1.5)),
		"a NaN speedup":         failure(stats.Bound(0.1, math.NaN())),
		"a bar given as a gain": failure(stats.SpeedupNeeded(0.1, 0.005)),
		"a gain at the margin":  failure(stats.WindowsNeeded(0.005, 0.01, 0.9, stats.Policy{})),
		"a hopeless gain":       failure(stats.WindowsNeeded(0.00501, 0.5, 0.9, stats.Policy{})),
		"negative noise":        failure(stats.Simulation{Noise: stats.NoiseModel{Window: -1}}.Run(t.Context())),
		"an unknown schedule":   failure(stats.Simulation{Schedule: "v9"}.Run(t.Context())),
	} {
		if class(err) == "" {
			t.Errorf("%s gave %v", name, err)
		}
	}
}

func TestWindowsNeededAgreesWithTheSimulator(t *testing.T) {
	for _, c := range []struct{ gain, noise, power float64 }{{0.02, 0.01, 0.9}, {0.02, 0.02, 0.8}, {0.01, 0.01, 0.95}} {
		n, err := stats.WindowsNeeded(c.gain, c.noise, c.power, stats.Policy{})
		if err != nil {
			t.Fatal(err)
		}
		power := func(reads int) float64 {
			return simulate(t, stats.Simulation{Schedule: stats.Interleaved, Noise: stats.NoiseModel{Window: c.noise}, Gain: c.gain, Reads: reads, Rounds: 2000}).Pass
		}
		if enough, fewer := power(n), power(n*2/3); enough < c.power-0.025 || fewer >= c.power {
			t.Errorf("%+v: %d windows pass %.3f of the time, and two thirds of them %.3f", c, n, enough, fewer)
		}
	}
	if n, err := stats.WindowsNeeded(0.02, 0, 0.99, stats.Policy{}); n != 8 {
		t.Errorf("without noise: %d, %v", n, err)
	}
}
