package scan_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/internal/testing/casefile"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/scan"
	"github.com/google/go-cmp/cmp"
)

func run(t testing.TB, b *manifest.Bundle, opts scan.Options) *scan.Report {
	t.Helper()
	report, err := scan.Bundle(t.Context(), b, opts)
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func set(items []string) string {
	slices.Sort(items)
	return strings.Join(slices.Compact(items), ", ")
}

func TestConformance(t *testing.T) {
	for _, c := range casefile.Glob(t, "testdata/conformance/*.txtar") {
		t.Run(c.Name, func(t *testing.T) {
			report := run(t, c.Bundle(t), scan.Options{})
			var rules, lines, reachable []string
			for _, f := range report.Findings {
				if f.Kind != scan.Warning {
					rules, lines = append(rules, f.Code), append(lines, fmt.Sprintf("%s:%d", f.Path, f.Line))
				}
				if f.Kind == scan.BrokenKernel && report.Verdict == scan.Broken {
					reachable = append(reachable, strconv.FormatBool(f.Reachable))
				}
			}
			h := c.Header
			want := []string{h["want"], set(strings.Split(h["rule"], ", ")), set(strings.Split(h["line"], ", ")), h["reachable"]}
			if diff := cmp.Diff(want, []string{string(report.Verdict), set(rules), set(lines), set(reachable)}); diff != "" {
				t.Errorf("verdict, rules, lines, reachable (-want +got):\n%s\n%v", diff, report.Problems())
			}
		})
	}
}
