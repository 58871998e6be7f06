package stats

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"

	"github.com/cacheon-go/cacheon/internal/ordered"
	"github.com/cacheon-go/cacheon/problem"
)

// A NoiseModel says what is added to the log of each window's rate. The parts
// add up, and t numbers a round's windows from 0. Sizes are fractions: 0.01 is 1%.
type NoiseModel struct {
	// Window is the standard deviation of independent noise.
	Window float64 `json:"window,omitempty"`
	// Read is that of an offset drawn anew at each change of arm.
	Read float64 `json:"read,omitempty"`
	// Process is that of one offset for each arm, for the whole round.
	Process float64 `json:"process,omitempty"`
	// Correlated is that of stationary noise whose neighbours correlate by 0.8.
	Correlated float64 `json:"correlated,omitempty"`
	// Drift adds Drift·t/17.
	Drift float64 `json:"drift,omitempty"`
	// WarmUp adds −WarmUp·exp(−t/6).
	WarmUp float64 `json:"warm_up,omitempty"`
	// Stalls is the chance that a window runs 10% slower.
	Stalls float64 `json:"stalls,omitempty"`
	// RoleBias is a gain that anything in the candidate's place enjoys.
	RoleBias float64 `json:"role_bias,omitempty"`
}

// A Simulation finds how often a schedule passes a candidate of known gain: the
// false-pass rate at no gain, and the power at any other. The validator's
// schedules spend six windows on each of B, C and B′; ours spend one on a read.
type Simulation struct {
	Schedule Schedule
	Policy   Policy
	Noise    NoiseModel
	// Gain is the candidate's true gain: 0.02 is 2%.
	Gain float64
	// Reads is the length of an Interleaved round; 18 if zero.
	Reads int
	// Rounds is 40,000 if zero.
	Rounds int
	// The same Seed gives the same result.
	Seed int64
}

// A Summary sums up a simulation. Its rates are fractions of the rounds.
type Summary struct {
	Rounds int     `json:"rounds"`
	Pass   float64 `json:"pass"`
	// StdErr is the sampling error of Pass.
	StdErr float64 `json:"std_err"`
	// BothPass is the rate at which two independent rounds both pass.
	BothPass float64 `json:"both_pass"`
	// Covered is the rate at which the 95% interval holds the truth; 0 under the validator's schedules.
	Covered float64 `json:"covered"`
	// Windows is a round's mean cost.
	Windows float64 `json:"windows"`
}

func (s Simulation) check() error {
	m := s.Noise
	for _, size := range []float64{m.Window, m.Read, m.Process, m.Correlated, m.Stalls, math.Abs(m.Drift), math.Abs(m.WarmUp)} {
		if !(0 <= size && size <= 1) {
			return errorf(BadPolicy, 0, "a part of the noise is %v; each must be from 0 to 1 (0.01 is 1%%), and only a drift or warm-up may be negative", size)
		}
	}
	switch {
	case !(-1 < s.Gain && s.Gain <= 1000 && -1 < m.RoleBias && m.RoleBias <= 1000):
		return errorf(BadPolicy, 0, "the gain is %v and the role bias %v; each must be above -1 and at most 1000", s.Gain, m.RoleBias)
	case s.Reads < minReads || s.Reads > maxReads:
		return errorf(BadPolicy, 0, "a round has %d reads; it must have %d to %d", s.Reads, minReads, maxReads)
	case s.Rounds < 2:
		return errorf(BadPolicy, 0, "a simulation needs at least 2 rounds, not %d", s.Rounds)
	}
	return nil
}

// Run simulates the rounds, with the code that grades real reads.
func (s Simulation) Run(ctx context.Context) (Summary, error) {
	s.Schedule, s.Reads, s.Rounds = cmp.Or(s.Schedule, Sequential), cmp.Or(s.Reads, roundReads), cmp.Or(s.Rounds, 40_000)
	var err error
	if s.Policy, err = s.Policy.settle(s.Schedule); err != nil {
		return Summary{}, err
	}
	if err := s.check(); err != nil {
		return Summary{}, err
	}
	r := round{Simulation: s, rng: rand.New(rand.NewPCG(uint64(s.Seed), 0))}
	var passes, pairs, covered, windows float64
	var previous bool
	for i := range s.Rounds {
		if err := ctx.Err(); err != nil {
			return Summary{}, err
		}
		pass, err := r.play()
		if err != nil {
			return Summary{}, err
		}
		if pass {
			passes++
			if previous && i%2 == 1 {
				pairs++
			}
		}
		if s.Schedule.fitted() && math.Abs(r.fit.above(math.Log1p(s.Gain))-0.5) <= 0.475 {
			covered++
		}
		previous, windows = pass, windows+float64(len(r.logs))
	}
	n := float64(s.Rounds)
	rate := passes / n
	return Summary{s.Rounds, rate, math.Sqrt(rate * (1 - rate) / n), pairs / float64(s.Rounds/2), covered / n, windows / n}, nil
}

// A round draws windows one after another. Arm 0 is the baseline.
type round struct {
	Simulation
	rng *rand.Rand
	fit fit

	logs               []float64
	level              [2]float64
	arm                int
	offset, correlated float64
}

func (r *round) normal(sd float64) float64 {
	if sd == 0 {
		return 0
	}
	return sd * r.rng.NormFloat64()
}

func (r *round) window(arm int) float64 {
	const correlation = 0.8
	m, t := r.Noise, float64(len(r.logs))
	if arm != r.arm {
		r.arm, r.offset = arm, r.normal(m.Read)
	}
	r.correlated = correlation*r.correlated + r.normal(m.Correlated*math.Sqrt(1-correlation*correlation))
	y := r.level[arm] + r.normal(m.Window) + r.offset + r.correlated + m.Drift*t/(roundReads-1)
	if m.WarmUp != 0 {
		y -= m.WarmUp * math.Exp(-t/6)
	}
	if m.Stalls > 0 && r.rng.Float64() < m.Stalls {
		y += math.Log(0.9)
	}
	r.logs = append(r.logs, y)
	return y
}

// read returns a read as the validator takes it: the median of six windows.
func (r *round) read(arm int) float64 {
	var rates [roundReads / 3]float64
	for i := range rates {
		rates[i] = math.Exp(r.window(arm))
	}
	return ordered.Median(rates[:])
}

func (r *round) interleave(reads int) {
	for len(r.logs) < reads {
		r.window(len(r.logs) % 2)
	}
	r.fit.solve(r.logs, func(i int) bool { return i%2 == 1 })
}

func (r *round) play() (pass bool, err error) {
	m := r.Noise
	r.logs, r.arm, r.correlated = r.logs[:0], -1, r.normal(m.Correlated)
	r.level = [2]float64{r.normal(m.Process), r.normal(m.Process) + math.Log1p(r.Gain) + math.Log1p(m.RoleBias)}
	switch r.Schedule {
	case Interleaved:
		r.interleave(r.Reads)
		return r.fit.passes(r.Policy, roundConfidence), nil
	case Sequential:
		var d problem.Verdict
		for i := 0; d == ""; i++ {
			r.interleave(looks[i])
			d = r.fit.look(r.Policy)
		}
		return d == Pass, nil
	}
	v := Verdict{Schedule: r.Schedule}
	b, c := append(make([]float64, 0, 2), r.read(0)), []float64{r.read(1)}
	if r.Schedule == V7 {
		if err := v.grade(b, c, false, r.Policy); err != nil || !v.ReadAgain {
			return v.Decision == Pass, err
		}
	}
	err = v.grade(append(b, r.read(0)), c, false, r.Policy)
	return v.Decision == Pass, err
}
