package python

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"

	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/compile"
	"github.com/cacheon-go/cacheon/verify/internal/remote"
)

// extensionsFolder is where a worker keeps what nvcc built, in its folder of the cache.
const extensionsFolder = "extensions"

// Prebuild builds a bundle's extensions for this machine's GPU, in such a way that they serve
// again after its Python has changed. Otherwise the worker that loads the bundle builds them,
// for that content hash alone. That worker also reports whatever goes wrong here.
func (p *Pool) Prebuild(ctx context.Context, b *manifest.Bundle) {
	m, err := remote.ChooseMachine(ctx, p.forks, verify.Setup{Ranks: 1})
	if err != nil || m.Device != verify.CUDA {
		return
	}
	if job := compile.JobOf(b, m.Architecture); job.Link && len(job.Compile) > 0 {
		p.Build(ctx, job)
	}
}

// forNVCC returns the files that a build may read, and a key that only they decide. Bundles
// with the same key share a folder of the cache, which no worker that runs a bundle can reach.
func forNVCC(job compile.Job) (files map[string][]byte, key string) {
	files, hash := map[string][]byte{}, sha256.New()
	for _, name := range slices.Sorted(maps.Keys(job.Files)) {
		if slices.Contains(job.Sources, name) || !slices.Contains([]string{".py", ".json", ".toml"}, path.Ext(name)) {
			files[name] = []byte(job.Files[name])
			fmt.Fprintf(hash, "%q%q", name, job.Files[name])
		}
	}
	return files, fmt.Sprintf("nvcc-%x", hash.Sum(nil))
}

// copyExtensions copies what was built from one folder of the cache to another. Workers
// write both, so it follows no link out of them. A worker builds again what it finds missing.
func copyExtensions(from, to string) error {
	source, err := os.OpenRoot(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenRoot(to)
	if err != nil {
		return err
	}
	defer target.Close()
	target.Mkdir(extensionsFolder, 0o700)
	entries, err := fs.ReadDir(source.FS(), extensionsFolder)
	for _, entry := range entries {
		name, part := path.Join(extensionsFolder, entry.Name()), rand.Text()
		if !entry.Type().IsRegular() || path.Ext(name) == ".lock" {
			continue
		}
		data, err := source.ReadFile(name)
		if err == nil {
			err = target.WriteFile(part, data, 0o700)
		}
		if err == nil {
			err = target.Rename(part, name)
		}
		if err != nil {
			target.Remove(part)
			return err
		}
	}
	return err
}
