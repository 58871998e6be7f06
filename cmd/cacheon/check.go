package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/cacheon-go/cacheon/intake"
	"github.com/cacheon-go/cacheon/intake/ledger"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify/python"
	"github.com/spf13/cobra"
)

func checkCommand(a *app) *cobra.Command {
	var (
		flags      verifyFlags
		copies     copyFlags
		req        intake.Request
		ledgerFile string
		static     bool
		format     string
	)
	cmd := &cobra.Command{
		Use:   "check BUNDLE",
		Short: "Run every gate, to learn the validator's answer before paying",
		Long: `Run every gate, cheapest first, with the arena's dtype, model and world size.
This runs the bundle's code in a sandbox, and records nothing.

Exits with 2 if a gate failed, with 1 if the numerics could not be verified at
all, and otherwise with 0. With --static no code runs, and the status is 2 or 0.`,
		Example: `  cacheon check --install-torch my_silu
  cacheon check my_silu --ledger intake.db --author alice --library cacheon_kernels`,
		GroupID: groupBundle,
		Args:    operands("BUNDLE"),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			write, err := a.annotator(format)
			if err != nil {
				return err
			}
			req.Path, req.Hash = args[0], a.expectHash
			if req.Unseal, err = a.privateKey(); err != nil {
				return err
			}
			// A bundle that does not load is left for the gates to explain.
			tree, err := a.snapshot(req.Path)
			if err == nil {
				go tree.Hash() // on another core, while the manifest is read
				if req.Bundle, err = a.readBundle(tree, false); err == nil && !static && python.UsesTriton(req.Bundle) {
					flags.preferTriton(cmd.Context())
				}
			}
			opts := intake.Options{Strict: a.strict, Static: static, Progress: a.progress}
			if opts.Runner, opts.Verify, err = flags.open(a); err != nil {
				return err
			}
			defer func() { err = cmp.Or(err, opts.Runner.Close()) }()
			if opts.Rules, err = copies.rulesNoting(cmd.Context(), a); err != nil {
				return err
			}
			if ledgerFile != "" {
				l, err := ledger.OpenReadOnly(cmd.Context(), ledgerFile)
				if err != nil {
					return err
				}
				defer l.Close()
				opts.Related = l.Related
			}
			report, err := intake.Check(cmd.Context(), req, opts)
			switch {
			case err != nil:
				return err
			case report.Decision == intake.Fail:
				a.refuse()
			case !report.OK:
				a.undecided()
			}
			if write != nil {
				return a.annotate(write, report, tree, req.Path)
			}
			a.printCheck(report)
			return nil
		},
	}
	flags.register(cmd)
	for name, usage := range map[string]string{
		"dtype":         "bfloat16, float16 or float32 (default: the arena's)",
		"model":         "for nodes, a model as in verify; for slots, a profile (default: the arena's)",
		"world-size":    "number of ranks (default: the arena's)",
		"install-torch": "install Python and Torch, and Triton if the bundle uses it, in the user's cache if none is found",
	} {
		cmd.Flags().Lookup(name).Usage = usage
	}
	copies.register(cmd)
	cmd.Flags().BoolVar(&static, "static", false, "run only the gates that run no code")
	cmd.Flags().StringVar(&format, "format", "text", "text; or sarif or github, for CI")
	cmd.Flags().StringVar(&ledgerFile, "ledger", "", "look for copies and replays in this ledger `file`")
	cmd.Flags().StringVar(&req.Author, "author", "", "your `name` in the ledger, so that your own submissions are not taken for another's")
	return cmd
}

func (a *app) printCheck(r *intake.Report) {
	if a.json {
		a.printJSON(r)
		return
	}
	const indent = "                  "
	byStatus := map[intake.GateStatus][]string{}
	for _, g := range r.Gates {
		byStatus[g.Status] = append(byStatus[g.Status], g.Name)
		label := map[intake.GateStatus]string{
			intake.GatePassed: a.paint(green, "passed "), intake.GateFailed: a.paint(red, "FAILED "), intake.GateNotRun: a.paint(yellow, "not run"),
		}[g.Status]
		note := strings.Split(g.Note, "\n")
		a.printf("%s\n", strings.TrimSpace(fmt.Sprintf("%s  %-7s  %s", label, g.Name, problem.Escape(note[0]))))
		for _, line := range note[1:] {
			a.printf("%s%s\n", indent, problem.Escape(line))
		}
		a.printProblems(indent, g.Problems)
		if g.Next != "" {
			a.printf("%snext: %s\n", indent, g.Next)
		}
	}
	switch {
	case r.Decision == intake.Fail:
		a.printf("\n%s Failed: %s.", a.paint(red, "Do not submit."), strings.Join(byStatus[intake.GateFailed], ", "))
	case r.Static:
		a.printf("\n%s The bundle's code was not run, so its numerics are unknown.", a.paint(green, "No static gate failed."))
	case !r.OK:
		a.printf("\n%s The kernel's numerics were not verified.", a.paint(yellow, "No decision."))
	default:
		a.printf("\n%s", a.paint(green, "No gate failed."))
	}
	if skipped := byStatus[intake.GateNotRun]; skipped != nil {
		a.printf(" Not run: %s.", strings.Join(skipped, ", "))
	}
	if r.Decision == intake.Pass {
		a.printf(" Speed is for `cacheon bench` to judge.")
	}
	a.printf("\n")
}
