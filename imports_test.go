package cacheon_test

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/cacheon-go/cacheon/"

// These name the lower parts of the map, for the rules below.
const (
	bundles = "problem catalog manifest manifest/direct"
	static  = bundles + " resolve scan"
	judge   = static + " verify verify/tensor verify/compare verify/reference verify/sandbox"
	workers = judge + " cuda cuda/nvrtc verify/compile verify/python verify/native verify/node"
	gates   = workers + " verify/runner copydetect starter"
)

// mayImport says which public packages each package may reach, directly or not.
// Every package needs a line, unless it is in a public package's own internal
// folder, where it follows that package's rule. A path that ends in / covers all below it.
var mayImport = map[string]string{
	"problem":                "",
	"stats":                  "problem",
	"cuda":                   "",
	"cuda/nvrtc":             "",
	"catalog":                "problem",
	"starter":                "problem catalog",
	"manifest/direct":        "problem catalog",
	"manifest":               bundles,
	"resolve":                bundles,
	"scan":                   static,
	"copydetect":             static,
	"lint":                   static,
	"verify/sandbox":         "",
	"verify/tensor":          "problem catalog",
	"verify/compare":         "problem catalog verify/tensor",
	"verify/reference":       bundles + " verify/tensor",
	"verify":                 judge,
	"verify/internal/remote": "problem catalog manifest resolve scan verify",
	"verify/compile":         judge + " cuda/nvrtc",
	"verify/python":          judge + " cuda/nvrtc verify/compile",
	"verify/node":            judge + " cuda/nvrtc verify/compile verify/python",
	"verify/native":          judge + " cuda cuda/nvrtc",
	"verify/runner":          workers,
	"verify/bench":           workers + " stats starter",
	"intake":                 gates + " intake",
	"intake/ledger":          gates + " intake",

	"internal/text/":       "problem",
	"internal/memo":        "",
	"internal/ordered":     "",
	"internal/outfile":     "",
	"internal/parallel":    "",
	"internal/vec":         "",
	"internal/publish":     "problem",
	"internal/closure":     bundles,
	"internal/gate":        bundles,
	"internal/unrun":       bundles,
	"internal/worker":      "problem verify/sandbox",
	"internal/pyenv":       "problem verify/sandbox",
	"internal/forkserver":  "problem verify/sandbox",
	"internal/nvrtcworker": "problem verify/sandbox cuda/nvrtc",
}

// clients are the folders above the library. They may import any of it, and it imports none of them.
var clients = []string{"cmd", "examples", "internal/testing", "internal/tools"}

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

func isClient(path string) bool {
	return slices.ContainsFunc(clients, func(root string) bool { return under(path, root) })
}

func ruleFor(path string) (allowed []string, found bool) {
	owner, _, _ := strings.Cut(path, "/internal/")
	for key, rule := range mayImport {
		if key == owner || strings.HasSuffix(key, "/") && strings.HasPrefix(path, key) {
			return strings.Fields(rule), true
		}
	}
	return nil, false
}

// A package is held to its rule through the internal packages that it imports, so
// an internal package can use only what all its importers may.
func TestImportsRunOneWay(t *testing.T) {
	packages := listPackages(t)
	for path := range mayImport {
		if _, ok := packages[path]; !ok && !strings.HasSuffix(path, "/") {
			t.Errorf("the rules name %s, which is no package", path)
		}
	}
	for path, p := range packages {
		if p.cgo && !under(path, "cuda") {
			t.Errorf("%s uses cgo", path)
		}
		if isClient(path) || path+"/" == module {
			continue
		}
		allowed, found := ruleFor(path)
		if !found {
			t.Errorf("%s has no line in mayImport", path)
			continue
		}
		for _, dep := range p.deps {
			dep, ours := strings.CutPrefix(dep, "/")
			internal := strings.Contains("/"+dep, "/internal/")
			if ours && (isClient(dep) || !internal && !slices.Contains(allowed, dep)) {
				t.Errorf("%s imports %s", path, dep)
			}
		}
	}
	for _, dep := range packages["lint"].deps { // it imports resolve and scan
		for _, heavy := range []string{"modernc.org", "gonum.org", "github.com/spf13", "/cuda", "os/exec"} {
			if under(dep, heavy) {
				t.Errorf("lint links %s", dep)
			}
		}
	}
}
