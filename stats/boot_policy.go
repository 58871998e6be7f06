package stats

import (
	"cmp"
	"embed"
	"encoding/json"
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/internal/text/jsonfile"
	"github.com/cacheon-go/cacheon/problem"
)

// A BootPolicy grades whole boots of a serving engine, as the validator does from
// its speed policy v20 on. Its JSON is what [ParseBootPolicy] reads. Fractions are
// written 0.01 for 1%.
//
// Start from [BootPolicyNamed], and add the figures that each arena seals and does
// not publish. The noise is needed; a gate whose figure is missing is not checked.
type BootPolicy struct {
	Name string `json:"name"`
	// Rules names the rule set that the policy belongs to.
	Rules string `json:"rules,omitempty"`
	// Cost is the unit of a window's cost, for people. Only ratios of costs count.
	Cost string `json:"cost,omitempty"`
	// StockBoots is how many boots the baseline has; 0 allows any number from 2.
	StockBoots int `json:"stock_boots"`
	// ErrorRate is the one-sided rate of false passes that the policy may spend. It
	// looks after each boot of the candidate, and ErrorShares gives each look's share.
	// So there are as many shares as boots. The first look cannot pass.
	ErrorRate   float64   `json:"error_rate"`
	ErrorShares []float64 `json:"error_shares"`
	// PaymentMargin is how far a speedup must lie above Best to be paid.
	PaymentMargin float64 `json:"payment_margin"`
	// Gates are the promises to users that hold at any speedup, in the order in which they decide.
	Gates []Gate `json:"gates,omitempty"`

	// The rest is the arena's.

	// WindowNoise and BootNoise are the standard deviations that one window and one
	// boot of each arm add to the log of the speedup. At least one must be above 0.
	WindowNoise float64 `json:"window_noise,omitempty"`
	BootNoise   float64 `json:"boot_noise,omitempty"`
	// Best is the best speedup paid so far on this arena and baseline; 0 means none.
	Best float64 `json:"best,omitempty"`
	// FutilityMargin, if set, fails a first boot that is this much slower than stock,
	// and with BarFutility one that is this far below the payment bar.
	FutilityMargin float64 `json:"futility_margin,omitempty"`
	BarFutility    bool    `json:"bar_futility,omitempty"`
	// LoadMargin, if set, fails a candidate that is surely this much slower at any one load.
	LoadMargin float64 `json:"load_margin,omitempty"`
	// Limits gives the gates their figures.
	Limits []Limit `json:"limits,omitempty"`
	// The candidate's share of turns that meet the service promise, less stock's and
	// less AttainmentMargin, may not be under minus AttainmentTolerance. Nil is unknown.
	AttainmentTolerance *float64 `json:"attainment_tolerance,omitempty"`
	AttainmentMargin    float64  `json:"attainment_margin,omitempty"`
	// Prices turn the tokens in a file into dollars.
	Prices Prices `json:"prices,omitzero"`
}

// A Gate bounds a quantile of one metric, over all the candidate's turns at a load.
type Gate struct {
	Name string `json:"name"`
	// Metric is a key of [Load.Samples], and the name of a column in a file.
	Metric string `json:"metric"`
	// Quantile q picks the element ⌊q(n−1)⌋ of the sorted samples, or with
	// Interpolate the point between it and the next.
	Quantile    float64 `json:"quantile"`
	Interpolate bool    `json:"interpolate,omitempty"`
	// Floor says that the limit is the least allowed. Otherwise it is the most.
	Floor  bool   `json:"floor,omitempty"`
	Reason Reason `json:"reason"`
}

// A Limit is the figure of a gate at one load, or with Load 0 at every load that has
// none of its own. Of two for the same gate and load, the later holds.
type Limit struct {
	Gate  string  `json:"gate"`
	Load  int     `json:"load,omitempty"`
	Value float64 `json:"value"`
}

// Prices are list prices in dollars for a million tokens.
type Prices struct {
	Input       float64 `json:"input"`
	CachedInput float64 `json:"cached_input"`
	Output      float64 `json:"output"`
}

// Each file is one policy. Names sort from the oldest to the newest.
//
//go:embed policies/*.json
var policyFiles embed.FS

// BootPolicyNames returns the names of the built-in policies, oldest first.
func BootPolicyNames() (names []string) {
	entries, _ := policyFiles.ReadDir("policies")
	for _, e := range entries {
		names = append(names, strings.TrimSuffix(e.Name(), ".json"))
	}
	return names
}

// BootPolicyNamed returns a built-in policy, such as "v22", without an arena's figures.
func BootPolicyNamed(name string) (BootPolicy, error) {
	data, err := policyFiles.ReadFile("policies/" + strings.ToLower(strings.TrimSpace(name)) + ".json")
	if err != nil {
		return BootPolicy{}, errorf(BadPolicy, 0, "unknown policy %.40q; want one of %s", name, strings.Join(BootPolicyNames(), ", "))
	}
	return ParseBootPolicy(data)
}

// ParseBootPolicy reads a policy from JSON. With the key "extends" it starts from a
// built-in one, and each other key replaces that one's:
//
//	{"extends": "v22", "window_noise": 0.01, "boot_noise": 0.008}
//
// The figures are checked when the policy is used, so the caller may add to them.
func ParseBootPolicy(data []byte) (BootPolicy, error) {
	var file struct {
		Extends string `json:"extends"`
		BootPolicy
	}
	if err := jsonfile.Decode(data, &file, "speed_policy"); err != nil {
		if list, ok := errors.AsType[problem.List](err); ok {
			err = errorf(BadPolicy, list[0].Line, "%s", list[0].Message)
		}
		return BootPolicy{}, err
	}
	if file.Extends == "" {
		return file.BootPolicy, nil
	}
	p, err := BootPolicyNamed(file.Extends)
	if err != nil {
		return p, err
	}
	if file.Gates != nil { // JSON would merge the two lists, gate by gate.
		p.Gates = nil
	}
	if file.Limits != nil {
		p.Limits = nil
	}
	var overlay json.RawMessage
	if err := jsonfile.Decode(data, &overlay, "speed_policy"); err != nil {
		return p, err
	}
	return p, json.Unmarshal(overlay, &p)
}

// Bar returns the least speedup that is paid.
func (p BootPolicy) Bar() float64 { return cmp.Or(p.Best, 1) * (1 + p.PaymentMargin) }

// maxBoots bounds the boots of an arm that a policy may ask for.
const maxBoots = 100

func (p BootPolicy) check() error {
	bad := func(name string, v any, want string) error {
		return errorf(BadPolicy, 0, "the policy's %s is %v; it must be %s", name, v, want)
	}
	// Each test is written so that NaN fails it.
	for _, f := range []struct {
		name  string
		value float64
	}{
		{"window_noise", p.WindowNoise}, {"boot_noise", p.BootNoise}, {"payment_margin", p.PaymentMargin},
		{"futility_margin", p.FutilityMargin}, {"load_margin", p.LoadMargin}, {"attainment_margin", p.AttainmentMargin},
	} {
		if !(0 <= f.value && f.value < 0.5) {
			return bad(f.name, f.value, "at least 0 and below 0.5 (0.01 is 1%)")
		}
	}
	var spent float64
	for _, share := range p.ErrorShares {
		if spent += share; !(1-p.ErrorRate*share < 1 && share > 0 && spent <= 1+1e-9) && p.ErrorRate > 0 {
			return bad("error_shares", p.ErrorShares, "shares above 0 that add up to at most 1")
		}
	}
	switch tolerance := p.AttainmentTolerance; {
	case !(0 < p.ErrorRate && p.ErrorRate < 0.5):
		return bad("error_rate", p.ErrorRate, `above 0 and below 0.5; a file may take it from a built-in policy with "extends"`)
	case len(p.ErrorShares) < 2 || len(p.ErrorShares) > maxBoots:
		return bad("error_shares", p.ErrorShares, "one share for each of the candidate's 2 to 100 boots")
	case p.StockBoots != 0 && (p.StockBoots < 2 || p.StockBoots > maxBoots):
		return bad("stock_boots", p.StockBoots, "from 2 to 100")
	case p.WindowNoise == 0 && p.BootNoise == 0:
		return errorf(BadPolicy, 0, "each arena seals its own noise and none is published, so give window_noise or boot_noise (--window-noise, --boot-noise); 0.01 is 1%%")
	case p.Best != 0 && !(1 <= p.Best && p.Best <= 1000):
		return bad("best", p.Best, "a speedup from 1 to 1000, such as 1.04")
	case p.BarFutility && p.FutilityMargin == 0:
		return bad("futility_margin", 0, "above 0 with bar_futility")
	case tolerance != nil && !(0 <= *tolerance && *tolerance <= 1):
		return bad("attainment_tolerance", *tolerance, "from 0 to 1")
	case tolerance == nil && p.AttainmentMargin > 0:
		return bad("attainment_tolerance", "missing", "given with attainment_margin")
	case p.Prices != (Prices{}) && !(positive(p.Prices.Input) && positive(p.Prices.Output) && 0 <= p.Prices.CachedInput && p.Prices.CachedInput <= p.Prices.Input):
		return bad("prices", p.Prices, "above 0, with cached_input from 0 to input")
	}
	return p.checkGates()
}

func (p BootPolicy) checkGates() error {
	var names []string
	for _, g := range p.Gates {
		if g.Name == "" || slices.Contains(names, g.Name) || g.Metric == "" || g.Reason == "" || !(0 <= g.Quantile && g.Quantile <= 1) {
			return errorf(BadPolicy, 0, "the gate %.40q needs a name of its own, a metric, a reason and a quantile from 0 to 1", g.Name)
		}
		names = append(names, g.Name)
	}
	for _, l := range p.Limits {
		if !slices.Contains(names, l.Gate) {
			return errorf(BadPolicy, 0, "%s has no gate %.40q; it has %s", p.Name, l.Gate, cmp.Or(strings.Join(names, ", "), "none"))
		}
		if l.Load < 0 || !positive(l.Value) {
			return errorf(BadPolicy, 0, "the limit of %s is %v at load %d; it must be finite and above 0, and the load not negative", l.Gate, l.Value, l.Load)
		}
	}
	return nil
}

// limit returns the figure of a gate at a load, or 0 if there is none.
func (p BootPolicy) limit(gate string, load int) float64 {
	var own, every float64
	for _, l := range p.Limits {
		if l.Gate == gate && l.Load == load {
			own = l.Value
		} else if l.Gate == gate && l.Load == 0 {
			every = l.Value
		}
	}
	return cmp.Or(own, every)
}

// of returns the gate's quantile of samples, which it sorts.
func (g Gate) of(samples []float64) float64 {
	slices.Sort(samples)
	i, rest := math.Modf(g.Quantile * float64(len(samples)-1))
	if !g.Interpolate || rest == 0 {
		return samples[int(i)]
	}
	return (1-rest)*samples[int(i)] + rest*samples[int(i)+1]
}
