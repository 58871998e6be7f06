package main

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// watchEvery is how often files are looked at. Looking works on every file system, and whether
// an editor writes a file or replaces it.
const watchEvery = 30 * time.Millisecond

// watch calls answer for each bundle, and again whenever it or the file also is saved, until
// ctx ends. A save cuts short the answer for the text before it.
func (a *app) watch(ctx context.Context, paths []string, also string, answer func(ctx context.Context, path string)) error {
	for _, path := range paths {
		if _, err := os.Stat(path); err != nil {
			return err
		}
	}
	tick := time.NewTicker(watchEvery)
	defer tick.Stop()
	// differs waits for one tick, and reports whether a bundle is then not as stamped.
	differs := func(ctx context.Context, path, stamped string) bool {
		select {
		case <-ctx.Done():
			return false
		case <-tick.C:
			return stamp(path, also) != stamped
		}
	}
	answered := map[string]string{}
	for i := 0; ctx.Err() == nil && a.writeErr == nil; i++ {
		path := paths[i%len(paths)]
		if !differs(ctx, path, answered[path]) {
			continue
		}
		// A save may take several writes, so wait until they have stopped.
		now := stamp(path, also)
		for differs(ctx, path, now) {
			now = stamp(path, also)
		}
		run, stop := context.WithCancel(ctx)
		go func() {
			for run.Err() == nil && !differs(run, path, now) {
			}
			stop()
		}()
		a.status = 0
		answer(run, path)
		if answered[path] = ""; run.Err() == nil {
			answered[path] = now
			a.announce("watching for the next save; Ctrl-C ends")
		}
		stop()
	}
	return ctx.Err()
}

// stamp returns text that changes whenever a file at or below one of the paths is saved, added or removed.
func stamp(paths ...string) string {
	var b strings.Builder
	for _, root := range paths {
		if root == "" {
			continue
		}
		root, err := filepath.EvalSymlinks(root)
		if fmt.Fprintln(&b, root, err); err != nil {
			continue
		}
		_ = filepath.WalkDir(root, func(path string, d fs.DirEntry, err error) error {
			switch {
			case err != nil:
				fmt.Fprintln(&b, err)
			case d.IsDir() && (d.Name() == ".git" || d.Name() == "__pycache__"):
				return fs.SkipDir
			case d.IsDir(), path != root && strings.HasPrefix(d.Name(), "."):
				fmt.Fprintln(&b, path) // an editor writes its hidden swap file at every few keys
			default:
				if info, err := d.Info(); err == nil {
					fmt.Fprintln(&b, path, info.Size(), info.ModTime().UnixNano(), info.Mode())
				}
			}
			return nil
		})
	}
	return b.String()
}
