package main

import (
	"errors"
	"slices"

	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/scan"
	"github.com/spf13/cobra"
)

func scanCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "scan BUNDLE",
		Short:   "Find banned code and files, and broken Triton kernels, without running anything",
		GroupID: groupBundle,
		Args:    operands("BUNDLE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			var report *scan.Report
			var b *manifest.Bundle
			tree, err := a.openTree(args[0])
			if err == nil {
				b, err = a.readBundle(tree, a.parity)
			}
			if list, ok := errors.AsType[problem.List](err); ok {
				if a.parity { // the validator stops at the manifest
					tree = nil
				}
				report, err = scan.Refusal(cmd.Context(), tree, list)
			} else if err == nil {
				report, err = scan.Bundle(cmd.Context(), b, scan.Options{Parity: a.parity, Strict: a.strict})
			}
			if err != nil {
				return err
			}
			if report.Verdict != scan.Clean {
				a.refuse()
			}
			if a.json {
				a.printJSON(scanJSON(report))
			} else {
				a.printScan(args[0], b, report)
			}
			return nil
		},
	}
}

// scanJSON leaves "reachable" out of the findings for which it means nothing.
func scanJSON(report *scan.Report) any {
	type finding struct {
		scan.Finding
		Reachable *bool `json:"reachable,omitempty"`
	}
	findings := make([]finding, len(report.Findings))
	for i, f := range report.Findings {
		if findings[i].Finding = f; f.Kind == scan.BrokenKernel {
			findings[i].Reachable = &f.Reachable
		}
	}
	return struct {
		*scan.Report
		Findings []finding `json:"findings"`
	}{report, findings}
}

// printScan lists each op with the findings in its source, and then the rest. b is nil if it did not load.
func (a *app) printScan(name string, b *manifest.Bundle, report *scan.Report) {
	byPath, shown := map[string][]scan.Finding{}, map[string]bool{}
	for _, f := range report.Findings {
		byPath[f.Path] = append(byPath[f.Path], f)
	}
	if b == nil {
		a.printf("bundle: %s\n", problem.Escape(name))
	} else {
		m := b.Manifest()
		a.printf("bundle: %s  abi: %s  ops: %d\n", problem.Escape(m.BundleID), problem.Escape(m.ABIVersion), len(m.Ops))
		for _, op := range m.Ops {
			a.printf("  %s %s <- %s\n", a.scanStatus(byPath[op.Source]), problem.Escape(op.Slot), problem.Escape(op.Source))
			if !shown[op.Source] {
				a.printFindings(byPath[op.Source])
			}
			shown[op.Source] = true
		}
	}
	for _, f := range report.Findings {
		if !shown[f.Path] {
			title := f.Path
			if title == "" {
				title = name
			}
			a.printf("  %s %s\n", a.scanStatus(byPath[f.Path]), problem.Escape(title))
			a.printFindings(byPath[f.Path])
		}
		shown[f.Path] = true
	}
}

func (a *app) printFindings(findings []scan.Finding) {
	for _, f := range findings {
		a.printProblems("      ", problem.List{f.Problem})
	}
}

func (a *app) scanStatus(findings []scan.Finding) string {
	switch {
	case slices.ContainsFunc(findings, func(f scan.Finding) bool { return f.Kind == scan.Violation }):
		return a.paint(red, "[VIOLATIONS]")
	case slices.ContainsFunc(findings, func(f scan.Finding) bool { return f.Kind == scan.BrokenKernel }):
		return a.paint(red, "[BROKEN KERNEL]")
	case slices.ContainsFunc(findings, func(f scan.Finding) bool { return f.ValidatorRefuses }):
		return a.paint(yellow, "[WILL BE REFUSED]")
	}
	return a.paint(green, "[clean]")
}
