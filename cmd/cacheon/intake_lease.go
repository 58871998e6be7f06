package main

import (
	"errors"
	"strings"
	"time"

	"github.com/cacheon-go/cacheon/intake/ledger"
	"github.com/spf13/cobra"
)

func (in *intakeApp) leaseCommand() *cobra.Command {
	var opts ledger.LeaseOptions
	var filter filterFlags
	cmd := &cobra.Command{
		Use:   "lease",
		Short: "Take the earliest waiting submission that no other worker holds",
		Long: `Take the earliest waiting submission that no other worker holds.

Answer with 'cacheon intake record --lease TOKEN'. If the lease runs out first,
another worker may take the submission. Exits with 1 if none is waiting.`,
		Args: operands(),
		RunE: in.withLedger(openExisting, func(cmd *cobra.Command, l *ledger.Ledger, _ []string) error {
			opts.Filter = filter.under(in.app)
			lease, err := l.Lease(cmd.Context(), in.rules(), opts)
			if errors.Is(err, ledger.ErrNoWork) && in.json {
				in.undecided()
				in.printJSON(map[string]any{"token": nil})
				return nil
			}
			return in.printLease(lease, err)
		}),
	}
	cmd.Flags().StringVar(&opts.Worker, "worker", "", "the worker's `name`, for the record")
	cmd.Flags().DurationVar(&opts.For, "for", 10*time.Minute, "how long the lease lasts")
	filter.register(cmd)
	return cmd
}

func (in *intakeApp) renewCommand() *cobra.Command {
	var d time.Duration
	cmd := &cobra.Command{
		Use:   "renew TOKEN",
		Short: "Make a lease last longer",
		Args:  operands("TOKEN"),
		RunE: in.withLedger(openExisting, func(cmd *cobra.Command, l *ledger.Ledger, args []string) error {
			return in.printLease(l.Renew(cmd.Context(), args[0], d))
		}),
	}
	cmd.Flags().DurationVar(&d, "for", 10*time.Minute, "how long the lease lasts from now")
	return cmd
}

func (in *intakeApp) returnCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "return TOKEN",
		Short: "End a lease without a result",
		Args:  operands("TOKEN"),
		RunE: in.withLedger(openExisting, func(cmd *cobra.Command, l *ledger.Ledger, args []string) error {
			err := l.Return(cmd.Context(), args[0])
			if err == nil && in.json {
				in.printJSON(map[string]any{"ok": true})
			}
			return err
		}),
	}
}

func (in *intakeApp) printLease(lease ledger.Lease, err error) error {
	if err != nil {
		return err
	}
	in.applyTo(lease.Submission)
	if lease.Submission.Fingerprint = nil; in.json {
		in.printJSON(lease)
		return nil
	}
	in.printSubmission(lease.Submission, []string{"hash", lease.Submission.Hash}, []string{"parent", strings.Join(lease.Parent, ",")},
		[]string{"token", lease.Token}, []string{"until", lease.Until.Format(time.RFC3339)})
	return nil
}
