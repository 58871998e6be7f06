// Command linter prints a bundle's static findings as JSON lines, and with -fix
// first makes the edits that are certain. It also builds for WebAssembly:
//
//	GOOS=wasip1 GOARCH=wasm go build ./examples/linter
package main

import (
	"context"
	"encoding/json"
	"flag"
	"log"
	"os"

	"github.com/cacheon-go/cacheon/lint"
)

func main() {
	fix := flag.Bool("fix", false, "make the edits that are certain")
	if flag.Parse(); flag.NArg() != 1 {
		log.Fatal("usage: linter [-fix] FOLDER")
	}
	report, err := run(flag.Arg(0), *fix)
	if err != nil {
		log.Fatal(err)
	}
	for _, p := range report.Problems {
		if err := json.NewEncoder(os.Stdout).Encode(p); err != nil {
			log.Fatal(err)
		}
	}
	if report.Problems.Err() != nil {
		os.Exit(2)
	}
}

func run(folder string, fix bool) (*lint.Report, error) {
	report, err := lint.Open(context.Background(), folder, lint.Options{})
	if err != nil || !fix {
		return report, err
	}
	root, err := os.OpenRoot(folder)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	for _, f := range report.Tree.Files() {
		if fixed := report.Problems.Apply(f.Path, f.Data); fixed != f.Data {
			if err := root.WriteFile(f.Path, []byte(fixed), 0o644); err != nil {
				return nil, err
			}
		}
	}
	return run(folder, false)
}
