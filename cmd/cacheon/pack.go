package main

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/cacheon-go/cacheon/problem"
	"github.com/spf13/cobra"
)

func packCommand(a *app) *cobra.Command {
	var out output
	cmd := &cobra.Command{
		Use:   "pack BUNDLE",
		Short: "Write the .tar.gz to submit, with the same bytes for the same files",
		Long: `Write the .tar.gz to submit, with the same bytes for the same files.

It packs whatever the validator can unpack. Whether the validator would accept
the bundle is for "cacheon check" to say.`,
		GroupID: groupBundle,
		Args:    operands("BUNDLE"),
		RunE: func(_ *cobra.Command, args []string) error {
			tree, err := a.openTree(args[0])
			if err == nil {
				out.Path, err = packageName(args[0], out.Path)
			}
			if err == nil {
				err = out.check(args[0])
			}
			if err == nil {
				err = out.Write(tree.Pack)
			}
			switch {
			case err != nil:
				return a.refusal(args[0], err, map[string]any{"hash": nil})
			case a.json:
				a.printJSON(map[string]any{"ok": true, "hash": tree.Hash(), "file": out.Path})
			default:
				a.printf("wrote %s\ncontent hash %s\n", problem.Escape(out.Path), tree.Hash())
			}
			return nil
		},
	}
	out.register(cmd, packageKind())
	cmd.Flags().StringVarP(&out.Path, "output", "o", "", "write the package to this `file` (default: BUNDLE.tar.gz, beside the bundle)")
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
