package bench

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/cacheon-go/cacheon/stats"
	"github.com/google/go-cmp/cmp"
)

// Each session is off by an amount of its own, which no single round can tell from a gain.
func TestEstimateUnderProcessNoise(t *testing.T) {
	const runs = 12000
	rng := rand.New(rand.NewPCG(1, 1))
	for _, c := range []struct {
		gain, baselineNoise, candidateNoise float64
		pass, covered                       [2]float64
	}{
		{0, 0.005, 0.005, [2]float64{0, 0.03}, [2]float64{0.94, 0.98}},
		{0, 0.02, 0.02, [2]float64{0, 0.03}, [2]float64{0.94, 0.98}},
		{0, 0.002, 0.01, [2]float64{0, 0.03}, [2]float64{0.94, 0.98}},
		{0, 0.001, 0.02, [2]float64{0, 0.035}, [2]float64{0.94, 0.98}},
		{0.03, 0.005, 0.005, [2]float64{0.99, 1}, [2]float64{0.94, 0.98}},
	} {
		var pass, covered float64
		for range runs {
			rounds := make([]outcome, defaultRounds)
			for i := range rounds {
				b, k := c.baselineNoise*rng.NormFloat64(), c.baselineNoise*rng.NormFloat64()
				rounds[i] = outcome{gain: math.Log1p(c.gain) + c.candidateNoise*rng.NormFloat64() - (b+k)/2, control: k - b}
			}
			r := estimate(rounds, 0.005)
			if r.Decision == stats.Pass {
				pass += 1.0 / runs
			}
			if r.Low <= 1+c.gain && 1+c.gain <= r.High {
				covered += 1.0 / runs
			}
		}
		t.Logf("%+v: %.1f%% pass, %.1f%% covered", c, 100*pass, 100*covered)
		if pass < c.pass[0] || pass > c.pass[1]+1e-9 || covered < c.covered[0] || covered > c.covered[1] {
			t.Fail()
		}
	}
}

// An advantage that goes with the place, not the kernel, shows in the control too.
func TestRoleBiasIsNoWin(t *testing.T) {
	const bias = 0.016
	o := outcome{gain: bias - bias/2, control: bias}
	if r := estimate([]outcome{o, o, o}, 0.005); r.Decision == stats.Pass {
		t.Errorf("%+v", r)
	}
}

func TestParseClocks(t *testing.T) {
	for line, want := range map[string]*Clocks{
		"1980, 1980, 2619, 0x0000000000000000\n": {1980, 1980, 2619, false},
		"1980, 1980, 2619, 0x0000000000000001\n": {1980, 1980, 2619, false},
		"1755, 1980, 2619, 0x0000000000000004\n": {1755, 1980, 2619, true},
		"1200, 1980, 2619, 0x0000000000000000\n": {1200, 1980, 2619, true},
		"[N/A], [N/A], 2619, [N/A]\n":            nil,
	} {
		if diff := cmp.Diff(want, parseClocks(line)); diff != "" {
			t.Errorf("%q:\n%s", line, diff)
		}
	}
}
