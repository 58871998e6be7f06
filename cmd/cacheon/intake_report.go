package main

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/intake"
	"github.com/cacheon-go/cacheon/intake/ledger"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/spf13/cobra"
)

// filterFlags choose among a ledger's submissions.
type filterFlags struct {
	ledger.Filter
	statuses []string
}

func (f *filterFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.Author, "author", "", "only submissions of the miner with this `name`")
	flags.StringVar(&f.Target, "target", "", "only submissions for the target with this `ID`")
	flags.StringVar(&f.Reason, "reason", "", "only submissions with this reason `code`")
	flags.StringSliceVar(&f.statuses, "status", nil, "only submissions with one of these `statuses`")
	var known []string
	for _, s := range intake.Statuses() {
		known = append(known, string(s))
	}
	_ = cmd.RegisterFlagCompletionFunc("status", cobra.FixedCompletions(known, cobra.ShellCompDirectiveNoFileComp))
}

// under returns the filter, which the global flags --rules, --arena and --expect-hash narrow.
func (f *filterFlags) under(a *app) ledger.Filter {
	filter := f.Filter
	for _, s := range f.statuses {
		filter.Statuses = append(filter.Statuses, intake.Status(strings.ToLower(strings.TrimSpace(s))))
	}
	if a.catalog != nil {
		filter.Rules = a.catalog.Name()
	}
	if a.arena != nil {
		filter.Arena = a.arena.Name
	}
	filter.Hash = a.expectHash
	return filter
}

func (in *intakeApp) listCommand() *cobra.Command {
	var csv bool
	var filter filterFlags
	var q ledger.Query
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the submissions in arrival order; --rules and --arena filter too",
		Args:  operands(),
		RunE: in.withLedger(ledger.OpenReadOnly, func(cmd *cobra.Command, l *ledger.Ledger, _ []string) error {
			q.Filter = filter.under(in.app)
			page, err := l.Select(cmd.Context(), q)
			if err != nil {
				return err
			}
			if page.Next != "" && !in.json {
				defer fmt.Fprintf(in.stderr, "There are more: add --after %.16s\n", page.Next)
			}
			if csv && !in.json {
				return intake.WriteCSV(in.stdout, page.Submissions)
			}
			in.printPage(page)
			return nil
		}),
	}
	cmd.Flags().BoolVar(&csv, "csv", false, "print CSV, safe to open in a spreadsheet")
	cmd.Flags().IntVar(&q.Limit, "limit", 0, "list at most this `number` (default: all)")
	cmd.Flags().StringVar(&q.After, "after", "", "start after the submission with this `ID`")
	filter.register(cmd)
	return cmd
}

func (in *intakeApp) crownsCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "crowns",
		Short: "List the winners that stand, by arena and target",
		Args:  operands(),
		RunE: in.withLedger(ledger.OpenReadOnly, func(cmd *cobra.Command, l *ledger.Ledger, _ []string) error {
			winners, err := l.Crowns(cmd.Context())
			if err == nil {
				in.printPage(ledger.Page{Submissions: slices.DeleteFunc(winners, func(s intake.Submission) bool {
					return in.arena != nil && s.ArenaName != in.arena.Name
				})})
			}
			return err
		}),
	}
}

func (in *intakeApp) printPage(page ledger.Page) {
	if in.json {
		page.Submissions = append([]intake.Submission{}, page.Submissions...)
		for i := range page.Submissions {
			s := &page.Submissions[i]
			s.Fingerprint, s.Rules = nil, cmp.Or(s.Rules, catalog.Names()[0])
		}
		in.printJSON(page)
		return
	}
	rows := [][]string{{"ID", "BLOCK", "AUTHOR", "TARGET", "STATUS", "DECISION", "SPEEDUP", "ARENA", "REASON"}}
	for _, s := range page.Submissions {
		rows = append(rows, []string{
			s.ID[:16], strconv.FormatInt(s.Arrival.Block, 10), s.Author, s.Target, string(s.Status), string(s.Decision), s.Speedup,
			fmt.Sprintf("%.40s", s.ArenaName), fmt.Sprintf("%.72s", s.Reason),
		})
	}
	in.printTable(rows)
}

// printSubmission prints the rows of s that have a value, and then those given.
func (in *intakeApp) printSubmission(s intake.Submission, more ...[]string) {
	e, _ := intake.Explain(s.Reason)
	charged, crown, disclosed, work := "yes", "", "", ""
	if !s.Charged {
		charged = "no"
	}
	if s.Crown > 0 && s.Status == intake.Qualified {
		crown = fmt.Sprintf("the arena's winner number %d", s.Crown)
	}
	if s.Work != nil {
		work = s.Work.String()
	}
	if s.DisclosedAt > 0 {
		disclosed = fmt.Sprintf("from block %d", s.DisclosedAt)
	}
	in.printTable(slices.DeleteFunc(append([][]string{
		{"id", s.ID}, {"author", s.Author}, {"target", s.Target}, {"arena", s.ArenaName}, {"status", string(s.Status)}, {"decision", string(s.Decision)},
		{"reason", s.Reason}, {"detail", s.Detail}, {"derived", work}, {"speedup", s.Speedup}, {"crown", crown}, {"public", disclosed},
		{"charged", charged}, {"next", e.Next},
	}, more...), func(row []string) bool { return row[1] == "" }))
}

func (in *intakeApp) showCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "show ID",
		Short: "Show a submission and its history; --json adds the evidence",
		Args:  operands("ID"),
		RunE: in.withLedger(ledger.OpenReadOnly, func(cmd *cobra.Command, l *ledger.Ledger, args []string) error {
			s, err := l.Get(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			history, err := l.History(cmd.Context(), s.ID)
			if err != nil {
				return err
			}
			in.applyTo(s)
			if s.Fingerprint = nil; in.json {
				in.printJSON(struct {
					intake.Submission
					History []ledger.Entry `json:"history"`
				}{s, history})
				return nil
			}
			in.printSubmission(s)
			in.printf("\n")
			rows := [][]string{{"TIME", "CAUSE", "STATUS", "REASON"}}
			for _, e := range history {
				rows = append(rows, []string{e.Time.Format(time.RFC3339), e.Cause, string(e.Status), e.Reason})
			}
			in.printTable(rows)
			return nil
		}),
	}
}

func (in *intakeApp) summaryCommand() *cobra.Command {
	var filter filterFlags
	cmd := &cobra.Command{
		Use:   "summary",
		Short: "Count the failed submissions by reason",
		Args:  operands(),
		RunE: in.withLedger(ledger.OpenReadOnly, func(cmd *cobra.Command, l *ledger.Ledger, _ []string) error {
			page, err := l.Select(cmd.Context(), ledger.Query{Filter: filter.under(in.app)})
			if err != nil {
				return err
			}
			all := page.Submissions
			failures, failed := intake.Failures(all), 0
			rows := [][]string{{"COUNT", "REASON", "CAUSE"}}
			for _, t := range failures {
				e, _ := intake.Explain(t.Code)
				rows, failed = append(rows, []string{strconv.Itoa(t.Count), t.Code, e.Cause}), failed+t.Count
			}
			if in.json {
				in.printJSON(map[string]any{"total": len(all), "failed": failed, "failures": failures})
				return nil
			}
			in.printTable(rows)
			in.printf("\n%d of %d submissions failed.\n", failed, len(all))
			return nil
		}),
	}
	filter.register(cmd)
	return cmd
}

func (in *intakeApp) explainCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "explain [CODE]",
		Short: "Say what a reason means and what to do; with no code, list them all",
		Args:  cobra.MaximumNArgs(1),
		Run: func(_ *cobra.Command, args []string) {
			if len(args) == 1 {
				in.explain(strings.TrimSpace(args[0]))
				return
			}
			if in.json {
				in.printJSON(map[string]any{"reasons": intake.Reasons()})
				return
			}
			var rows [][]string
			for _, e := range intake.Reasons() {
				rows = append(rows, []string{e.Code, e.Cause})
			}
			in.printTable(rows)
		},
	}
}

func (in *intakeApp) explain(reason string) {
	e, known := intake.Explain(reason)
	if !known {
		in.undecided()
	}
	switch {
	case in.json:
		in.printJSON(struct {
			intake.Explanation
			Known bool `json:"known"`
		}{e, known})
	case !known:
		in.printf("%s\n  This release does not know that code. `cacheon intake explain` lists those that it knows.\n", problem.Escape(reason))
	default:
		in.printf("%s\n  %s\n  next: %s\n", problem.Escape(e.Code), e.Cause, e.Next)
		if parts := strings.SplitN(reason, ":", 3); e.Code == "duplicate_of" && len(parts) == 3 {
			if _, ok := intake.Explain(parts[2]); ok {
				in.explain(parts[2])
			}
		}
	}
}
