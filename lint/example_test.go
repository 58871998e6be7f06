package lint_test

import (
	"context"
	"fmt"
	"testing/fstest"

	"github.com/cacheon-go/cacheon/lint"
)

func ExampleLoad() {
	buffers := fstest.MapFS{
		"manifest.toml": {Data: []byte(`bundle_id = "mine"
abi_version = "cacheon-op-abi-v0"
[[ops]]
slot = "model.norm"
source = "./norm.py"
entry = "run"
`)},
		"norm.py": {Data: []byte("def run(module, *args):\n    return eval('args')\n")},
	}
	report, err := lint.Load(context.Background(), buffers, lint.Options{})
	if err != nil {
		panic(err)
	}
	for _, p := range report.Problems {
		fmt.Printf("%s %d:%d-%d:%d %s %s\n", p.Path, p.Line, p.Column, p.EndLine, p.EndColumn, p.Code, p.Edit.Text)
	}
	// Output:
	// manifest.toml 5:1-5:21 path_not_canonical "norm.py"
	// norm.py 2:12-2:24 builtin
}
