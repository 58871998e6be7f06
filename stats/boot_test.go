package stats_test

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/internal/testing/sweep"
	"github.com/cacheon-go/cacheon/stats"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"gonum.org/v1/gonum/stat/distuv"
)

// namedPolicy returns a built-in policy with a noise of 1% for windows and for boots.
func namedPolicy(t testing.TB, name string) stats.BootPolicy {
	p, err := stats.BootPolicyNamed(name)
	if err != nil || p.Name != name {
		t.Fatal(p.Name, err)
	}
	p.WindowNoise, p.BootNoise = 0.01, 0.01
	return p
}

// judgeText grades a file under a policy file that extends v22.
func judgeText(figures, file string) (stats.Verdict, error) {
	p, err := stats.ParseBootPolicy([]byte(`{"extends": "v22", "window_noise": 0.01, "boot_noise": 0.01` + figures + "}"))
	if err != nil {
		return stats.Verdict{}, err
	}
	boots, err := p.ParseBoots(strings.NewReader(file), stats.ParseOptions{})
	if err != nil {
		return stats.Verdict{}, err
	}
	return p.Judge(boots)
}

const fourBoots = "arm,boot,seconds\nB,1,100\nB,2,101\nC,1,96\nC,2,97\n"

func TestBootFilesAsPeopleSaveThem(t *testing.T) {
	want, err := judgeText("", fourBoots)
	if err != nil || want.Decision != stats.Pass || math.Abs(want.Speedup-math.Sqrt(100.0*101/96/97)) > 1e-12 || math.Abs(float64(want.Noise)-0.01) > 1e-12 {
		t.Fatal(want, err)
	}
	const prices = `, "prices": {"input": 2, "cached_input": 0.5, "output": 8}`
	for name, file := range map[string]string{
		"a sheet":       "\ufeffRun of Monday\r\n\r\nArm;Boot;Cost (s)\r\nstock;1;100,0\r\nstock;2;101,0\r\ncandidate;1;96,0\r\ncandidate;2;97,0\r\n;;\r\n",
		"sorted":        "arm,boot,seconds\nB,2,101\nB,1,100\nC,2,97\nC,1,96\n",
		"numbered arms": "arm\tseconds\nB2\t101\nB1\t100\nC2\t97\nC1\t96\n",
		"named boots":   "arm,boot,seconds\nB,f9,100\nB,a1,101\nC,e7,96\nC,d2,97\n",
		"rates":         fmt.Sprintf("arm,seconds,rate\nB,60,%v\nC,60,%v\nB,60,%v\nC,60,%v\n", 1/100.0, 1/96.0, 1/101.0, 1/97.0),
		"dollars":       "arm,boot,seconds,dollars\nB,1,200,2\nB,2,101,1\nC,1,48,0.5\nC,2,97,1\n",
		"tokens": "arm,boot,seconds,prompt_tokens,cached_tokens,output_tokens\nB,1,100,500000,0,0\nB,2,101,2000000,2000000,0\n" +
			"C,1,96,0,0,125000\nC,2,194,1000000,800000,150000\n",
		"json":  `{"arm":"B","boot":1,"seconds":100} {"arm":"B","boot":2,"cost":101} {"arm":"C","boot":1,"windows":[[2,192]]} {"arm":"C","boot":2,"seconds":"97"}`,
		"turns": "arm,boot,window,seconds,decode,met\nB,1,1,100,,\nB,2,1,101,,\nC,1,1,96,,\nC,1,1,,44.125,true\nC,2,1,97,,\nC,2,1,,41,0\n",
	} {
		got, err := judgeText(prices, file)
		if diff := cmp.Diff(want, got, cmpopts.EquateApprox(1e-12, 0)); err != nil || diff != "" {
			t.Errorf("%s: %v %s", name, err, diff)
		}
	}
}

func TestBootsThatCannotBeGraded(t *testing.T) {
	for _, c := range []struct {
		figures, file string
		class         stats.ErrorClass
		says          string
	}{
		{`, "window_noise": 0, "boot_noise": 0`, fourBoots, stats.BadPolicy, "none is published"},
		{`, "boot_noise": 1`, fourBoots, stats.BadPolicy, "0.01 is 1%"},
		{`, "boot_nose": 0.1`, fourBoots, stats.BadPolicy, "unknown key"},
		{`, "extends": "v19"`, fourBoots, stats.BadPolicy, "v20, v21"},
		{`, "best": 0.04`, fourBoots, stats.BadPolicy, "such as 1.04"},
		{`, "bar_futility": true`, fourBoots, stats.BadPolicy, "futility_margin"},
		{`, "error_shares": [0.5, 0.8]`, fourBoots, stats.BadPolicy, "add up"},
		{`, "limits": [{"gate": "itl_p99", "value": 1}]`, fourBoots, stats.BadPolicy, "it has decode_p50"},
		{`, "limits": [{"gate": "decode_p50", "value": 40}]`, fourBoots, stats.BadWindows, "no turn with a value of decode"},
		{`, "limits": [{"gate": "decode_p50", "load": 8, "value": 40}]`, fourBoots, stats.BadReads, "a limit at load 8"},
		{`, "attainment_tolerance": 0`, fourBoots, stats.BadWindows, "how many turns"},
		{`, "stock_boots": 4`, fourBoots, stats.BadReads, "takes 4 boots"},
		{"", fourBoots + "C,3,97\n", stats.BadReads, "1 to 2 boots"},
		{"", fourBoots + "C,,97\n", stats.BadFile, "line 6: the row does not name its boot"},
		{"", fourBoots + "C,2,0\n", stats.BadRate, "line 6"},
		{"", fourBoots + "C,2,\n", stats.BadRate, "is missing"},
		{"", fourBoots + "C,2,97,5\n", stats.BadFile, "more cells"},
		{"", "arm,boot,cost,decode\nB,1,998\nB,2,1,004\n", stats.BadFile, "cut in two"},
		{"", "B,100\nC,96\n", stats.BadFile, "no header"},
		{"", "arm,boot,rate (ms)\nB,1,100\n", stats.BadFile, "is a time"},
		{"", "arm,boot,load,cost\nB,1,8,100\nB,2,16,100\n", stats.BadReads, "must replay the same"},
		{"", "arm,boot,load,cost\nB,1,8.5,100\n", stats.BadFile, "whole number"},
		{"", "arm;boot;cost;decode\nC;1;100;1.250\n", stats.BadFile, "--decimal"},
		{"", "arm,boot,cost,met\nC,1,100,30\n", stats.BadFile, "more than the row's 1 turns"},
		{"", "arm,boot,cost,model\nB,1,100,glm\nC,1,100,qwen\n", stats.BadFile, "one workload"},
	} {
		_, err := judgeText(c.figures, c.file)
		if e, ok := errors.AsType[*stats.Error](err); !ok || e.Class != c.class || !strings.Contains(e.Error(), c.says) {
			t.Errorf("%s %q: got %#v, want %s: %s", c.figures, c.file, err, c.class, c.says)
		}
	}
	if _, err := (stats.BootPolicy{}).Judge(nil); err == nil {
		t.Error("the zero policy judged")
	}
}

func TestANewPolicyIsOnlyData(t *testing.T) {
	const figures = `, "name": "v25", "error_shares": [0.05, 0.1, 0.8], "limits": [{"gate": "queue_max", "value": 3}],
		"gates": [{"name": "queue_max", "metric": "queue", "quantile": 1, "reason": "queue_too_long"}]`
	const start = "arm,boot,seconds,queue\nB,1,100,\nB,2,100,\nC,1,98,1\nC,2,98,2\n"
	for file, want := range map[string]string{start: " ", start + "C,3,98,3\n": "PASS ", start + "C,3,98,4\n": "FAIL queue_too_long"} {
		if v, err := judgeText(figures, file); err != nil || fmt.Sprint(v.Decision, " ", v.Reason) != want || v.Schedule != "v25" {
			t.Errorf("%q: got %s %s, %v; want %s", file, v.Decision, v.Reason, err, want)
		}
	}
}

func TestBootWarningsAndTheFirstTokenGate(t *testing.T) {
	for _, c := range []struct{ figures, file, want string }{
		{"", fourBoots, "PASS  gate_not_checked"},
		{"", strings.Replace(fourBoots, "101", "110", 1), "PASS  gate_not_checked boots_disagree"},
		{`, "futility_margin": 0.02`, "arm,cost\nB,100\nB,100\nC,104\nC,103\n", "FAIL candidate_slower reads_after_stop"},
		{`, "extends": "v24", "limits": [{"gate": "ttft_p95", "value": 2}]`, "arm,cost,ttft\nB,100,\nB,100,\nC,90,2.5\n", "FAIL service_ttft_not_met"},
		{`, "attainment_tolerance": 0.1, "limits": [{"gate": "decode_p50", "value": 40}]`,
			"arm,cost,decode,turns,met\nB,100,,10,9\nB,100,,10,9\nC,90,40,10,9\nC,90,40,10,8\n", "PASS "},
	} {
		v, err := judgeText(c.figures, c.file)
		got := fmt.Sprint(v.Decision, " ", v.Reason)
		for _, w := range v.Warnings {
			got += " " + w.Code
		}
		if err != nil || got != c.want {
			t.Errorf("%s %q: got %q, %v; want %q", c.figures, c.file, got, err, c.want)
		}
	}
}

// With one window a boot, the estimate is normal with a known error, so the chance has a formula.
func TestChanceMatchesItsFormula(t *testing.T) {
	for _, name := range stats.BootPolicyNames() {
		for _, c := range []struct{ gain, best, scale float64 }{{0, 1, 1}, {0, 1, 2}, {0.02, 1, 1}, {0.05, 1.03, 1}} {
			p := namedPolicy(t, name)
			if p.Best = c.best; p.StockBoots == 0 {
				p.StockBoots = 3
			}
			odds, err := stats.BootSimulation{Policy: p, Gain: c.gain, Loads: 2, NoiseScale: c.scale, Rounds: 5000, Seed: 1}.Run(t.Context())
			se := math.Sqrt((0.0001/4 + 0.0001/2) * (1/float64(p.StockBoots) + 0.5))
			estimate := distuv.Normal{Mu: math.Log1p(c.gain), Sigma: c.scale * se}
			shown, paid := estimate.Survival(z90*se), estimate.Survival(max(z90*se, math.Log(1.015*c.best)))
			total := odds.Paid
			for _, share := range odds.Failures {
				total += share
			}
			near := func(got, want float64) bool { return math.Abs(got-want) < 4*math.Sqrt(want*(1-want)/5000)+1e-3 }
			if err != nil || !near(odds.Shown, shown) || !near(odds.Paid, paid) || math.Abs(total-1) > 1e-9 {
				t.Errorf("%s %+v: got %+v, %v; want %.4f shown and %.4f paid", name, c, odds, err, shown, paid)
			}
		}
	}
}

// TestFalsePasses measures the table in docs/speed.md.
func TestFalsePasses(t *testing.T) {
	rounds := 4000
	if sweep.Long() {
		rounds = 200_000
	}
	for _, name := range stats.BootPolicyNames() {
		line := name
		for _, c := range []struct{ noise, scale float64 }{{0.005, 1}, {0.01, 1}, {0.02, 1}, {0.01, 2}} {
			p := namedPolicy(t, name)
			if p.WindowNoise, p.BootNoise = c.noise, c.noise; p.StockBoots == 0 {
				p.StockBoots = 2
			}
			odds, err := stats.BootSimulation{Policy: p, Windows: 2, NoiseScale: c.scale, Rounds: rounds, Seed: 1}.Run(t.Context())
			if within := odds.Shown <= 0.1+3*math.Sqrt(0.09/float64(rounds)); err != nil || within != (c.scale == 1) {
				t.Errorf("%s %+v: %+v, %v; the policy should keep to 10%% exactly when the noise is as sealed", name, c, odds, err)
			}
			line += fmt.Sprintf(" | %.1f / %.1f", 100*odds.Shown, 100*odds.Paid)
		}
		t.Log(line)
	}
}

// checkOutputs requires JSON that reads back, well-formed SVG with no non-finite number, and CSV.
func checkOutputs(t *testing.T, v stats.Verdict) {
	var again stats.Verdict
	data, err := json.Marshal(v)
	if err = errors.Join(err, json.Unmarshal(data, &again), stats.WriteCSV(io.Discard, nil, []stats.Outcome{{Verdict: v}})); err != nil || !cmp.Equal(v, again) {
		t.Fatal(err, cmp.Diff(v, again))
	}
	var plot bytes.Buffer
	if v.WriteSVG(&plot) == nil && (xml.Unmarshal(plot.Bytes(), new(struct{})) != nil || bytes.Contains(plot.Bytes(), []byte("NaN"))) {
		t.Fatal(&plot)
	}
}

func FuzzBoots(f *testing.F) {
	f.Add("", fourBoots)
	f.Add(`, "name": "<b>", "load_margin": 0.01`, "arm,boot,load,cost\nB,1,8,9\nB,1,16,1e30\nB,1,16,1e-30\nB,2,8,9\nB,2,16,9\nC,1,8,9\nC,1,16,9\n")
	f.Add(`, "attainment_tolerance": 0`, `{"arm":"B","seconds":1,"met":1}{"arm":"B","rate":1,"met":true}{"arm":"C","windows":[[1,2]],"met":0,"decode":3}`)
	f.Fuzz(func(t *testing.T, figures, file string) {
		v, err := judgeText(figures, file)
		if _, ok := errors.AsType[*stats.Error](err); err != nil && !ok {
			t.Fatal(err)
		} else if err == nil {
			checkOutputs(t, v)
		}
	})
}

func TestGroupsAndTheirCSV(t *testing.T) {
	const file = "Kernel,shape,arm,rate\n=cmd(),8,B,100\nsilu,8,B,5000\n=cmd(),8,C,120\nsilu,8,C,5100\nsilu,16,B,x\n=cmd(),8,B',100\nsilu,8,B',5001\n"
	by := []string{"kernel", "Shape"}
	groups, err := stats.ParseGroups(strings.NewReader(file), by, stats.ParseOptions{})
	if err != nil {
		t.Fatal(err)
	}
	var outcomes []stats.Outcome
	for _, g := range groups {
		o := stats.Outcome{Key: g.Key, Err: g.Err}
		if o.Err == nil {
			o.Verdict, o.Err = stats.Regrade(stats.V7, g.Items, stats.Policy{})
		}
		outcomes = append(outcomes, o)
	}
	var out strings.Builder
	if err := stats.WriteCSV(&out, by, outcomes); err != nil {
		t.Fatal(err)
	}
	lines := strings.Split(out.String(), "\n")
	for i, start := range []string{"kernel,Shape,schedule,decision,", "'=cmd(),'8,v7,PASS,,false,1.2,0,", "silu,'8,v7,PASS,,false,1.0198", `silu,'16,,,,,,,,,,,,,"line 6: `} {
		if len(lines) != 5 || !strings.HasPrefix(lines[i], start) {
			t.Fatalf("line %d does not start with %s:\n%s", i, start, &out)
		}
	}
	discarded := func(v stats.Verdict) bool {
		return slices.ContainsFunc(v.Points, func(p stats.Point) bool { return p.Discarded })
	}
	if !discarded(outcomes[0].Verdict) || discarded(outcomes[1].Verdict) {
		t.Error("B′ must be discarded after a clear win, and only then")
	}
	checkOutputs(t, outcomes[0].Verdict)

	for text, says := range map[string]string{"arm,rate,op\nB,1,a\n": "the first row has op", "arm,rate,kernel\nB,1,a\nC,1,\n": "line 3"} {
		if _, err := stats.ParseGroups(strings.NewReader(text), by[:1], stats.ParseOptions{}); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%q: got %v, want %q", text, err, says)
		}
	}
}
