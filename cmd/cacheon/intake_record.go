package main

import (
	"cmp"
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/intake"
	"github.com/cacheon-go/cacheon/intake/ledger"
	"github.com/cacheon-go/cacheon/internal/text/jsonfile"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/spf13/cobra"
)

func (in *intakeApp) recordCommand() *cobra.Command {
	var given intake.Result
	var file, key, token string
	var copies copyFlags
	cmd := &cobra.Command{
		Use:   "record [ID]",
		Short: "Record the result of a qualification run, a screen or a review",
		Long: `Record the result of a qualification run, a screen or a review.

ID is the submission's, or at least its first 6 digits. A worker gives --lease
in its place. Under today's rules one PASS qualifies: it needs --speedup and --audit.

Under the rules 2026-08 a PASS needs a binding that identifies the run, so that a
second can be shown to be independent. Give that in a JSON file; flags override it:

  {"decision": "PASS", "speedup": "1.021", "binding": {
    "authority": "a1", "plan": "p1", "attempt": "t1", "report": "r1",
    "selection_commitment": "c1", "secret_commitment": "s1", "selection_evidence": "e1",
    "audit": {"seed": "1", "evidence": "v1"}}}

With "hash" in the file, or --expect-hash, a result about another bundle is refused.

Exits with 2 if the submission is now failed, or if the result is refused.`,
		Example: `  cacheon intake record 3fa9c2 --ledger intake.db --decision FAIL --reason candidate_slower
  cacheon intake record 3fa9c2 --ledger intake.db --decision PASS --speedup 1.021 --audit run-7 --block 4800`,
		Args: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("lease") {
				return operands()(cmd, args)
			}
			return operands("ID")(cmd, args)
		},
		RunE: in.withLedger(openExisting, func(cmd *cobra.Command, l *ledger.Ledger, args []string) (err error) {
			var res intake.Result
			if file != "" {
				if res, err = parseFile(file, parseResult); err != nil {
					return in.conclude(intake.Submission{}, err)
				}
			}
			res.Stage = intake.Stage(strings.ToLower(strings.TrimSpace(string(cmp.Or(given.Stage, res.Stage)))))
			res.Decision = problem.Verdict(strings.ToUpper(strings.TrimSpace(string(cmp.Or(given.Decision, res.Decision)))))
			res.Reason, res.Block = cmp.Or(given.Reason, res.Reason), cmp.Or(given.Block, res.Block)
			res.Speedup, res.Required = plainDecimal(cmp.Or(given.Speedup, res.Speedup)), plainDecimal(cmp.Or(given.Required, res.Required))
			if in.expectHash != "" && res.Hash != "" && !strings.EqualFold(in.expectHash, res.Hash) {
				return fmt.Errorf("%s is about the bundle %.64s, not that of --expect-hash", file, res.Hash)
			}
			res.Hash = cmp.Or(res.Hash, in.expectHash)
			if in.arenaFile != "" {
				res.Arena, res.ArenaName = in.arena.Digest(), in.arena.Name
			}
			res.Binding.Audit.Evidence = cmp.Or(given.Binding.Audit.Evidence, res.Binding.Audit.Evidence)
			if cmd.Flags().Changed("parent") {
				res.Parent = slices.DeleteFunc(append([]string{}, given.Parent...), func(id string) bool { return id == "stock" })
			}
			rules, err := copies.rulesNoting(cmd.Context(), in.app)
			if err != nil {
				return err
			}
			if len(args) == 0 {
				return in.conclude(l.Finish(cmd.Context(), rules, token, res))
			}
			return in.conclude(l.Record(cmd.Context(), rules, args[0], key, res))
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&file, "result", "", "read the result from this JSON `file`")
	flags.StringVar((*string)(&given.Decision), "decision", "", "PASS, FAIL or NO_DECISION")
	flags.StringVar((*string)(&given.Stage), "stage", "", "qualification (the default), screen or review")
	flags.StringVar(&given.Reason, "reason", "", "the run's reason `code`")
	flags.StringVar(&given.Speedup, "speedup", "", "the measured speedup, as a `decimal`")
	flags.StringVar(&given.Required, "required", "", "the speedup that a PASS must reach, as a `decimal`")
	flags.Int64Var(&given.Block, "block", 0, "the block at which the result came")
	flags.StringVar(&key, "key", "", "repeating a call with the same `key` changes nothing")
	flags.StringVar(&given.Binding.Audit.Evidence, "audit", "", "a `reference` to the evidence of the run's audit")
	flags.StringSliceVar(&given.Parent, "parent", nil, "the `IDs` of the winners on which the candidate ran, or stock (default: the lease's, or else the present ones)")
	flags.StringVar(&token, "lease", "", "answer for the lease with this `token`, and end it")
	copies.register(cmd)
	cmd.MarkFlagsMutuallyExclusive("lease", "key")
	cmd.MarkFlagsOneRequired("result", "decision")
	return cmd
}

func parseResult(data []byte) (intake.Result, error) {
	var file struct {
		intake.Result
		Speedup  catalog.Decimal `json:"speedup"` // a number or a string
		Required catalog.Decimal `json:"required"`
	}
	err := jsonfile.Decode(data, &file, "result_invalid")
	file.Result.Speedup, file.Result.Required = string(file.Speedup), string(file.Required)
	return file.Result, err
}

const scientific = `^\d{1,40}(\.\d{1,40})?[eE][-+]?\d{1,3}$`

// plainDecimal respells a number such as 1.021E+00 exactly, with no exponent. It leaves other text for the rules to judge.
func plainDecimal(text string) string {
	if text = strings.TrimSpace(text); !regexp.MustCompile(scientific).MatchString(text) {
		return text
	}
	r, _ := new(big.Rat).SetString(text)
	digits, _ := r.FloatPrec()
	return r.FloatString(digits)
}
