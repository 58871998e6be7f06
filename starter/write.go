package starter

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// Write copies a starter into dir, which it creates if need be, and returns the
// files' slash-separated paths within it. It never overwrites: if one of those
// paths exists, it writes nothing and the error wraps [fs.ErrExist].
func Write(dir string, starter fs.FS) (paths []string, err error) {
	if starter == nil {
		return nil, errors.New("no starter to write")
	}
	if dir == "" {
		return nil, errors.New("the folder's name is empty")
	}
	err = fs.WalkDir(starter, ".", func(path string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() {
			return err
		}
		paths = append(paths, path)
		if _, err := os.Lstat(filepath.Join(dir, path)); err == nil {
			return fmt.Errorf("%s: %w", filepath.Join(dir, path), fs.ErrExist)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	for i, path := range paths {
		if err := create(filepath.Join(dir, path), starter, path); err != nil {
			for _, written := range paths[:i] {
				os.Remove(filepath.Join(dir, written))
			}
			return nil, err
		}
	}
	return paths, nil
}

// create copies a file of src to dst, which must not exist. It leaves no part of one.
func create(dst string, src fs.FS, path string) error {
	data, err := fs.ReadFile(src, path)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(dst), 0o777); err != nil {
		return err
	}
	f, err := os.OpenFile(dst, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err = errors.Join(err, f.Close()); err != nil {
		os.Remove(dst)
	}
	return err
}
