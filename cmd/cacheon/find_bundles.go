package main

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/manifest"
)

// findBundles lists the bundles at any depth below root, in name order, and
// what it passed over. Paths are slash-separated and relative to root.
func findBundles(root, dir string, above []fs.FileInfo) (bundles, skipped []string, err error) {
	info, err := os.Stat(filepath.Join(root, dir))
	if err != nil || slices.ContainsFunc(above, func(a fs.FileInfo) bool { return os.SameFile(a, info) }) {
		return nil, nil, err // a symlink has led back to a folder above
	}
	entries, err := os.ReadDir(filepath.Join(root, dir))
	if err != nil {
		return nil, nil, err
	}
	for _, e := range entries {
		name := path.Join(dir, e.Name())
		full := filepath.Join(root, name)
		var inside, passed []string
		switch target, statErr := os.Stat(full); {
		case e.Name() == ".git" || e.Name() == ".DS_Store" || strings.HasPrefix(e.Name(), "._"):
			continue
		case isBundle(full):
			inside = []string{name}
		case statErr == nil && target.IsDir() && !strings.HasPrefix(e.Name(), "."):
			if inside, passed, err = findBundles(root, name, append(above, info)); err != nil {
				return nil, nil, err
			}
		}
		if len(inside) == 0 {
			passed = []string{name}
		}
		bundles, skipped = append(bundles, inside...), append(skipped, passed...)
	}
	return bundles, skipped, nil
}

// isBundle reports whether a file or folder is meant as a bundle. That takes in
// damaged packages and other archives, so that reading them says what is wrong.
func isBundle(name string) bool {
	info, err := os.Stat(name)
	if err == nil && info.IsDir() {
		_, err := os.Lstat(filepath.Join(name, "manifest.toml"))
		return err == nil
	}
	lower := strings.ToLower(name)
	if slices.ContainsFunc([]string{".tar.gz", ".tgz", ".tar", ".zip"}, func(suffix string) bool { return strings.HasSuffix(lower, suffix) }) {
		return true
	}
	return err == nil && info.Mode().IsRegular() && mayBePackage(name)
}

// mayBePackage tells a compressed tar from compressed text, which has no zero bytes.
func mayBePackage(name string) bool {
	f, err := os.Open(name)
	if err != nil {
		return true
	}
	defer f.Close()
	z, err := gzip.NewReader(f)
	if err != nil {
		_, err = manifest.ReadPackage(io.NewSectionReader(f, 0, 512))
		return errors.Is(err, manifest.ErrSealed)
	}
	head, err := io.ReadAll(io.LimitReader(z, 512))
	return err != nil || bytes.IndexByte(head, 0) >= 0
}
