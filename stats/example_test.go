package stats_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/cacheon-go/cacheon/stats"
)

func Example() {
	v, err := stats.Bracket{Baseline: []float64{100, 100.4}, Candidate: []float64{103}}.Judge(stats.DefaultPolicy())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(v.Decision)
	fmt.Println(v.Explanation)
	// Output:
	// PASS
	// The speedup 1.0279 reaches the bar of 1.0080 (2 times the noise of 0.40%).
}

// The machine sped up by 4% during these reads, and the validator takes that for a gain.
func ExampleJudge() {
	reads, err := stats.ParseReads(strings.NewReader("Arm;Rate\nB;1.480,0\nC;1.509,6\nB′;1.539,2\n"), stats.ParseOptions{})
	if err != nil {
		log.Fatal(err)
	}
	v, err := stats.Judge(stats.V8, reads, stats.Policy{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(v.Decision)
	for _, w := range v.Warnings {
		fmt.Println(w.Code)
	}
	// Output:
	// PASS
	// baseline_discarded
	// slower_than_discarded_baseline
	// drift_comparable_to_gain
	// noise_from_two_reads
}

func ExampleRun() {
	clock := 1.0 // a machine that speeds up as it warms
	engine := func(rate float64) stats.Measure {
		return func(context.Context) (stats.Read, error) {
			clock *= 1.003
			return stats.Read{Rate: rate * clock}, nil
		}
	}
	v, err := stats.Run(context.Background(), engine(1480), engine(1510), stats.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s after %d reads: speedup %.3f, drift %.3f\n", v.Decision, len(v.Points), v.Speedup, v.Estimate.Drift)
	// Output: PASS after 12 reads: speedup 1.020, drift 0.033
}

func ExampleBound() {
	bound, _ := stats.Bound(0.03, 1.5)
	needed, _ := stats.SpeedupNeeded(0.03, 1.005)
	windows, _ := stats.WindowsNeeded(bound-1, 0.01, 0.9, stats.Policy{})
	fmt.Printf("engine at most %.4f; slot needs %.3f; %d windows at 1%% noise\n", bound, needed, windows)
	// Output: engine at most 1.0101; slot needs 1.199; 40 windows at 1% noise
}

func ExampleSimulation() {
	for _, schedule := range []stats.Schedule{stats.V8, stats.Sequential} {
		s := stats.Simulation{Schedule: schedule, Noise: stats.NoiseModel{Window: 0.005, Drift: 0.04}, Rounds: 2000, Seed: 1}
		out, err := s.Run(context.Background())
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%s passes no gain in %.0f%% of rounds\n", schedule, 100*out.Pass)
	}
	// Output:
	// v8 passes no gain in 99% of rounds
	// sequential passes no gain in 0% of rounds
}

func ExampleParseReads() {
	file := strings.NewReader("arm,rate\nB,1480.0\nC,1530.5\nB',1482.1\n")
	reads, err := stats.ParseReads(file, stats.ParseOptions{})
	if err != nil {
		log.Fatal(err) // a *stats.Error names the line
	}
	for _, schedule := range []stats.Schedule{stats.Bracketed, stats.V7, stats.V8} {
		v, err := stats.Regrade(schedule, reads, stats.Policy{})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%s %s %.4f\n", schedule, v.Decision, v.Speedup)
	}
	// Output:
	// bracket PASS 1.0334
	// v7 PASS 1.0334
	// v8 PASS 1.0334
}

func ExampleBootPolicy() {
	file := strings.NewReader("arm,boot,seconds\nstock,1,612\nstock,2,606\ncandidate,1,584\ncandidate,2,589\n")
	policy, err := stats.BootPolicyNamed("v22")
	if err != nil {
		log.Fatal(err)
	}
	policy.WindowNoise, policy.BootNoise, policy.Best = 0.01, 0.01, 1.03
	boots, err := policy.ParseBoots(file, stats.ParseOptions{})
	if err != nil {
		log.Fatal(err)
	}
	v, err := policy.Judge(boots)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(v.Decision, v.Explanation)

	odds, err := stats.BootSimulation{Policy: policy, Gain: v.Speedup - 1}.Run(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("If that gain is true, it is paid %.0f times in 10.\n", 10*odds.Paid)
	// Output:
	// FAIL The speedup 1.0384 shows a gain, but is below the payment bar of 1.0454 (1.50% above the best paid pass, 1.03).
	// If that gain is true, it is paid 2 times in 10.
}
