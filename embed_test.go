package cacheon_test

import (
	"encoding/json"
	"go/types"
	"slices"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/scan"
	"golang.org/x/tools/go/packages"
)

// singleValues are the structs that, like time.Time, stand for one value with
// an encoding of its own. They go in a named field.
var singleValues = []string{"catalog.Catalog", "copydetect.Fingerprint", "direct.Value", "manifest.Predicate"}

// Embedding promotes a type's encoding methods, which then drop the other fields of the struct around it.
func TestStructsCanBeEmbedded(t *testing.T) {
	t.Parallel()
	list, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedTypes}, "./...")
	if err != nil || packages.PrintErrors(list) > 0 {
		t.Fatal("loading the packages:", err)
	}
	checked := 0
	for _, p := range list {
		if p.Name == "main" || strings.Contains(p.PkgPath, "/internal/") {
			continue
		}
		for _, name := range p.Types.Scope().Names() {
			o, ok := p.Types.Scope().Lookup(name).(*types.TypeName)
			if !ok || !o.Exported() || slices.Contains(singleValues, p.Name+"."+name) {
				continue
			}
			if _, ok := o.Type().Underlying().(*types.Struct); !ok {
				continue
			}
			checked++
			for _, method := range []string{"MarshalJSON", "UnmarshalJSON", "MarshalText", "UnmarshalText"} {
				if types.NewMethodSet(types.NewPointer(o.Type())).Lookup(nil, method) != nil {
					t.Errorf("%s.%s has %s; give the method to the type of a field instead", p.Name, name, method)
				}
			}
		}
	}
	if checked < 50 {
		t.Errorf("only %d types were found", checked)
	}
	text, err := json.Marshal(struct {
		Miner string
		scan.Finding
	}{Miner: "alice"})
	if err != nil || !strings.Contains(string(text), "alice") {
		t.Errorf("got %s, %v", text, err)
	}
}
