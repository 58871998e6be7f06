package pyast_test

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/internal/testing/sweep"
	"github.com/cacheon-go/cacheon/internal/text/pyast"
)

// corpus lists the Python files of CPython's standard library and, if
// CACHEON_PYTHON has it, of Torch. CACHEON_CORPUS replaces both with one folder.
func corpus(t testing.TB) []string {
	roots := []string{runPython(t, python313(t), "import sysconfig; print(sysconfig.get_path('stdlib'))")}
	if dir := os.Getenv("CACHEON_CORPUS"); dir != "" {
		roots = []string{dir}
	} else if python := os.Getenv("CACHEON_PYTHON"); python != "" {
		roots = append(roots, runPython(t, python, "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])"))
	}
	var paths []string
	for _, root := range roots {
		err := filepath.WalkDir(root, func(path string, d fs.DirEntry, err error) error {
			if err == nil && d.Name() == "site-packages" {
				return fs.SkipDir
			} else if err == nil && d.Type().IsRegular() && strings.HasSuffix(path, ".py") {
				paths = append(paths, path)
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	return paths
}

// sample yields every file under CACHEON_LONG=1, and otherwise one in 60.
func sample(t *testing.T, visit func(path string, src []byte)) {
	for i, path := range corpus(t) {
		if i%60 == 0 || sweep.Long() {
			src, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			visit(path, src)
		}
	}
}

func TestCPythonCorpus(t *testing.T) { sample(t, startOracle(t).compare) }

func TestCPythonSnippets(t *testing.T) {
	o := startOracle(t)
	for _, s := range snippets(t) {
		o.compare(strconv.Quote(s.source), []byte(s.source))
	}
}

func TestCPythonDamagedCorpus(t *testing.T) {
	o, rng := startOracle(t), rand.New(rand.NewPCG(1, 2))
	sample(t, func(path string, src []byte) {
		if len(src) < 8<<10 {
			o.compare(path+", damaged", []byte(damage(rng, string(src))))
		}
		// Damage to one statement is cheaper to judge, so it gets more tries.
		pieces := statements(src)
		for range min(len(pieces), 20) {
			s := damage(rng, pieces[rng.IntN(len(pieces))])
			o.compare(strconv.Quote(s), []byte(s))
		}
	})
}

func TestCPythonDamagedSnippets(t *testing.T) {
	seed, _ := strconv.ParseUint(os.Getenv("CACHEON_SEED"), 10, 64)
	o, rng, rounds := startOracle(t), rand.New(rand.NewPCG(seed, 4)), 20
	if sweep.Long() {
		rounds = 500
	}
	for _, snippet := range slices.Repeat(snippets(t), rounds) {
		s := damage(rng, snippet.source)
		o.compare(strconv.Quote(s), []byte(s))
	}
}

// statements cuts the short statements out of a file, at any depth, as programs of their own.
func statements(src []byte) (pieces []string) {
	f, err := pyast.Parse(src)
	if err != nil {
		return nil
	}
	pyast.Walk(f.Root, func(n *pyast.Node) bool {
		if !n.Kind.IsStmt() || n.End-n.Pos > 600 {
			return true
		}
		if _, column := f.Position(n.Pos); column > 1 {
			pieces = append(pieces, "def f():\n"+strings.Repeat(" ", column-1)+f.Text(n))
		} else {
			pieces = append(pieces, f.Text(n))
		}
		return false
	})
	return pieces
}

var (
	word    = regexp.MustCompile(`(?s)\w+|.`)
	inserts = append(strings.Fields(`( ) [ ] { } {{ }} , : ; . ... = := == += -> * ** / @ - + ~ | < <> ! !r ' " ''' """ f" f' rf" b" u"
		\ \N \x # _ x y 0 1 07 0x 1e 1j 1_ .5 é ﬁ $ () [] (x) *x **x x=1 (x:=1) (yield) {x} __debug__ None True and or not in is if else elif
		for while with as async await def class lambda return yield from import del pass break continue raise try except finally
		global nonlocal assert match case type`),
		" ", "  ", "\t", "\f", "\n", "\n ", "\n    ", "\r", "\\\n", " # type: int", " # type: int\n", " # type: ignore\n", " for x in y", " async for x in y", "\u00a0", "\x00")
)

// damage makes one or two small edits.
func damage(rng *rand.Rand, src string) string {
	words := append(word.FindAllString(src, -1), "")
	for range 1 + rng.IntN(4)/3 {
		i, j, insert := rng.IntN(len(words)), rng.IntN(len(words)), inserts[rng.IntN(len(inserts))]
		switch rng.IntN(8) {
		case 0:
			words[i] = ""
		case 1:
			words[i] = insert
		case 2:
			words[i] += insert
		case 3:
			words[i] += " " + insert + " "
		case 4:
			words[i], words[j] = words[j], words[i]
		case 5:
			words[i] = words[j]
		case 6:
			clear(words[i:min(len(words), i+2+rng.IntN(5))])
		case 7:
			words[min(i, j)], words[max(i, j)] = "("+words[min(i, j)], words[max(i, j)]+")"
		}
	}
	return strings.Join(words, "")
}

// TestCPythonUnicode compares the identifier characters and character names over all of Unicode.
func TestCPythonUnicode(t *testing.T) {
	sweep.OnlyLong(t)
	const program = `
import unicodedata as u
for r in range(0x80, 0x110000):
    c = chr(r)
    if u.category(c) not in ("Cs", "Co"):
        print(r, int(c.isidentifier()), int(("a" + c).isidentifier()), u.name(c, ""), sep=";")`
	for line := range strings.SplitSeq(runPython(t, python313(t), program), "\n") {
		fields := strings.Split(line, ";")
		code, _ := strconv.Atoi(fields[0])
		c := string(rune(code))
		for i, src := range []string{c, "a" + c} {
			if _, err := pyast.Parse([]byte(src)); (err == nil) != (fields[1+i] == "1") {
				t.Errorf("identifier %+q: %v", src, err)
			}
		}
		// Unicode 15.1 named five more characters, which the validator's Python does not know either.
		if name := fields[3]; name != "" && !(0x2FFC <= code && code <= 0x2FFF || code == 0x31EF) {
			if f, err := pyast.Parse(fmt.Appendf(nil, `"\N{%s}"`, name)); err != nil || f.Root.First.First.Text != c {
				t.Errorf("name %s: %v", name, err)
			}
		}
	}
}

// nestings are ways to nest n deep, as a head, an opening, a core and a closing.
var nestings = [][4]string{
	{"", "-", "x", ""}, {"x = ", "not ", "x", ""}, {"", "x**", "x", ""}, {"", "lambda:", "x", ""}, {"", "x if x else ", "x", ""},
	{"", "lambda a=", "x", ":x"}, {"", "x+", "x", ""}, {"", "", "x", ".a"}, {"", "", "x", "()"}, {"if x: pass\n", "elif x: pass\n", "", ""},
	{"", "(", "x", ")"}, {"", "[", "x", "]"}, {"", "{", "x", "}"}, {"", "f(", "x", ")"}, {"", "a[", "x", "]"},
	{"", "(1,", "x", ")"}, {"", "(1,2,", "x", ")"}, {"", "[1,", "x", "]"}, {"", "{1:", "x", "}"}, {"", "{1:2,3:", "x", "}"},
	{"", "f(1,", "x", ")"}, {"", "f(a=", "x", ")"}, {"", "f(1,a=1,b=", "x", ")"}, {"", "f(*", "x", ")"}, {"", "a[1,", "x", "]"},
	{"", "(x or x and x<", "x", ")"}, {"", "[x for x in ", "x", "]"}, {"", "[x for x in x if ", "x", "]"}, {"", "(x for x in x if ", "x", ")"}, {"def f(): ", "(yield ", "x", ")"},
	{"", "f'{", "x", "}'"}, {"", "f'{x:{", "x", "}}'"}, {"", "(---------", "x", ")"}, {"", "f(a,-------", "x", ")"},
	{"async def f():\n with ", "a,", "a: pass", ""}, {"with ", "a,", "a: pass", ""}, {"x=", "9", "", ""},
}

func nest(n [4]string, depth int) []byte {
	return []byte(n[0] + strings.Repeat(n[1], depth) + n[2] + strings.Repeat(n[3], depth))
}

// TestCPythonLimits requires that we never accept what is too deep for
// CPython, and give up no more than a twentieth of its depth.
func TestCPythonLimits(t *testing.T) {
	o := startOracle(t)
	for _, n := range nestings {
		accepts := func(v view) bool { return v.parse+v.compile == 0 }
		limit := sort.Search(1<<14, func(depth int) bool {
			f, err := pyast.Parse(nest(n, depth+1))
			return err != nil || f.CompileError() != nil
		})
		if !accepts(o.view(nest(n, limit))) {
			t.Errorf("%q: we accept a depth of %d, and CPython does not", n, limit)
		}
		if beyond := limit + limit/20 + 1; accepts(o.view(nest(n, beyond))) {
			t.Errorf("%q: we stop at a depth of %d, and CPython accepts %d", n, limit, beyond)
		}
	}
}
