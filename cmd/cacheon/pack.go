package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/spf13/cobra"
)

func packCommand(a *app) *cobra.Command {
	var output string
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
				output, err = packageName(args[0], output)
			}
			if err == nil {
				err = writePackage(tree, output)
			}
			switch {
			case err != nil:
				return a.refusal(args[0], err, map[string]any{"hash": nil})
			case a.json:
				a.printJSON(map[string]any{"ok": true, "hash": tree.Hash(), "file": output})
			default:
				a.printf("wrote %s\ncontent hash %s\n", problem.Escape(output), tree.Hash())
			}
			return nil
		},
	}
	cmd.Flags().StringVarP(&output, "output", "o", "", "write the package to this `file` (default: BUNDLE.tar.gz, beside the bundle)")
	return cmd
}

// packageName returns where to write, which is never in the bundle: a package
// there would change the hash that it was made for.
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
	if _, err := os.Stat(filepath.Dir(output)); errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("the folder %s does not exist; create it, or name another file with -o", filepath.Dir(output))
	}
	root, err := os.Stat(bundle)
	if err != nil {
		return "", err
	}
	if info, err := os.Lstat(output); err == nil && !info.Mode().IsRegular() {
		return "", fmt.Errorf("%s is not a regular file; name another with -o", output)
	} else if err == nil && os.SameFile(info, root) {
		return "", fmt.Errorf("%s is the bundle itself; name another file with -o", output)
	}
	dir, err := filepath.Abs(filepath.Dir(output))
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	for last := ""; err == nil && dir != last; last, dir = dir, filepath.Dir(dir) {
		if info, err := os.Stat(dir); err == nil && os.SameFile(info, root) {
			return "", fmt.Errorf("%s lies inside the bundle and would change its hash; name a file outside it with -o", output)
		}
	}
	return output, err
}

// writePackage replaces the file only once the whole package is written.
func writePackage(tree *manifest.Tree, name string) error {
	f, err := os.CreateTemp(filepath.Dir(name), ".cacheon-pack-*")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	if err := cmp.Or(tree.Pack(f), f.Chmod(0o644), f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), name)
}
