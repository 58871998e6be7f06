package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/copydetect"
	"github.com/cacheon-go/cacheon/problem"
)

// survey maps a folder of bundles.
func (a *app) survey(ctx context.Context, dir string, opts copydetect.Options, warnings problem.List) error {
	folder, err := a.fingerprintFolder(ctx, dir)
	if err != nil {
		return err
	}
	entries, faults := folder.entries, folder.faults
	a.progress(fmt.Sprintf("comparing %d bundles", len(entries)))
	rel, err := copydetect.Survey(ctx, entries, opts)
	if err != nil {
		return err
	}
	if len(faults) > 0 {
		a.undecided()
	}
	if a.strict {
		warnings = warnings.Strict()
	}
	if warnings.Err() != nil || slices.ContainsFunc(rel.Pairs, func(p copydetect.Pair) bool { return p.Problems.Err() != nil }) {
		a.refuse()
	}
	if faults = append(faults, warnings...); a.json {
		a.printJSON(map[string]any{"bundles": len(entries), "pairs": rel.Pairs, "families": rel.Families, "skipped": folder.skipped, "problems": faults})
		return nil
	}
	a.printf("bundles: %d, related pairs: %d, families: %d\n", len(entries), len(rel.Pairs), len(rel.Families))
	if len(rel.Pairs) > 0 {
		rows := [][]string{{"WORK OF", "FOUND IN", "SHARE", "VERDICT", "VALIDATOR"}}
		for _, p := range rel.Pairs {
			rows = append(rows, []string{p.Earlier, p.Later, fmt.Sprintf("%.0f%%", 100*p.Share), string(p.Verdict), string(p.ParityVerdict)})
		}
		a.printf("\n")
		a.printTable(rows)
		a.printf("\n")
	}
	for i, family := range rel.Families {
		a.printf("family %d: %s\n", i+1, problem.Escape(strings.Join(family, ", ")))
	}
	if len(folder.skipped) > 0 {
		a.printf("not bundles: %s\n", problem.Escape(strings.Join(folder.skipped, ", ")))
	}
	a.printProblems("", faults)
	return nil
}
