package main

import (
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/spf13/cobra"
)

func packCommand(a *app) *cobra.Command {
	var out output
	var seal string
	cmd := &cobra.Command{
		Use:   "pack BUNDLE",
		Short: "Write the .tar.gz to submit, with the same bytes for the same files",
		Long: `Write the .tar.gz to submit, with the same bytes for the same files.

It writes nothing if the validator would refuse the bundle's manifest, its sources
or any of its files, such as .env: a package becomes public. Whether the bundle
is right is for "cacheon check" to say.`,
		GroupID: groupBundle,
		Args:    operands("BUNDLE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			pack := (*manifest.Tree).Pack
			if cmd.Flags().Changed("seal") { // an empty value must not give a plain package
				key, err := a.sealKey(seal)
				if err != nil {
					return err
				}
				pack = func(t *manifest.Tree, w io.Writer) error { return t.PackSealed(w, key) }
			}
			var warnings problem.List
			tree, err := a.openTree(args[0])
			if err == nil {
				warnings, err = a.admitPackage(cmd.Context(), tree)
			}
			if err == nil {
				out.Path, err = packageName(args[0], out.Path)
			}
			if err == nil {
				err = out.check(args[0])
			}
			if err == nil {
				err = out.Write(func(w io.Writer) error { return pack(tree, w) })
			}
			switch {
			case err != nil:
				return a.refusal(args[0], err, map[string]any{"hash": nil})
			case a.json:
				a.printJSON(map[string]any{"ok": true, "hash": tree.Hash(), "file": out.Path, "problems": warnings})
			default:
				a.printf("wrote %s\ncontent hash %s\n", problem.Escape(out.Path), tree.Hash())
				a.printProblems("  ", warnings)
			}
			return nil
		},
	}
	out.register(cmd, packageKind())
	cmd.Flags().StringVarP(&out.Path, "output", "o", "", "write the package to this `file` (default: BUNDLE.tar.gz, beside the bundle)")
	cmd.Flags().StringVar(&seal, "seal", "", "encrypt the package to the validator's public `key`, 64 hex digits")
	return cmd
}

// packageName returns where to write: the name given, or one beside the bundle.
func packageName(bundle, output string) (string, error) {
	if output == "" {
		output = filepath.Clean(bundle)
		if base := filepath.Base(output); base == "." || base == ".." {
			abs, err := filepath.Abs(output)
			if err != nil {
				return "", err
			}
			output = abs
		}
		output = strings.TrimSuffix(output, ".tar.gz") + ".tar.gz"
	}
	if output == "-" || strings.EqualFold(filepath.Ext(output), ".zip") {
		return "", fmt.Errorf("-o is %s, but a package is a .tar.gz file; name one", output)
	}
	return output, nil
}
