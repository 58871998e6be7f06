package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/cacheon-go/cacheon/copydetect"
	"github.com/cacheon-go/cacheon/intake"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/spf13/cobra"
)

// copyFlags name the code that belongs to no submitter: public code, and the validator's
// library and references.
type copyFlags struct{ public, tables, library, references []string }

func (f *copyFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&f.public, "public", nil, "code at this `path` belongs to nobody, like the built-in starters (repeatable)")
	cmd.Flags().StringArrayVar(&f.tables, "table", nil, "add the table of public code in this `file` to the built-in one (repeatable)")
	cmd.Flags().StringArrayVar(&f.library, "library", nil, "the validator's kernel library is in this `folder` (repeatable)")
	cmd.Flags().StringArrayVar(&f.references, "references", nil, "the validator's published bundles are in this `folder` (repeatable)")
}

// rules returns the app's rules with the code that the flags name. The warnings are for files that were left out.
func (f *copyFlags) rules(ctx context.Context, a *app) (rules intake.Rules, warnings problem.List, err error) {
	rules = a.rules()
	for i, name := range slices.Concat(f.public, f.library) {
		code, err := copydetect.OpenCode(name)
		if err != nil {
			return rules, nil, err
		}
		if warnings = append(warnings, under(name, code.Problems())...); i < len(f.public) {
			rules.Copies.Public = append(rules.Copies.Public, code)
		} else {
			rules.Copies.Library = append(rules.Copies.Library, code)
		}
	}
	for _, name := range f.tables {
		table, err := openTable(name)
		if err != nil {
			return rules, nil, err
		}
		rules.Copies.Tables = append(rules.Copies.Tables, table)
	}
	for _, dir := range f.references {
		folder, err := a.fingerprintFolder(ctx, dir, false)
		if err != nil {
			return rules, nil, err
		}
		for _, p := range folder.faults {
			p.Severity, p.Fix = problem.Warning, ""
			warnings = append(warnings, p)
		}
		rules.Copies.References = append(rules.Copies.References, folder.entries...)
	}
	return rules, warnings, nil
}

// rulesNoting is rules for a command whose result has no place for the warnings: they go to stderr.
func (f *copyFlags) rulesNoting(ctx context.Context, a *app) (intake.Rules, error) {
	rules, warnings, err := f.rules(ctx, a)
	for _, p := range warnings {
		fmt.Fprintln(a.stderr, p)
	}
	return rules, err
}
