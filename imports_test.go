package cacheon_test

import (
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/cacheon-go/cacheon/"

// mayImport says, for each package and those below it, which of the public
// packages it may reach, directly or not. The longest match holds.
var mayImport = map[string]string{
	"problem":          "",
	"stats":            "stats/internal",
	"cuda":             "cuda",
	"catalog":          "problem",
	"manifest":         "problem catalog manifest",
	"resolve":          "problem catalog manifest",
	"scan":             "problem catalog manifest resolve",
	"copydetect":       "problem catalog manifest resolve scan copydetect",
	"verify":           "problem catalog manifest resolve scan verify/sandbox verify/tensor verify/compare verify/reference verify/internal",
	"verify/compare":   "problem catalog verify/tensor verify/internal",
	"verify/tensor":    "problem catalog verify/internal",
	"verify/reference": "problem catalog manifest verify/tensor verify/internal",
	"verify/sandbox":   "",
	"verify/compile":   "problem catalog manifest resolve scan verify cuda/nvrtc cuda/internal",
	"verify/python":    "problem catalog manifest resolve scan verify cuda/nvrtc cuda/internal",
	"verify/native":    "problem catalog manifest resolve scan verify cuda",
	"verify/node":      "problem catalog manifest resolve scan verify cuda/nvrtc cuda/internal",
	"starter":          "problem catalog",
	"verify/runner":    "problem catalog manifest resolve scan verify cuda",
	"verify/bench":     "problem catalog manifest resolve scan verify cuda stats starter",
	"intake":           "problem catalog manifest resolve scan copydetect verify cuda starter intake",
}

type pkg struct {
	cgo  bool
	deps []string
}

func listPackages(t *testing.T) map[string]pkg {
	cmd := exec.Command("go", "list", "-f", "{{.ImportPath}} {{len .CgoFiles}} {{join .Deps \" \"}}", "./...")
	cmd.Env, cmd.Stderr = append(os.Environ(), "CGO_ENABLED=1", "GOOS=linux"), os.Stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	packages := map[string]pkg{}
	for line := range strings.Lines(string(out)) {
		fields := strings.Fields(strings.ReplaceAll(line, module, "/"))
		packages[strings.TrimPrefix(fields[0], "/")] = pkg{fields[1] != "0", fields[2:]}
	}
	return packages
}

func under(path, root string) bool { return path == root || strings.HasPrefix(path, root+"/") }

func TestImportsRunOneWay(t *testing.T) {
	packages := listPackages(t)
	for root := range mayImport {
		if _, ok := packages[root]; !ok {
			t.Errorf("the rules name %s, which is no package", root)
		}
	}
	for path, p := range packages {
		if p.cgo && !under(path, "cuda") {
			t.Errorf("%s uses cgo", path)
		}
		rule := ""
		for root := range maps.Keys(mayImport) {
			if under(path, root) && len(root) > len(rule) {
				rule = root
			}
		}
		for _, dep := range p.deps {
			dep, ours := strings.CutPrefix(dep, "/")
			allowed := under(dep, "internal") || slices.ContainsFunc(strings.Fields(mayImport[rule]), func(root string) bool { return under(dep, root) })
			if rule != "" && ours && !allowed {
				t.Errorf("%s imports %s", path, dep)
			}
		}
	}
	for _, dep := range packages["resolve"].deps {
		for _, heavy := range []string{"modernc.org", "gonum.org", "github.com/spf13", "/cuda"} {
			if under(dep, heavy) {
				t.Errorf("resolve links %s", dep)
			}
		}
	}
}
