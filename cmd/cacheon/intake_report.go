package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cacheon-go/cacheon/intake"
	"github.com/cacheon-go/cacheon/intake/ledger"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/spf13/cobra"
)

func (in *intakeApp) listCommand() *cobra.Command {
	var csv bool
	var author, status string
	var statuses []string
	for _, s := range []intake.Status{intake.Published, intake.Promoted, intake.ReproductionPending, intake.Held, intake.Failed, intake.Expired, intake.Qualified} {
		statuses = append(statuses, string(s))
	}
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the submissions in arrival order",
		Args:  operands(),
		RunE: in.withLedger(ledger.OpenReadOnly, func(cmd *cobra.Command, l *ledger.Ledger, _ []string) error {
			if status = strings.ToLower(status); status != "" && !slices.Contains(statuses, status) {
				return fmt.Errorf("--status is %q; want one of %s", status, strings.Join(statuses, ", "))
			}
			all, err := l.List(cmd.Context())
			if err != nil {
				return err
			}
			all = slices.DeleteFunc(all, func(s intake.Submission) bool {
				return author != "" && s.Author != author || status != "" && string(s.Status) != status
			})
			if csv && !in.json {
				return intake.WriteCSV(in.stdout, all)
			}
			in.printSubmissions(all)
			return nil
		}),
	}
	cmd.Flags().BoolVar(&csv, "csv", false, "print CSV, safe to open in a spreadsheet")
	cmd.Flags().StringVar(&author, "author", "", "list only the submissions of the miner with this `name`")
	cmd.Flags().StringVar(&status, "status", "", "list only submissions with this `status`")
	_ = cmd.RegisterFlagCompletionFunc("status", cobra.FixedCompletions(statuses, cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

func (in *intakeApp) printSubmissions(all []intake.Submission) {
	if in.json {
		for i := range all {
			all[i].Fingerprint = nil
		}
		in.printJSON(map[string]any{"submissions": append([]intake.Submission{}, all...)})
		return
	}
	rows := [][]string{{"ID", "BLOCK", "AUTHOR", "TARGET", "STATUS", "DECISION", "SPEEDUP", "REASON"}}
	for _, s := range all {
		rows = append(rows, []string{
			s.ID[:16], strconv.FormatInt(s.Arrival.Block, 10), s.Author, s.Target, string(s.Status), string(s.Decision), s.Speedup, fmt.Sprintf("%.72s", s.Reason),
		})
	}
	in.printTable(rows)
}

func (in *intakeApp) printSubmission(s intake.Submission) {
	e, _ := intake.Explain(s.Reason)
	charged := "yes"
	if !s.Charged {
		charged = "no"
	}
	in.printTable(slices.DeleteFunc([][]string{
		{"id", s.ID}, {"author", s.Author}, {"target", s.Target}, {"status", string(s.Status)}, {"decision", string(s.Decision)},
		{"reason", s.Reason}, {"detail", s.Detail}, {"speedup", s.Speedup}, {"charged", charged}, {"next", e.Next},
	}, func(row []string) bool { return row[1] == "" }))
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
				rows = append(rows, []string{e.Time.Format(time.RFC3339), string(e.Cause), string(e.Status), e.Reason})
			}
			in.printTable(rows)
			return nil
		}),
	}
}

func (in *intakeApp) summaryCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "summary",
		Short: "Count the failed submissions by reason",
		Args:  operands(),
		RunE: in.withLedger(ledger.OpenReadOnly, func(cmd *cobra.Command, l *ledger.Ledger, _ []string) error {
			all, err := l.List(cmd.Context())
			if err != nil {
				return err
			}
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
