package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/intake"
	"github.com/cacheon-go/cacheon/intake/ledger"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/spf13/cobra"
)

// intakeApp is the app with the flag that all intake commands share.
type intakeApp struct {
	*app
	ledgerFile string
}

func intakeCommand(a *app) *cobra.Command {
	in := &intakeApp{app: a}
	cmd := &cobra.Command{
		Use:     "intake",
		Short:   "Keep a validator's ledger of submissions and their dispositions",
		GroupID: groupValidator,
		Args:    cobra.NoArgs,
		RunE:    a.listCommands,
	}
	cmd.PersistentFlags().StringVar(&in.ledgerFile, "ledger", "", "the ledger `file`; submit creates it")
	cmd.AddCommand(in.submitCommand(), in.recordCommand(), in.releaseCommand(), in.expireCommand(), in.discloseCommand(), in.pinCommand(),
		in.leaseCommand(), in.renewCommand(), in.returnCommand(),
		in.listCommand(), in.crownsCommand(), in.showCommand(), in.summaryCommand(), in.explainCommand())
	return cmd
}

type opener func(context.Context, string) (*ledger.Ledger, error)

// openExisting opens a ledger for writing. It refuses a missing file, which is more likely a
// typing error than a new ledger.
func openExisting(ctx context.Context, path string) (*ledger.Ledger, error) {
	l, err := ledger.OpenReadOnly(ctx, path)
	if err != nil {
		return nil, err
	}
	l.Close()
	return ledger.Open(ctx, path)
}

// withLedger makes the RunE of a command that works on the ledger.
func (in *intakeApp) withLedger(open opener, f func(*cobra.Command, *ledger.Ledger, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if in.ledgerFile == "" {
			return errors.New("name the ledger with --ledger FILE")
		}
		l, err := open(cmd.Context(), in.ledgerFile)
		if err != nil {
			return err
		}
		return errors.Join(f(cmd, l, args), l.Close())
	}
}

func (in *intakeApp) submitCommand() *cobra.Command {
	var req intake.Request
	var arrival string
	var copies copyFlags
	cmd := &cobra.Command{
		Use:   "submit BUNDLE",
		Short: "Run the gates that execute no bundle code, and record the disposition",
		Long: `Run the gates that execute no bundle code, and record the disposition.

BUNDLE may be "-", for a package on standard input.

Exits with 0 if the submission goes on, and with 2 if it is failed or parked.`,
		Args: operands("BUNDLE"),
		// This runs before the ledger is opened, so that a mistyped command does not create one.
		PreRunE: func(_ *cobra.Command, args []string) (err error) {
			if in.strict {
				return errors.New("--strict does not apply: a warning never changes a disposition; use 'cacheon check --strict' before submitting")
			}
			req.Path, req.Hash = args[0], in.expectHash
			if req.Unseal, err = in.privateKey(); err != nil {
				return err
			}
			if req.Arrival, err = parseArrival(arrival); err == nil && req.Path != "-" {
				_, err = os.Stat(req.Path)
			}
			return err
		},
		RunE: in.withLedger(ledger.Open, func(cmd *cobra.Command, l *ledger.Ledger, _ []string) error {
			rules, err := copies.rulesNoting(cmd.Context(), in.app)
			if err != nil {
				return err
			}
			if req.Path == "-" {
				body := in.input(cmd.Context())
				defer body.Close()
				req.Body = body
			}
			return in.conclude(l.Submit(cmd.Context(), rules, req))
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&req.Author, "author", "", "the miner's `name` or hotkey")
	flags.StringVar(&arrival, "arrival", "", "the arrival `position`, BLOCK[.EVENT[.SUBINDEX]] (default: after all others)")
	flags.StringVar(&req.Payment, "payment", "", "a `reference` to the payment, kept with the submission")
	flags.StringVar(&req.Key, "key", "", "repeating a call with the same `key` changes nothing")
	copies.register(cmd)
	cmd.MarkFlagRequired("author")
	return cmd
}

func parseArrival(text string) (intake.Arrival, error) {
	var n [3]int64
	if text != "" {
		parts := strings.SplitN(text, ".", len(n))
		for i, part := range parts {
			var err error
			if n[i], err = strconv.ParseInt(part, 10, 64); err != nil || n[0] < 1 {
				return intake.Arrival{}, fmt.Errorf("--arrival is %q; want BLOCK, BLOCK.EVENT or BLOCK.EVENT.SUBINDEX, with blocks from 1", text)
			}
		}
	}
	return intake.Arrival{Block: n[0], Event: n[1], Subindex: n[2]}, nil
}

func (in *intakeApp) releaseCommand() *cobra.Command {
	var cause, key string
	cmd := &cobra.Command{
		Use:   "release ID",
		Short: "End the hold on a submission",
		Args:  operands("ID"),
		RunE: in.withLedger(openExisting, func(cmd *cobra.Command, l *ledger.Ledger, args []string) error {
			return in.conclude(l.Release(cmd.Context(), in.rules(), args[0], key, cause))
		}),
	}
	cmd.Flags().StringVar(&cause, "cause", "", "why, for the history")
	cmd.Flags().StringVar(&key, "key", "", "repeating a call with the same `key` changes nothing")
	return cmd
}

func (in *intakeApp) expireCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "expire BLOCK",
		Short: "End the submissions that have reached the age limit at a block",
		Args:  operands("BLOCK"),
		RunE: in.withLedger(openExisting, func(cmd *cobra.Command, l *ledger.Ledger, args []string) error {
			block, err := strconv.ParseInt(args[0], 10, 64)
			if err != nil {
				return fmt.Errorf("BLOCK is %q; want a whole number", args[0])
			}
			expired, err := l.Expire(cmd.Context(), in.rules(), block)
			if err == nil {
				in.printPage(ledger.Page{Submissions: expired})
			}
			return err
		}),
	}
}

func (in *intakeApp) discloseCommand() *cobra.Command {
	var block int64
	var copies copyFlags
	cmd := &cobra.Command{
		Use:   "disclose ID",
		Short: "Record that a submission's source is public, so that others may build on it",
		Args:  operands("ID"),
		RunE: in.withLedger(openExisting, func(cmd *cobra.Command, l *ledger.Ledger, args []string) error {
			rules, err := copies.rulesNoting(cmd.Context(), in.app)
			if err != nil {
				return err
			}
			s, err := l.Disclose(cmd.Context(), rules, args[0], block)
			if err == nil {
				in.printOutcome(s)
			}
			return err
		}),
	}
	cmd.Flags().Int64Var(&block, "block", 0, "the block from which it is public (default: from the next arrival on)")
	copies.register(cmd)
	return cmd
}

func (in *intakeApp) pinCommand() *cobra.Command {
	var copies copyFlags
	cmd := &cobra.Command{
		Use:   "pin",
		Short: "Change the library, public code and references that submit must be given",
		Long: `Change the library, public code and references that submit must be given.

A ledger pins those of its first submission, and refuses a submit that brings
others. Name all that hold from now on. No recorded disposition changes.`,
		Args: operands(),
		RunE: in.withLedger(openExisting, func(cmd *cobra.Command, l *ledger.Ledger, _ []string) error {
			rules, err := copies.rulesNoting(cmd.Context(), in.app)
			if err != nil {
				return err
			}
			changed, err := l.Pin(cmd.Context(), rules)
			switch {
			case err != nil:
				return err
			case in.json:
				in.printJSON(map[string]any{"changed": append([]string{}, changed...)})
			default:
				in.printf("Pinned. Changed: %s.\n", cmp.Or(strings.Join(changed, ", "), "nothing"))
			}
			return nil
		}),
	}
	copies.register(cmd)
	return cmd
}

// conclude prints a submission after a change, or why the change was refused.
func (in *intakeApp) conclude(s intake.Submission, err error) error {
	if _, refused := errors.AsType[problem.List](err); refused {
		in.fail(err)
		in.refuse()
		return nil
	}
	if err != nil {
		return err
	}
	if s.Status == intake.Failed || s.Status == intake.Expired {
		in.refuse()
	}
	in.printOutcome(s)
	return nil
}

// printOutcome prints one submission, and the rule set that judges it.
func (in *intakeApp) printOutcome(s intake.Submission) {
	in.applyTo(s)
	if s.Fingerprint = nil; in.json {
		in.printJSON(s)
	} else {
		in.printSubmission(s)
		in.printRules()
	}
}

// applyTo makes the rule set that admitted s that of the result, whatever the flags name.
func (in *intakeApp) applyTo(s intake.Submission) {
	name := cmp.Or(s.Rules, catalog.Names()[0])
	if in.catalog != nil && in.catalog.Name() == name {
		in.apply(in.catalog, s.Target)
	} else if rules, err := catalog.Named(name); err == nil {
		in.apply(rules, s.Target)
	} else {
		in.applied = nil
	}
}
