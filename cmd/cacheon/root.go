package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/spf13/cobra"
)

// The groups in which help lists the commands.
const (
	groupBundle    = "bundle"
	groupSpeed     = "speed"
	groupCatalog   = "catalog"
	groupValidator = "validator"
)

// bareOutput annotates a command whose text is not followed by the name of its rule set.
const bareOutput = "bare"

func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	a := &app{stdin: stdin, stdout: stdout, stderr: stderr}
	root := rootCommand(a)
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(ctx)
	a.clearProgress()
	switch {
	case err != nil && !a.started: // bad usage, perhaps found before --json was parsed
		a.json = a.json || slices.Contains(args, "--json") || slices.Contains(args, "--json=true")
		text := strings.ReplaceAll(err.Error(), "\n\t", "\n  ") // cobra indents its suggestions with a tab, which would be escaped
		a.fail(fmt.Errorf("%s\nRun '%s --help' for usage", text, cmd.CommandPath()))
	case err != nil && ctx.Err() != nil:
		a.fail(errors.New("interrupted"))
	case err != nil:
		a.fail(err)
	case cmd.GroupID != "" && cmd.Annotations[bareOutput] == "":
		a.printRules()
	}
	if a.writeErr != nil {
		fmt.Fprintln(stderr, "cacheon:", a.writeErr)
		return exitUndecided
	}
	return a.status
}

func rootCommand(a *app) *cobra.Command {
	var showVersion bool
	root := &cobra.Command{
		Use:   "cacheon",
		Short: "Judge GPU-kernel bundles for the Cacheon competition",
		Long: `Judge GPU-kernel bundles for the Cacheon competition.

A BUNDLE is a folder or a .tar.gz. Exit 0 means accepted, 2 refused or failed,
and 1 that no decision could be reached.`,
		Example:           "  cacheon init 'model.layers.*.mlp' my_mlp\n  cacheon check --install-torch my_mlp",
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error { return a.start(cmd) },
		RunE: func(cmd *cobra.Command, args []string) error {
			if !showVersion {
				return a.listCommands(cmd, args)
			}
			a.printVersion()
			return nil
		},
	}
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)

	root.Flags().BoolVarP(&showVersion, "version", "v", false, "print the version of cacheon")
	flags := root.PersistentFlags()
	flags.BoolVar(&a.json, "json", false, "print one JSON object per result")
	flags.BoolVar(&a.parity, "parity", false, "answer exactly as the validator would")
	flags.BoolVar(&a.strict, "strict", false, "make warnings fail")
	flags.StringVar(&a.rulesName, "rules", "", "the rule `set`: "+strings.Join(catalog.Names(), ", ")+", current or a file (default: chosen by the bundle's own names)")
	flags.StringVar(&a.catalogFile, "catalog", "", "read the rule set from this JSON `file`: a rules file or the validator's snapshot")
	flags.StringVar(&a.arenaFile, "arena", "", "read the arena from this JSON `file`, or name a published one (default: the bundle's)")
	flags.StringVar(&a.unsealFile, "unseal", "", "open sealed packages with the private key in this `file` (default: $"+keyVariable+")")
	flags.StringVar(&a.expectHash, "expect-hash", "", "refuse a BUNDLE unless this is its content `hash`")

	root.AddGroup(
		&cobra.Group{ID: groupBundle, Title: "Bundles:"},
		&cobra.Group{ID: groupSpeed, Title: "Speed:"},
		&cobra.Group{ID: groupCatalog, Title: "The catalog:"},
		&cobra.Group{ID: groupValidator, Title: "Validators and researchers:"},
	)
	root.AddCommand(
		initCommand(a), checkCommand(a), packCommand(a), hashCommand(a), resolveCommand(a), routeCommand(a),
		scanCommand(a), compileCommand(a), verifyCommand(a), setupCommand(a),
		benchCommand(a), bracketCommand(a), chanceCommand(a),
		slotsCommand(a), targetsCommand(a), addressesCommand(a), chooseCommand(a), codesCommand(a),
		compareCommand(a), tabulateCommand(a), intakeCommand(a),
		versionCommand(a),
	)
	return root
}

// listCommands prints the help of a command that only groups others. With --json it gives an
// error, since help is not JSON.
func (a *app) listCommands(cmd *cobra.Command, _ []string) error {
	if a.json {
		return fmt.Errorf("missing command\nRun '%s --help' for usage", cmd.CommandPath())
	}
	return cmd.Help()
}

// operands requires exactly the named arguments, and names them when they are not there.
func operands(names ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		switch {
		case len(args) < len(names):
			return fmt.Errorf("missing %s", names[len(args)])
		case len(args) > len(names):
			return fmt.Errorf("unexpected argument %q", args[len(names)])
		}
		return nil
	}
}
