package stats

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
)

// A BootSimulation finds the chance that a candidate of known gain is paid. At no
// gain, that is the policy's rate of false passes.
//
// Each round draws both arms anew, with normal noise on the log of each window and
// each boot. The candidate is taken to meet the service gates, and to gain alike at every load.
type BootSimulation struct {
	Policy BootPolicy
	// Gain is the candidate's true gain: 0.02 is 2%.
	Gain float64
	// Windows is the number of windows in a boot at each of the Loads. Both are 1 if zero.
	Windows, Loads int
	// NoiseScale is the true noise as a multiple of the policy's figures; 1 if zero.
	NoiseScale float64
	// Rounds is 40,000 if zero.
	Rounds int
	// The same Seed gives the same result.
	Seed int64
}

// Odds sum up a [BootSimulation]. They are fractions of its rounds.
type Odds struct {
	Rounds int `json:"rounds"`
	// Paid is the chance of a PASS, and StdErr its sampling error.
	Paid   float64 `json:"paid"`
	StdErr float64 `json:"std_err"`
	// Shown is the chance that a gain is shown, whether or not it reaches the payment bar.
	Shown float64 `json:"shown"`
	// Stopped is the chance of a FAIL after the first boot.
	Stopped float64 `json:"stopped"`
	// Failures gives the chance of each reason for a FAIL.
	Failures map[Reason]float64 `json:"failures"`
}

func (s BootSimulation) check() error {
	switch {
	case s.Policy.StockBoots == 0:
		return errorf(BadPolicy, 0, "it is not known how many boots of stock %s takes, so give stock_boots (--stock-boots)", s.Policy.Name)
	case !(-1 < s.Gain && s.Gain <= 1000):
		return errorf(BadPolicy, 0, "the gain is %v; it must be above -1 and at most 1000 (0.02 is 2%%)", s.Gain)
	case s.Windows < 1 || s.Windows > 100 || s.Loads < 1 || s.Loads > 16:
		return errorf(BadPolicy, 0, "a boot has %d windows at %d loads; it must have 1 to 100, at 1 to 16", s.Windows, s.Loads)
	case !(0 < s.NoiseScale && s.NoiseScale <= 10):
		return errorf(BadPolicy, 0, "the noise's scale is %v; it must be above 0 and at most 10", s.NoiseScale)
	case s.Rounds < 2:
		return errorf(BadPolicy, 0, "a simulation needs at least 2 rounds, not %d", s.Rounds)
	}
	return nil
}

// Run simulates the rounds, with the code that grades real boots.
func (s BootSimulation) Run(ctx context.Context) (Odds, error) {
	s.Windows, s.Loads, s.NoiseScale, s.Rounds = cmp.Or(s.Windows, 1), cmp.Or(s.Loads, 1), cmp.Or(s.NoiseScale, 1), cmp.Or(s.Rounds, 40_000)
	if err := cmp.Or(s.Policy.check(), s.check()); err != nil {
		return Odds{}, err
	}
	t := trial{&s.Policy, make([][]score, s.Policy.StockBoots), make([][]score, len(s.Policy.ErrorShares))}
	rng, costs := rand.New(rand.NewPCG(uint64(s.Seed), 0)), make([]float64, s.Windows)
	scale := s.NoiseScale / math.Sqrt2 // The figures are those of a ratio, so each arm has half of the variance.
	draw := func(arm [][]score, level float64) {
		for i := range arm {
			offset := level + scale*t.BootNoise*rng.NormFloat64()
			for arm[i] = arm[i][:0]; len(arm[i]) < s.Loads; {
				for w := range costs {
					costs[w] = math.Exp(offset + scale*t.WindowNoise*rng.NormFloat64())
				}
				arm[i] = append(arm[i], t.scoreOf(costs))
			}
		}
	}

	counts, failures := map[cause]float64{}, map[Reason]float64{}
	for range s.Rounds {
		if err := ctx.Err(); err != nil {
			return Odds{}, err
		}
		draw(t.stock, 0)
		draw(t.candidate, -math.Log1p(s.Gain))
		var l look
		for l.decision == "" {
			l = t.look(l.boots+1, nil)
		}
		if counts[l.cause]++; l.decision == Fail {
			failures[l.reason]++
		}
	}
	n := float64(s.Rounds)
	for reason := range failures {
		failures[reason] /= n
	}
	rate := counts[paid] / n
	return Odds{s.Rounds, rate, math.Sqrt(rate * (1 - rate) / n), (counts[paid] + counts[unpaid]) / n, (counts[futile] + counts[futileAtBar]) / n, failures}, nil
}
