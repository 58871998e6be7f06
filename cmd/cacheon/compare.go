package main

import (
	"errors"
	"fmt"
	"io"
	"path"
	"slices"

	"github.com/cacheon-go/cacheon/copydetect"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/resolve"
	"github.com/spf13/cobra"
)

func compareCommand(a *app) *cobra.Command {
	var flags copyFlags
	var page output
	cmd := &cobra.Command{
		Use:   "compare {EARLIER LATER | FOLDER}",
		Short: "Say whether a bundle copies an earlier one, or map a folder of bundles",
		Long: `Say whether LATER holds the work of EARLIER, which is taken to be another author's,
and whether the validator's own rule would fail it. Exit 2 means a copy.

Given one FOLDER with bundles at any depth, list all related pairs and the families that they form.`,
		Example: "  cacheon compare theirs mine --public third_party/cutlass --html evidence.html\n  cacheon compare submissions --json",
		GroupID: groupValidator,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 && page.Path == "" && !isBundle(args[0]) {
				return nil
			}
			return operands("EARLIER", "LATER")(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			if a.expectHash != "" {
				return errors.New("--expect-hash needs a command that reads one bundle")
			}
			if err := page.check(args...); err != nil {
				return err
			}
			rules, warnings, err := flags.rules(cmd.Context(), a)
			if err != nil {
				return err
			}
			opts := rules.CopyOptions()
			opts.Strict = a.strict
			if len(args) == 1 {
				return a.survey(cmd.Context(), args[0], opts, warnings)
			}
			return a.compare(args[0], args[1], page, opts, warnings)
		},
	}
	flags.register(cmd)
	page.register(cmd, pageKind())
	cmd.Flags().StringVar(&page.Path, "html", "", "write the matches side by side to this `file`")
	return cmd
}

func (a *app) compare(earlier, later string, page output, opts copydetect.Options, warnings problem.List) error {
	var entries [2]copydetect.Entry
	var sides [2]copydetect.Side
	for i, name := range []string{earlier, later} {
		b, print, err := a.fingerprint(name)
		if list, refused := errors.AsType[problem.List](err); refused {
			// If the earlier bundle is faulty there is no verdict on the later one.
			if a.fail(fmt.Errorf("%s is refused:\n%w", name, list)); i == 1 {
				a.refuse()
			}
			return nil
		} else if err != nil {
			return err
		}
		entries[i], sides[i] = copydetect.Entry{ID: b.Manifest().BundleID, Fingerprint: print}, copydetect.Side{Name: name, File: sourcesOf(b)}
		if i == 1 {
			warnings = append(a.validatorRefusals(b), warnings...)
		}
	}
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

// sourcesOf keeps the files that a page may quote, and lets the rest of the bundle be freed.
func sourcesOf(b *manifest.Bundle) func(string) (string, bool) {
	texts := map[string]string{}
	for _, f := range b.Files() {
		if slices.Contains([]string{".py", ".cu", ".cuh", ".patch", ".diff"}, path.Ext(f.Path)) {
			texts[f.Path] = f.Data
		}
	}
	return func(name string) (string, bool) {
		text, ok := texts[name]
		return text, ok
	}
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
	if a.printf("\n"); len(r.Matches) > 0 {
		a.printf("share:     %.0f%% of the earlier work\n\n", 100*r.Share)
		place := func(p copydetect.Place) string {
			return fmt.Sprintf("%s:%d-%d %s", p.Path, p.FirstLine, p.LastLine, p.Name)
		}
		rows := [][]string{{"EARLIER", "LATER", "STEPS"}}
		for _, m := range r.Matches[:min(len(r.Matches), shown)] {
			rows = append(rows, []string{place(m.Earlier), place(m.Later), fmt.Sprintf("%d of %d", m.Shared, m.Steps)})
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
