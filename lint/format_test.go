package lint_test

import (
	"encoding/json"
	"os"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/cacheon-go/cacheon/lint"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/google/go-cmp/cmp"
	"github.com/santhosh-tekuri/jsonschema/v5"
)

func faulty() fstest.MapFS {
	return bundle("manifest.toml", `"k.py"`, `"./k.py"`, "k.py", "out.copy_(q)", `s = "é𝄞"; eval(s)`, "a b#.so", "", "x")
}

func TestSARIFFitsItsSchema(t *testing.T) {
	text, err := os.ReadFile("testdata/sarif-schema-2.1.0.json")
	if err != nil {
		t.Fatal(err)
	}
	schema := jsonschema.MustCompileString("urn:sarif", string(text))
	var out strings.Builder
	for _, fsys := range []fstest.MapFS{{}, bundle(), faulty()} {
		out.Reset()
		if err := load(t, fsys).WriteSARIF(&out, "my bundle"); err != nil {
			t.Fatal(err)
		}
		var log any
		if err := json.Unmarshal([]byte(out.String()), &log); err != nil {
			t.Fatal(err)
		}
		if err := schema.Validate(log); err != nil {
			t.Errorf("%#v", err)
		}
	}
	compact := strings.Join(strings.Fields(out.String()), "")
	for _, want := range []string{
		`"uri":"my%20bundle/a%20b%23.so"`,
		`"region":{"endColumn":22,"endLine":2,"startColumn":15,"startLine":2}`,
		`"deletedRegion":{"byteLength":8,"byteOffset":` + strconv.Itoa(strings.Index(goodManifest, `"k.py"`)),
	} {
		if !strings.Contains(compact, want) {
			t.Errorf("no %s in\n%s", want, out.String())
		}
	}
}

func TestGitHubCommandsKeepTextAsText(t *testing.T) {
	r := lint.Report{Tree: load(t, faulty()).Tree, Problems: problem.List{
		problem.Errorf("syntax", "100%%\n::stop-commands::x\r").In(problem.Place{Path: "k.py", Line: 2, Column: 19, EndLine: 2, EndColumn: 26}).WithFix("one\ntwo"),
		problem.Warnf("file-kind", "no").At("a,line=9::\n.so", 0),
		problem.Errorf("archive_limit", "large"),
	}}
	var out strings.Builder
	if err := r.WriteGitHub(&out, "b"); err != nil {
		t.Fatal(err)
	}
	want := `::error title=syntax,file=b/k.py,line=2,endLine=2,col=15,endColumn=22::100%25\n::stop-commands::x\r%0AFix: one%0Atwo
::warning title=file-kind,file=b/a%2Cline=9%3A%3A\n.so::no
::error title=archive_limit,file=b/manifest.toml::large
`
	if diff := cmp.Diff(want, out.String()); diff != "" {
		t.Error(diff)
	}
}
