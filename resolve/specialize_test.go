package resolve_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/cacheon-go/cacheon/internal/testing/casefile"
	"github.com/cacheon-go/cacheon/manifest"
)

// specialised returns a bundle whose rows all specialise on a block size of 128.
func specialised(t *testing.T, rows int, metadata string) fstest.MapFS {
	fsys := casefile.Read(t, "testdata/direct/specialised-plan-with-fallback.txtar").FS()
	text, row, _ := strings.Cut(string(fsys["manifest.toml"].Data), "[[ops]]")
	for i := range rows {
		text += fmt.Sprintf("[[ops]]\nvariant = \"v%d\"%s", i, row)
	}
	fsys["manifest.toml"].Data, fsys["metadata/op.json"].Data = []byte(text), []byte(metadata)
	return fsys
}

// The outcomes were measured on the peer.
func TestFormsThatPinASpecialisation(t *testing.T) {
	for capability, pins := range map[string]bool{
		`"block_size": 128`: true, `"block_size": [128]`: true, `"block_size": {"exact": 128}`: true, `"block_size": {"one_of": [128]}`: true,
		`"block_size": 64`: false, `"block_size": [128, 128]`: false, `"block_size": {"min": 128, "max": 128}`: false, `"Block-Size": 128`: false,
	} {
		if _, err := manifest.Load(specialised(t, 1, `{"capabilities": {`+capability+`}}`)); (err == nil) != pins {
			t.Errorf("%s: %v", capability, err)
		}
	}
}

func TestSharedMetadataIsReadOnce(t *testing.T) {
	const size = 4 << 20
	fsys := specialised(t, 20, `{"capabilities": {"block_size": 128}, "notes": "`+strings.Repeat("x", size)+`"}`)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := manifest.Load(fsys)
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; err != nil || used > 20*size {
		t.Errorf("loading 20 rows allocated %d times the metadata's size: %v", used/size, err)
	}
}
