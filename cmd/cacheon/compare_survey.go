package main

import (
	"context"
	"encoding/csv"
	"fmt"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/copydetect"
	"github.com/cacheon-go/cacheon/internal/text/cell"
	"github.com/cacheon-go/cacheon/problem"
)

// survey maps a folder of bundles.
func (a *app) survey(ctx context.Context, dir string, c *comparison) error {
	opts, warnings := c.opts, c.warnings
	folder, err := a.fingerprintFolder(ctx, dir, c.files)
	if err != nil {
		return err
	}
	entries, faults := folder.entries, folder.faults
	if c.matrix {
		return a.similarityMatrix(ctx, folder, c)
	}
	for i := range entries {
		c.disclose(&entries[i])
	}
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
	if c.csv {
		return a.printCSV(pairRecords(rel.Pairs), faults)
	}
	a.printf("%s: %d, related pairs: %d, families: %d\n", map[bool]string{false: "bundles", true: "files"}[c.files], len(entries), len(rel.Pairs), len(rel.Families))
	if len(rel.Pairs) > 0 {
		rows := [][]string{{"WORK OF", "FOUND IN", "SHARE", "VERDICT", "VALIDATOR", "SIMILARITY"}}
		for _, p := range rel.Pairs {
			rows = append(rows, []string{p.Earlier, p.Later, fmt.Sprintf("%.0f%%", 100*p.Share), string(p.Verdict), string(p.ParityVerdict), fmt.Sprintf("%.2f", p.Similarity)})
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

// similarityMatrix prints how alike every two entries are. It gives no verdict.
func (a *app) similarityMatrix(ctx context.Context, folder bundleFolder, c *comparison) error {
	ids, prints := make([]string, len(folder.entries)), make([]*copydetect.Fingerprint, len(folder.entries))
	for i, e := range folder.entries {
		ids[i], prints[i] = e.ID, e.Fingerprint
	}
	rows, err := copydetect.Similarity(ctx, prints, c.opts)
	if err != nil {
		return err
	}
	if len(folder.faults) > 0 {
		a.undecided()
	}
	faults := append(append(problem.List{}, folder.faults...), c.warnings...)
	if a.json {
		a.printJSON(map[string]any{"ids": ids, "similarity": rows, "problems": faults})
		return nil
	}
	records := [][]string{{"id"}}
	for i, row := range rows {
		name := cell.Text(ids[i])
		record := []string{name}
		for _, v := range row {
			record = append(record, fmt.Sprintf("%.4f", v))
		}
		records[0] = append(records[0], name)
		records = append(records, record)
	}
	return a.printCSV(records, faults)
}

func pairRecords(pairs []copydetect.Pair) [][]string {
	records := [][]string{{"earlier", "later", "verdict", "reason", "parity_verdict", "parity_rule", "share", "similarity", "new", "inherited", "public"}}
	for _, p := range pairs {
		var record []string
		for _, text := range []string{p.Earlier, p.Later, string(p.Verdict), p.Reason, string(p.ParityVerdict), p.ParityRule} {
			record = append(record, cell.Text(text))
		}
		for _, share := range []float64{p.Share, p.Similarity, p.Work.New, p.Work.Inherited, p.Work.Public} {
			record = append(record, fmt.Sprintf("%.4f", share))
		}
		records = append(records, record)
	}
	return records
}

// printCSV keeps the problems out of the table.
func (a *app) printCSV(records [][]string, faults problem.List) error {
	for _, p := range faults {
		fmt.Fprintln(a.stderr, p)
	}
	return csv.NewWriter(a.stdout).WriteAll(records)
}
