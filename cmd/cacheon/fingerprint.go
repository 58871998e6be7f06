package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/cacheon-go/cacheon/copydetect"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/resolve"
)

// under puts the name of a bundle or folder before each problem's path, so that the problems
// of two bundles can be told apart.
func under(name string, list problem.List) problem.List {
	list = slices.Clone(list)
	for i, p := range list {
		if p.Path != filepath.Base(name) {
			p.Path = filepath.Join(name, p.Path)
		}
		list[i].Path = filepath.ToSlash(p.Path)
	}
	return list
}

func (a *app) fingerprint(name string) (*manifest.Bundle, *copydetect.Fingerprint, error) {
	b, err := a.openBundle(name)
	if err == nil && a.parity { // the validator compares only what resolves
		_, err = resolve.Bundle(b, resolve.Options{Catalog: a.catalog, Parity: true})
	}
	if err != nil {
		return nil, nil, err
	}
	print, err := copydetect.Take(b)
	return b, print, a.ownLimit(err)
}

// A bundleFolder is what was found in a folder of bundles.
type bundleFolder struct {
	entries []copydetect.Entry
	faults  problem.List // why a bundle was refused
	skipped []string     // what is no bundle and holds none
}

// fingerprintFolder reads the bundles in a folder and below it, in name order.
func (a *app) fingerprintFolder(ctx context.Context, dir string) (f bundleFolder, err error) {
	names, skipped, err := findBundles(dir, "", nil)
	if err != nil {
		return f, err
	}
	if len(names) == 0 {
		return f, fmt.Errorf("%s holds no bundle: no .tar.gz, and no folder with a manifest.toml", dir)
	}
	f.skipped = append([]string{}, skipped...)
	for i, id := range names {
		a.progress(fmt.Sprintf("reading %d of %d: %s", i+1, len(names), id))
		name := filepath.Join(dir, id)
		_, print, err := a.fingerprint(name)
		if list, refused := errors.AsType[problem.List](err); refused {
			f.faults = append(f.faults, under(name, list.Errors())...)
		} else if err = errors.Join(err, ctx.Err()); err != nil {
			return f, fmt.Errorf("%s: %w", name, err)
		} else {
			f.entries = append(f.entries, copydetect.Entry{ID: id, Fingerprint: print})
		}
	}
	return f, nil
}
