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

// A compared is a bundle, or a bare source file, with its fingerprint.
type compared struct {
	copydetect.Entry
	bundle *manifest.Bundle // nil for a bare file
	file   func(path string) (string, bool)
}

// fingerprint reads a bundle or a source file. The entry is disclosed if the bundle's rules
// disclose source.
func (a *app) fingerprint(name string) (c compared, err error) {
	if info, err := os.Stat(name); err == nil && info.Mode().IsRegular() && isSource(name) {
		return a.fingerprintFile(name)
	}
	b, err := a.openBundle(name)
	if err == nil && a.parity { // the validator compares only what resolves
		_, err = resolve.Bundle(b, resolve.Options{Catalog: a.catalog, Parity: true})
	}
	if err != nil {
		return c, err
	}
	c.ID, c.bundle, c.file = b.Manifest().BundleID, b, sourcesOf(b)
	if b.Rules().Qualification().DisclosureSeconds > 0 {
		c.DisclosedAt = 1
	}
	c.Fingerprint, err = copydetect.Take(b)
	return c, a.ownLimit(err)
}

func (a *app) fingerprintFile(name string) (compared, error) {
	if a.parity {
		return compared{}, fmt.Errorf("%s is no bundle, and the validator compares only bundles; leave out --parity", name)
	}
	code, err := copydetect.OpenCode(name)
	if err != nil {
		return compared{}, err
	}
	if faults := code.Problems(); len(faults) > 0 {
		return compared{}, faults.Strict()
	}
	return compared{Entry: copydetect.Entry{ID: filepath.ToSlash(name), Fingerprint: code.Fingerprint()}, file: code.File}, nil
}

func isSource(name string) bool {
	return slices.Contains([]string{".py", ".cu", ".cuh", ".cpp", ".cc", ".h", ".hpp", ".inl", ".patch", ".diff"}, filepath.Ext(name))
}

// sourcesOf keeps the files that a page may quote, and lets the rest of the bundle be freed.
func sourcesOf(b *manifest.Bundle) func(string) (string, bool) {
	texts := map[string]string{}
	for _, f := range b.Files() {
		if isSource(f.Path) {
			texts[f.Path] = f.Data
		}
	}
	return func(name string) (string, bool) {
		text, ok := texts[name]
		return text, ok
	}
}

// findSources lists the source files in a folder and below it, but for hidden ones.
func findSources(dir string) (names []string, err error) {
	err = fs.WalkDir(os.DirFS(dir), ".", func(name string, d fs.DirEntry, err error) error {
		switch hidden := err == nil && name != "." && strings.HasPrefix(d.Name(), "."); {
		case hidden && d.IsDir():
			return fs.SkipDir
		case err == nil && !hidden && d.Type().IsRegular() && isSource(name):
			names = append(names, name)
		}
		return err
	})
	return names, err
}

// A bundleFolder is what was found in a folder of bundles.
type bundleFolder struct {
	entries []copydetect.Entry
	faults  problem.List // why a bundle was refused
	skipped []string     // what is no bundle and holds none
}

// fingerprintFolder reads the bundles in a folder and below it, in name order; or else its
// source files, each alone.
func (a *app) fingerprintFolder(ctx context.Context, dir string, files bool) (f bundleFolder, err error) {
	var names, skipped []string
	if files {
		names, err = findSources(dir)
	} else {
		names, skipped, err = findBundles(dir, "", nil)
	}
	switch {
	case err != nil:
		return f, fmt.Errorf("%s: %w", dir, err)
	case len(names) == 0 && files:
		return f, fmt.Errorf("%s holds no Python, CUDA, C++ or patch file", dir)
	case len(names) == 0:
		return f, fmt.Errorf("%s holds no bundle: no .tar.gz, and no folder with a manifest.toml", dir)
	}
	f.skipped = append([]string{}, skipped...)
	for i, id := range names {
		a.progress(fmt.Sprintf("reading %d of %d: %s", i+1, len(names), id))
		name := filepath.Join(dir, id)
		c, err := a.fingerprint(name)
		if list, refused := errors.AsType[problem.List](err); refused {
			f.faults = append(f.faults, under(name, list.Errors())...)
		} else if err = errors.Join(err, ctx.Err()); err != nil {
			return f, fmt.Errorf("%s: %w", name, err)
		} else {
			c.ID = id
			f.entries = append(f.entries, c.Entry)
		}
	}
	return f, nil
}
