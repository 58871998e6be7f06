package forkserver

import (
	"os"
	"path/filepath"
	"slices"
	"time"
)

// The folders of the cache that workers write. Only the server, which never sees
// a bundle, writes byte code.
const bundlesFolder, byteCodeFolder = "bundles", "bytecode"

// cachedBundles is how many bundles keep their compiled kernels for longer than a day.
const cachedBundles = 200

// cacheFolder makes a folder of the cache. It returns "" if nothing can be cached.
func (p *Pool) cacheFolder(names ...string) string {
	folder := filepath.Join(p.opts.CacheDir, filepath.Join(names...))
	if p.opts.CacheDir == "" || os.MkdirAll(folder, 0o700) != nil {
		return ""
	}
	return folder
}

// Cache returns the folder that only the bundle of a content hash reads and writes,
// or "" if nothing can be cached.
// A compiled kernel is code, so a shared cache would let one bundle run in another.
func (p *Pool) Cache(hash string) string {
	folder := p.cacheFolder(bundlesFolder, hash)
	if folder != "" {
		os.Chtimes(folder, time.Time{}, time.Now())
	}
	return folder
}

// pruneCache removes the folders of the bundles that were used longest ago.
func pruneCache(bundles string) {
	entries, _ := os.ReadDir(bundles)
	if len(entries) <= cachedBundles {
		return
	}
	var folders []os.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			folders = append(folders, info)
		}
	}
	slices.SortFunc(folders, func(a, b os.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for i, info := range folders {
		if i >= cachedBundles && time.Since(info.ModTime()) > 24*time.Hour {
			os.RemoveAll(filepath.Join(bundles, info.Name()))
		}
	}
}
