// Command study describes a collection of bundles, with one line of JSON for
// each, ready for pandas or jq. It runs none of their code.
//
//	go run ./examples/study examples/bundles/*/
package main

import (
	"context"
	"encoding/json"
	"errors"
	"log"
	"os"

	"github.com/cacheon-go/cacheon/copydetect"
	"github.com/cacheon-go/cacheon/intake"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/resolve"
	"github.com/cacheon-go/cacheon/scan"
)

type record struct {
	Bundle   string       `json:"bundle"`
	Target   string       `json:"target"`
	Scan     scan.Verdict `json:"scan"`
	Problems problem.List `json:"problems"`
	// Family numbers the groups of copies from 1; it is 0 for a bundle in none.
	Family int `json:"family"`
}

func describe(ctx context.Context, r *record) (*copydetect.Fingerprint, error) {
	b, err := manifest.Open(r.Bundle)
	if err != nil {
		return nil, err
	}
	claim, err := resolve.Bundle(b, resolve.Options{Parity: true})
	if err != nil {
		return nil, err
	}
	scanned, err := scan.Bundle(ctx, b, scan.Options{Parity: true})
	if err != nil {
		return nil, err
	}
	r.Target, r.Scan, r.Problems = claim.Target, scanned.Verdict, scanned.Problems()
	return copydetect.Take(b)
}

func study(ctx context.Context, paths []string) ([]*record, error) {
	var records []*record
	var entries []copydetect.Entry
	byPath := map[string]*record{}
	for _, path := range paths {
		r := &record{Bundle: path}
		records, byPath[path] = append(records, r), r
		fingerprint, err := describe(ctx, r)
		if list, refused := errors.AsType[problem.List](err); refused {
			r.Problems = list // a refused bundle is data too
		} else if err != nil {
			return nil, err
		} else {
			entries = append(entries, copydetect.Entry{ID: path, Fingerprint: fingerprint})
		}
	}
	relations, err := copydetect.Survey(ctx, entries, intake.Rules{}.CopyOptions())
	if err != nil {
		return nil, err
	}
	for i, family := range relations.Families {
		for _, path := range family {
			byPath[path].Family = i + 1
		}
	}
	return records, nil
}

func main() {
	log.SetFlags(0)
	if len(os.Args) < 2 {
		log.Fatal("usage: study BUNDLE...")
	}
	records, err := study(context.Background(), os.Args[1:])
	if err != nil {
		log.Fatal(err)
	}
	for _, r := range records {
		if err := json.NewEncoder(os.Stdout).Encode(r); err != nil {
			log.Fatal(err)
		}
	}
}
