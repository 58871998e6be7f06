package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/cacheon-go/cacheon/copydetect"
	"github.com/cacheon-go/cacheon/internal/outfile"
	"github.com/spf13/cobra"
)

func tabulateCommand(a *app) *cobra.Command {
	var file output
	cmd := &cobra.Command{
		Use:   "tabulate FOLDER... -o FILE",
		Short: "Build a table of public code for copy detection",
		Long: `Count the steps in the Python, CUDA and C++ files of each FOLDER, which is one project.
Given to --table, the result makes that code count for nothing, like the projects in the built-in table.
It holds hashes, and no source text.`,
		Example: "  cacheon tabulate third_party/* -o public.table\n  cacheon compare theirs mine --table public.table",
		GroupID: groupValidator,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 || file.Path == "" {
				return errors.New("give at least one FOLDER, and -o FILE")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := file.check(); err != nil {
				return err
			}
			var projects []fs.FS
			for _, dir := range args {
				if info, err := os.Stat(dir); err != nil {
					return err
				} else if !info.IsDir() {
					return fmt.Errorf("%s is not a folder", dir)
				}
				projects = append(projects, os.DirFS(dir))
			}
			table, err := copydetect.BuildTable(cmd.Context(), projects...)
			if err != nil {
				return err
			}
			data, _ := table.MarshalBinary()
			if err := file.Write(func(w io.Writer) error { _, err := w.Write(data); return err }); err != nil {
				return err
			}
			if a.json {
				a.printJSON(map[string]any{"projects": len(args), "steps": table.Len(), "digest": table.Digest()})
			} else {
				a.printf("projects: %d, steps: %d, bytes: %d\n", len(args), table.Len(), len(data))
			}
			return nil
		},
	}
	file.register(cmd, outfile.Kind{Name: "a table of public code", Is: func(r io.Reader) bool {
		_, err := readTable(r)
		return err == nil || errors.Is(err, copydetect.ErrVersion)
	}})
	cmd.Flags().StringVarP(&file.Path, "output", "o", "", "write the table to this `file`")
	return cmd
}

// maxTable is the size of a table of fifty times the built-in one's projects.
const maxTable = 64 << 20

func readTable(r io.Reader) (*copydetect.Table, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxTable+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxTable {
		return nil, fmt.Errorf("a table may have at most %d MiB", maxTable>>20)
	}
	var t copydetect.Table
	return &t, t.UnmarshalBinary(data)
}

func openTable(name string) (*copydetect.Table, error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	t, err := readTable(f)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; `cacheon tabulate` writes one", name, err)
	}
	return t, nil
}
