package main

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/cacheon-go/cacheon/copydetect"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/resolve"
	"github.com/spf13/cobra"
)

// A comparison holds the flags of compare.
type comparison struct {
	opts     copydetect.Options
	warnings problem.List // about the code that the flags name
	page     output
	// disclosed overrides the bundles' rules if it was given.
	disclosed, disclosedGiven bool
	files, matrix, csv        bool
}

func (c *comparison) disclose(e *copydetect.Entry) {
	if c.disclosedGiven {
		e.DisclosedAt = map[bool]int64{true: 1}[c.disclosed]
	}
}

func compareCommand(a *app) *cobra.Command {
	var flags copyFlags
	var c comparison
	cmd := &cobra.Command{
		Use:   "compare {EARLIER LATER | FOLDER}",
		Short: "Say whether a bundle copies an earlier one, or map a folder of bundles",
		Long: `Say whether LATER holds the work of EARLIER, which is taken to be another author's,
and whether the validator's own rule would fail it. Exit 2 means a copy.
Each is a bundle or one source file. Work that builds on a disclosed bundle is no copy.

Given one FOLDER with bundles at any depth, list all related pairs and the families that they form.`,
		Example: "  cacheon compare theirs mine --disclosed --html evidence.html\n  cacheon compare theirs.cu mine.cu\n  cacheon compare submissions --json",
		GroupID: groupValidator,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 && c.page.Path == "" && !isBundle(args[0]) && !isSource(args[0]) {
				return nil
			}
			if c.files || c.matrix || c.csv {
				return errors.New("--files, --matrix and --csv need one FOLDER")
			}
			return operands("EARLIER", "LATER")(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			if a.expectHash != "" {
				return errors.New("--expect-hash needs a command that reads one bundle")
			}
			if c.csv && a.json {
				return errors.New("give --csv or --json, not both")
			}
			if err := c.page.check(args...); err != nil {
				return err
			}
			rules, warnings, err := flags.rules(cmd.Context(), a)
			if err != nil {
				return err
			}
			c.opts, c.warnings, c.disclosedGiven = rules.CopyOptions(), warnings, cmd.Flags().Changed("disclosed")
			c.opts.Strict = a.strict
			if len(args) == 1 {
				return a.survey(cmd.Context(), args[0], &c)
			}
			return a.compare(args[0], args[1], &c)
		},
	}
	flags.register(cmd)
	c.page.register(cmd, pageKind())
	cmd.Flags().StringVar(&c.page.Path, "html", "", "write the matches side by side to this `file`")
	cmd.Flags().BoolVar(&c.disclosed, "disclosed", false, "EARLIER's source is public, so others may build on it (default: as its rules say)")
	cmd.Flags().BoolVar(&c.files, "files", false, "compare each source file in FOLDER, and not its bundles")
	cmd.Flags().BoolVar(&c.matrix, "matrix", false, "print only the similarity of every two in FOLDER, as CSV")
	cmd.Flags().BoolVar(&c.csv, "csv", false, "print the related pairs in FOLDER as CSV")
	return cmd
}

func (a *app) compare(earlier, later string, c *comparison) error {
	page, opts, warnings := c.page, c.opts, c.warnings
	var entries [2]copydetect.Entry
	var sides [2]copydetect.Side
	for i, name := range []string{earlier, later} {
		read, err := a.fingerprint(name)
		if list, refused := errors.AsType[problem.List](err); refused {
			// If the earlier bundle is faulty there is no verdict on the later one.
			if a.fail(fmt.Errorf("%s is refused:\n%w", name, list)); i == 1 {
				a.refuse()
			}
			return nil
		} else if err != nil {
			return err
		}
		entries[i], sides[i] = read.Entry, copydetect.Side{Name: name, File: read.file}
		if i == 1 && read.bundle != nil {
			warnings = append(a.validatorRefusals(read.bundle), warnings...)
		}
	}
	c.disclose(&entries[0])
	r := copydetect.Compare(entries[0], entries[1], opts)
	if a.strict {
		warnings = warnings.Strict()
	}
	if r.Problems = append(r.Problems, warnings...); r.Problems.Err() != nil {
		a.refuse()
	}
	if r.Owner != "" && r.Owner != entries[0].ID {
		sides[0] = librarySide(opts.Library)
	}
	if page.Path != "" {
		if err := page.Write(func(w io.Writer) error { return r.WriteHTML(w, sides[0], sides[1]) }); err != nil {
			a.status = 0
			return err
		}
	}
	if a.json {
		a.printJSON(r)
	} else {
		a.printComparison(r)
	}
	return nil
}

// validatorRefusals warns of what we read in a bundle but the validator would not, such as a byte order mark.
func (a *app) validatorRefusals(b *manifest.Bundle) problem.List {
	r, err := resolve.Bundle(b, resolve.Options{Catalog: a.catalog})
	if err != nil || a.parity {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(r.Problems), func(p problem.Problem) bool { return !p.ValidatorRefuses })
}

func librarySide(library []*copydetect.Code) copydetect.Side {
	return copydetect.Side{Name: "the validator's library", File: func(path string) (string, bool) {
		for _, code := range library {
			if text, ok := code.File(path); ok {
				return text, true
			}
		}
		return "", false
	}}
}

func (a *app) paintVerdict(v copydetect.Verdict) string {
	return a.paint(map[copydetect.Verdict]colour{copydetect.Copy: red, copydetect.Advisory: yellow, copydetect.Clean: green}[v], string(v))
}

func (a *app) printComparison(r copydetect.Report) {
	const shown = 20
	a.printf("verdict:   %s (%s)\n", a.paintVerdict(r.Verdict), problem.Escape(r.Reason))
	if a.printf("validator: %s", a.paintVerdict(r.ParityVerdict)); r.ParityRule != "" {
		a.printf(" (%s, by %s)", problem.Escape(r.ParityReason), r.ParityRule)
	}
	a.printf("\nshare:     %.0f%% of the earlier work; similarity %.2f\n", 100*r.Share, r.Similarity)
	if a.printf("later:     %s\n", problem.Escape(r.Work.String())); len(r.Matches) > 0 {
		a.printf("\n")
		place := func(p copydetect.Place) string {
			return fmt.Sprintf("%s:%d-%d %s", p.Path, p.FirstLine, p.LastLine, p.Name)
		}
		rows := [][]string{{"EARLIER", "LATER", "STEPS", "EVIDENCE"}}
		for _, m := range r.Matches[:min(len(r.Matches), shown)] {
			rows = append(rows, []string{place(m.Earlier), place(m.Later), fmt.Sprintf("%d of %d", m.Shared, m.Steps), fmt.Sprintf("%.1f of %.1f", m.Evidence, m.Weight)})
		}
		if a.printTable(rows); len(r.Matches) > shown {
			a.printf("and %d smaller matches, which --json lists\n", len(r.Matches)-shown)
		}
	}
	if len(r.Problems) > 0 {
		a.printf("\n")
		a.printProblems("", r.Problems)
	}
}
