package calibrate

import (
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/internal/testing/sweep"
	"github.com/cacheon-go/cacheon/verify"
	"golang.org/x/tools/txtar"
)

// TestReportedFaultsFail plants faults from public bug reports in the starters.
func TestReportedFaultsFail(t *testing.T) {
	sweep.OnlyLong(t)
	for _, file := range must(txtar.ParseFile("testdata/reported.txtar")).Files {
		t.Run(file.Name, func(t *testing.T) {
			head, edit, _ := strings.Cut(strings.TrimSuffix(string(file.Data), "\n"), "\n<<<\n")
			from, to, _ := strings.Cut(edit, "\n>>>\n")
			field := map[string]string{}
			for line := range strings.SplitSeq(head, "\n") {
				key, value, _ := strings.Cut(line, ": ")
				field[key] = value
			}
			s := loadStarter(field["target"])
			if !strings.Contains(s.source(), from) {
				t.Fatalf("the starter has no %q", from)
			}
			for seed := range int64(3) {
				r := s.run(t, strings.Replace(s.source(), from, to, 1), false, verify.Options{Device: verify.CPU, Model: field["model"], Seed: seed})[0]
				if why := field["missed"]; why != "" {
					if !r.Outcome.Passed() {
						t.Errorf("%s, but it is listed as missed: %s", r.Outcome, why)
					}
					return
				}
				if r.Outcome != verify.Fail {
					t.Fatalf("seed %d: %s, though %s", seed, r.Outcome, field["fault"])
				}
				t.Log(r.Failures()[0])
			}
		})
	}
}
