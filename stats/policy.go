package stats

import (
	"math"
	"strings"
)

// A Schedule says which reads are taken and how they are graded.
type Schedule string

// The validator's three schedules, and our two.
const (
	// Bracketed takes any number of reads of each arm, and alone can end in [NoDecision].
	Bracketed Schedule = "bracket"
	// V7 takes B and C, and B′ only on a close call.
	V7 Schedule = "v7"
	// V8 takes B, C and B′.
	V8 Schedule = "v8"
	// Interleaved alternates the arms for a number of reads fixed beforehand. It
	// passes a gain of at least MinMargin whose one-sided 95% bound is above zero.
	Interleaved Schedule = "interleaved"
	// Sequential alternates the arms and looks after 12, 18, 26 and 36 reads. It
	// passes on a 99.75% bound, and stops early once a gain has become unlikely.
	Sequential Schedule = "sequential"
)

// ParseSchedule reads a schedule's name in any letter case.
func ParseSchedule(name string) (Schedule, error) {
	s := Schedule(strings.ToLower(strings.TrimSpace(name)))
	return s, s.check()
}

func (s Schedule) check() error {
	if s != Bracketed && !s.resident() && !s.fitted() {
		return errorf(BadPolicy, 0, "unknown schedule %q; want bracket, v7, v8, interleaved or sequential, or for boots one of %s", string(s), strings.Join(BootPolicyNames(), ", "))
	}
	return nil
}

func (s Schedule) resident() bool { return s == V7 || s == V8 }
func (s Schedule) fitted() bool   { return s == Interleaved || s == Sequential }

// A Policy holds the thresholds of a verdict. The zero Policy stands for the
// schedule's default; any other must be complete.
type Policy struct {
	// MinMargin is the least gain that can pass, between 0 and 1.
	MinMargin float64 `json:"min_margin"`
	// K multiplies the noise: the validator's bar is 1 + max(MinMargin, K·noise).
	K float64 `json:"k"`
	// MaxNoise is the noise above which a bracket is undecided, and V7 and V8
	// discard B′. It is below 1, and for those two at most 0.02.
	MaxNoise float64 `json:"max_noise"`

	// Only V7 and V8 use the rest.

	// MinWindows is the fewest windows that a read made of windows may have, 3 to 512.
	MinWindows int `json:"min_windows"`
	// MaxWindowScatter, at most 0.25, changes no decision; a read above it gets a warning.
	MaxWindowScatter float64 `json:"max_window_scatter"`
	// MaxConditioningSlowdown bounds C's conditioning time as a multiple of B's: above 1, at most 2.
	MaxConditioningSlowdown float64 `json:"max_conditioning_slowdown"`
}

// DefaultPolicy returns the default of [Bracketed].
func DefaultPolicy() Policy { return Bracketed.Policy() }

// Policy returns the schedule's default. For V7 and V8 that is nominal: each
// arena seals its own values, and only MinMargin and K are known from verdicts.
func (s Schedule) Policy() Policy {
	p := Policy{MinMargin: 0.005, K: 2, MaxNoise: 0.10, MinWindows: 3, MaxWindowScatter: 0.05, MaxConditioningSlowdown: 1.25}
	if s.resident() {
		p.MaxNoise = 0.02
	}
	return p
}

// settle returns the policy in force under the schedule, checked.
func (p Policy) settle(s Schedule) (Policy, error) {
	if err := s.check(); err != nil || p == (Policy{}) {
		return s.Policy(), err
	}
	bad := func(name string, v any, want string) (Policy, error) {
		return p, errorf(BadPolicy, 0, "the policy's %s is %v; under %s it must be %s", name, v, s, want)
	}
	// Each test is written so that NaN fails it.
	switch {
	case !(0 < p.MinMargin && p.MinMargin < 1):
		return bad("min_margin", p.MinMargin, "above 0 and below 1 (0.005 is 0.5%)")
	case s.fitted():
	case !positive(p.K):
		return bad("k", p.K, "finite and above 0")
	case s == Bracketed && !(0 <= p.MaxNoise && p.MaxNoise < 1):
		return bad("max_noise", p.MaxNoise, "at least 0 and below 1 (0.1 is 10%)")
	case s == Bracketed:
	case !(0 <= p.MaxNoise && p.MaxNoise <= 0.02):
		return bad("max_noise", p.MaxNoise, "from 0 to 0.02")
	case p.MinWindows < 3 || p.MinWindows > 512:
		return bad("min_windows", p.MinWindows, "from 3 to 512")
	case !(0 < p.MaxWindowScatter && p.MaxWindowScatter <= 0.25):
		return bad("max_window_scatter", p.MaxWindowScatter, "above 0 and at most 0.25")
	case !(1 < p.MaxConditioningSlowdown && p.MaxConditioningSlowdown <= 2):
		return bad("max_conditioning_slowdown", p.MaxConditioningSlowdown, "above 1 and at most 2")
	}
	return p, nil
}

// bar is the speedup required at a noise; an infinite one counts as none. The
// conversion keeps the compiler from fusing the product with the sum.
func (p Policy) bar(noise float64) float64 {
	if math.IsInf(noise, 1) {
		noise = 0
	}
	return 1 + max(p.MinMargin, float64(p.K*noise))
}

func positive(x float64) bool { return x > 0 && x <= math.MaxFloat64 }
