// Package bundles embeds the example bundles: a correct, graph-safe starter in
// plain Torch for each slot target, a Triton silu, and a silu that is wrong on purpose.
//
//	files, err := bundles.Starter("attention.decode")
//	b, err := manifest.Load(files)
//
// The folders beside this file are copies of those in package starter, kept here
// to be read and run by path. Change them there, and copy them here.
package bundles

import (
	"embed"
	"io/fs"

	"github.com/cacheon-go/cacheon/starter"
)

//go:embed */manifest.toml */kernels/*.py */metadata/*.json
var files embed.FS

// Public returns every example, one bundle to a folder. It is public code, which
// copy detection holds against no one.
func Public() fs.FS { return files }

// Starter returns the example that claims a target, as [starter.For] does.
func Starter(target string) (fs.FS, error) { return starter.For(target) }
