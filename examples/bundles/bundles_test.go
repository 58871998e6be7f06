package bundles

import (
	"bytes"
	"io/fs"
	"testing"

	"github.com/cacheon-go/cacheon/starter"
)

func TestExamplesEqualTheStarters(t *testing.T) {
	paths, _ := fs.Glob(files, "*/*/*")
	manifests, _ := fs.Glob(files, "*/manifest.toml")
	if len(manifests) < len(starter.Targets()) {
		t.Errorf("there are only %d examples", len(manifests))
	}
	for _, path := range append(paths, manifests...) {
		got, _ := files.ReadFile(path)
		if want, err := fs.ReadFile(starter.Public(), path); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s is not a copy of starter/%[1]s (%v)", path, err)
		}
	}
}
