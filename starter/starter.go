// Package starter holds the bundles that `cacheon init` writes.
//
//	files, err := starter.Node("model.layers.*.mlp") // or starter.For("attention.decode")
//	paths, err := starter.Write("my_mlp", files)
//
// A starter is right, and is written to be read and then replaced. It is not fast.
package starter

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"strings"
	"testing/fstest"

	"github.com/cacheon-go/cacheon/catalog"
)

//go:embed */manifest.toml */kernels/*.py */kernels/*.cu */rebuild.json */metadata/*.json
var files embed.FS

// Public returns every starter and sample, one bundle to a folder. It is public
// code, which copy detection holds against no one.
func Public() fs.FS { return files }

// A Language is what a starter's kernel is written in.
type Language string

// Every target and address has a starter in Torch, and some have one in the others.
const (
	Torch  Language = "torch"
	Triton Language = "triton"
	CUDA   Language = "cuda"
)

// open returns the bundle in a folder, which is the starter of name.
func (l Language) open(dir, name string) (fs.FS, error) {
	if _, err := fs.Stat(files, dir); err != nil {
		return nil, fmt.Errorf("%s has no starter in %s: %w", name, l, fs.ErrNotExist)
	}
	return fs.Sub(files, dir)
}

// Addresses returns one address for each starter that has code of its own.
func Addresses() []string {
	return []string{"model", "model.layers.*", "model.layers.*.input_layernorm", "model.layers.*.mlp", "model.layers.*.mlp.experts", "model.layers.*.self_attn"}
}

var (
	slotLine   = regexp.MustCompile(`(?m)^slot = .*$`)
	arenaLines = regexp.MustCompile(`(?m)^# Before you submit.*\n# arena = .*$`)
)

// Node returns a starter for a node's address. A norm, a feed-forward block, its
// experts, an attention block, a decoder layer and the whole stack get code of
// their own, and so do the addresses tree_cache and queue_order. Any other node, and
// a scheduler's object, gets an entry that hands its calls to stock.
func Node(address string) (fs.FS, error) { return Torch.Node(address) }

// Node is like the function [Node], for a starter in the language. Triton and CUDA have
// starters for a norm and a feed-forward block. For other nodes the error wraps [fs.ErrNotExist].
func (l Language) Node(address string) (fs.FS, error) {
	if err := catalog.Address(address).Check(); err != nil {
		return nil, err
	}
	dir := kindOf(address)
	if l != Torch {
		dir += "_" + string(l)
	}
	template, err := l.open(dir, address)
	if err != nil {
		return nil, err
	}
	return withLine(template, slotLine, "slot", address)
}

// InArena returns a starter from [Node] with a manifest that names an arena.
func InArena(starter fs.FS, arena string) (fs.FS, error) {
	if starter == nil {
		return nil, errors.New("no starter")
	}
	return withLine(starter, arenaLines, "arena", arena)
}

// withLine returns a copy of a starter in whose manifest a key and its value replace the lines that match.
func withLine(starter fs.FS, lines *regexp.Regexp, key, value string) (fs.FS, error) {
	bundle := fstest.MapFS{}
	return bundle, fs.WalkDir(starter, ".", func(name string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() {
			return err
		}
		data, err := fs.ReadFile(starter, name)
		if name == "manifest.toml" {
			data = lines.ReplaceAllLiteral(data, fmt.Appendf(nil, "%s = %q", key, value))
		}
		bundle[name] = &fstest.MapFile{Data: data}
		return err
	})
}

func kindOf(address string) string {
	last := address[strings.LastIndexByte(address, '.')+1:]
	switch {
	case address == "tree_cache", address == "queue_order":
		return address
	case strings.HasPrefix(address, "sglang."):
		return "object"
	case address == "model":
		return "model"
	case address == "model.layers."+last:
		return "layer"
	case strings.HasSuffix(last, "norm"):
		return "norm"
	case last == "mlp", last == "experts":
		return last
	case last == "self_attn":
		return "attention"
	}
	return "stock"
}
