package resolve

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/cacheon-go/cacheon/internal/testing/casefile"
)

func TestOnlyDisjointRowsAreKeptApart(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	pick := func(from ...string) string { return from[r.IntN(len(from))] }
	toml, files := "bundle_id = 'b'\nabi_version = 'cacheon-op-abi-v0'\n", map[string]string{"k.py": ""}
	for i := range 200 {
		files[fmt.Sprintf("metadata/%d.json", i)] = fmt.Sprintf(`{%s%s%s"capabilities": {%s"last_dim": %s}}`,
			pick("", `"graph_safe": true,`), pick("", `"quant": ["nvfp4"],`, `"quant": ["dense"],`), pick("", `"dtypes": ["bf16", "float16"],`),
			pick("", `"dtype": "float16",`, `"graph_mode": "eager",`, `"quant": "nvfp4",`), pick("0", "[1, 2]", "[2, 3]", `{"min": 2}`, `{"exact": 3}`))
		toml += fmt.Sprintf("[[ops]]\nslot = 'norm.rmsnorm'\nvariant = 'v%d'\nsource = 'k.py'\nentry = 'run'\n%s\n%s\n", i,
			pick("", fmt.Sprintf("metadata = 'metadata/%d.json'", r.IntN(i+1))), pick("", "dtypes = ['bfloat16']", "dtypes = ['float16', 'float32']"))
	}
	rows := casefile.Of(toml, files).Bundle(t).Rows()
	near, skipped := mayMeet(rows), 0
	for i := range rows {
		for j := range i {
			if !near(i, j) {
				skipped++
				if !rows[i].Domain.Disjoint(rows[j].Domain) {
					t.Fatalf("rows %d and %d meet", i, j)
				}
			}
		}
	}
	if skipped == 0 {
		t.Error("no pair was kept apart")
	}
}
