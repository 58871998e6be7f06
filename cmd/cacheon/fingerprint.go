package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/copydetect"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/resolve"
)

// under returns the problems with paths that start at a bundle or folder, to tell two apart.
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

func isBundle(name string) bool {
	_, err := os.Stat(filepath.Join(name, "manifest.toml"))
	return err == nil || strings.HasSuffix(name, ".tar.gz") || strings.HasSuffix(name, ".tgz")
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

// fingerprintFolder reads the bundles in a folder, in name order, and lists why any was refused.
func (a *app) fingerprintFolder(ctx context.Context, dir string) (entries []copydetect.Entry, faults problem.List, err error) {
	names, err := os.ReadDir(dir)
	if err != nil {
		return nil, nil, err
	}
	names = slices.DeleteFunc(names, func(d fs.DirEntry) bool {
		return strings.HasPrefix(d.Name(), ".") || !isBundle(filepath.Join(dir, d.Name()))
	})
	if len(names) == 0 {
		return nil, nil, fmt.Errorf("%s holds no bundle: no .tar.gz, and no folder with a manifest.toml", dir)
	}
	for i, d := range names {
		a.progress(fmt.Sprintf("reading %d of %d: %s", i+1, len(names), d.Name()))
		name := filepath.Join(dir, d.Name())
		_, print, err := a.fingerprint(name)
		if list, refused := errors.AsType[problem.List](err); refused {
			faults = append(faults, under(name, list.Errors())...)
		} else if err = errors.Join(err, ctx.Err()); err != nil {
			return nil, nil, err
		} else {
			entries = append(entries, copydetect.Entry{ID: d.Name(), Fingerprint: print})
		}
	}
	return entries, faults, nil
}
