// Package starter holds the bundles that `cacheon init` writes.
//
//	files, err := starter.Node("model.layers.*.mlp") // or starter.For("attention.decode")
//	paths, err := starter.Write("my_mlp", files)
//
// A starter is right, and is written to be read and then replaced. It is not fast.
package starter

import (
	"embed"
	"io/fs"
	"regexp"
	"strings"
	"testing/fstest"

	"github.com/cacheon-go/cacheon/catalog"
)

//go:embed */manifest.toml */kernels/*.py */metadata/*.json
var files embed.FS

// Public returns every starter and sample, one bundle to a folder. It is public
// code, which copy detection holds against no one.
func Public() fs.FS { return files }

// Addresses returns one address for each starter that has code of its own.
func Addresses() []string {
	return []string{"model", "model.layers.*", "model.layers.*.input_layernorm", "model.layers.*.mlp", "model.layers.*.mlp.experts", "model.layers.*.self_attn"}
}

var slotLine = regexp.MustCompile(`(?m)^slot = .*$`)

// Node returns a starter for a node's address. A norm, a feed-forward block, its
// experts, an attention block, a decoder layer and the whole stack get code of
// their own. Any other node gets an entry that hands its calls to stock.
func Node(address string) (fs.FS, error) {
	if err := catalog.Address(address).Check(); err != nil {
		return nil, err
	}
	kind := kindOf(address)
	bundle := fstest.MapFS{}
	for _, name := range []string{"manifest.toml", "kernels/" + kind + ".py"} {
		data, err := files.ReadFile(kind + "/" + name)
		if err != nil {
			return nil, err
		}
		bundle[name] = &fstest.MapFile{Data: slotLine.ReplaceAllLiteral(data, []byte(`slot = "`+address+`"`))}
	}
	return bundle, nil
}

func kindOf(address string) string {
	last := address[strings.LastIndexByte(address, '.')+1:]
	switch {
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
