package copydetect

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/cacheon-go/cacheon/copydetect/internal/disguise"
	"github.com/cacheon-go/cacheon/internal/ordered"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/google/go-cmp/cmp"
)

// kernel returns a Triton kernel that shares only its frame with those of other seeds.
func kernel(seed uint64, statements int) string {
	rng := rand.New(rand.NewPCG(seed, 0))
	text := fmt.Sprintf("@triton.jit\ndef k%d(x, y, n, B: tl.constexpr):\n    i = tl.program_id(0) * B + tl.arange(0, B)\n    v = tl.load(x + i, mask=i < n)\n", seed)
	for range statements {
		text += "    v = tl." + []string{"exp", "abs", "sum", "sqrt", "log", "floor"}[rng.IntN(6)] + "(v) - " + disguise.Arithmetic(rng, 3, "v", "i", "n") + "\n"
	}
	return text + "    tl.store(y + i, v, mask=i < n)\n"
}

const tritonImports = "import triton\nimport triton.language as tl\n"

// kernels returns the fingerprint of a bundle with a kernel for each letter.
func kernels(t testing.TB, letters string) *Fingerprint {
	text := tritonImports
	for _, c := range letters {
		text += kernel(uint64(c), 6)
	}
	return printOf(t, false, text, "")
}

func indexOf(t testing.TB, opts Options, entries ...Entry) *Index {
	t.Helper()
	ix := NewIndex(opts)
	for _, e := range entries {
		if err := ix.Add(e); err != nil {
			t.Fatal(err)
		}
	}
	return ix
}

// history turns "alice:AB bob:A" into entries numbered from 1, each with those kernels.
func history(t testing.TB, text string) (entries []Entry) {
	for i, field := range strings.Fields(text) {
		author, letters, _ := strings.Cut(field, ":")
		entries = append(entries, Entry{ID: fmt.Sprint(i + 1), Author: author, Order: int64(i + 1), Fingerprint: kernels(t, letters)})
	}
	return entries
}

func TestOwnership(t *testing.T) {
	for _, c := range []struct{ name, history, ours, validator string }{
		{"unrelated", "alice:A bob:B", "original", ""},
		{"one kernel of several", "alice:ABC bob:XBY", "copy_of:1", ""},
		{"own work", "alice:A alice:A", "original", ""},
		{"no authors", ":A :A", "copy_of:1", "copy_of:1"},
		{"earliest owner", "carol:C alice:A alice:AB bob:BA", "copy_of:2", "copy_of:2"},
		{"follow-up after being copied", "alice:A bob:A alice:AB", "original", "copy_of:2"},
		{"resubmission after being copied", "alice:A bob:A alice:A", "original", "copy_of:2"},
		{"a copy of a copy", "alice:A bob:AB carol:AB", "copy_of:1", "copy_of:1"},
		{"a copy owns nothing", "alice:A bob:AB carol:B", "resembles:2", "copy_of:2"},
		{"but shields its author", "alice:A bob:AB carol:BC bob:BD", "original", ""},
		{"many copies", "alice:A" + strings.Repeat(" :AB", 3*holdersPerKey) + " bob:AC", "copy_of:1", "copy_of:1"},
	} {
		t.Run(c.name, func(t *testing.T) {
			entries := history(t, c.history)
			last := entries[len(entries)-1]
			want := indexOf(t, Options{}, entries[:len(entries)-1]...).Check(last)
			if want.Reason != c.ours || want.ParityReason != c.validator {
				t.Errorf("ours %q and the validator's %q, want %q and %q", want.Reason, want.ParityReason, c.ours, c.validator)
			}
			rng := rand.New(rand.NewPCG(1, 1))
			for range 5 {
				ix := NewIndex(Options{})
				for _, i := range rng.Perm(len(entries)) {
					if err := ix.Add(entries[i]); err != nil {
						t.Fatal(err)
					}
					ix.Check(last) // what this remembers must not outlive a late arrival
				}
				if diff := cmp.Diff(want, ix.Check(last)); diff != "" {
					t.Fatalf("the order of Add matters:\n%s", diff)
				}
			}
		})
	}
}

// TestCandidates keeps the postings outside an index, as a database would.
func TestCandidates(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	var text string
	for range 80 {
		text += fmt.Sprintf("%d:%c%c ", rng.IntN(6), 'A'+rng.IntN(26), 'a'+rng.IntN(26))
	}
	entries, table := history(t, text+"x:Aa y:Aa"), map[int64][]int64{}
	whole, seen := indexOf(t, Options{}, entries...), map[Verdict]bool{}
	for i, e := range entries {
		rows, err := e.Fingerprint.Candidates(func(key int64, limit int) ([]int64, error) { return table[key][:min(limit, len(table[key]))], nil })
		if err != nil {
			t.Fatal(err)
		}
		small := NewIndex(Options{})
		for _, row := range rows {
			if err := small.Add(entries[row]); err != nil {
				t.Fatal(err)
			}
		}
		r := small.Check(e)
		if diff := cmp.Diff(whole.Check(e), r); diff != "" {
			t.Fatalf("entry %d:\n%s", i, diff)
		}
		entries[i].Copy, seen[r.Verdict] = r.Verdict == Copy, true
		for _, key := range e.Fingerprint.Keys() {
			table[key] = append(table[key], int64(i))
		}
	}
	if len(seen) != 3 {
		t.Errorf("the history has only the verdicts %v", seen)
	}
	broken := errors.New("broken")
	if _, err := entries[0].Fingerprint.Candidates(func(int64, int) ([]int64, error) { return nil, broken }); err != broken {
		t.Errorf("got %v from a failing database", err)
	}
}

func TestPublicCode(t *testing.T) {
	starter := kernel(1, 12)
	grown := func(seed uint64) *Fingerprint {
		_, own, _ := strings.Cut(kernel(seed, 8), "mask=i < n)\n")
		return printOf(t, false, tritonImports+starter+own, "")
	}
	public := Options{Public: loadCode(t, mapFS(map[string]string{"starter.py": tritonImports + starter}))}
	for _, c := range []struct {
		name           string
		earlier, later *Fingerprint
		opts           Options
		want           Verdict
	}{
		{"not named as public", printOf(t, false, tritonImports+starter, ""), grown(2), Options{}, Copy},
		{"claimed first", printOf(t, false, tritonImports+starter, ""), grown(2), public, Clean},
		{"grown in two ways", grown(2), grown(3), public, Clean},
		{"the growth copied", grown(2), grown(2), public, Copy},
	} {
		if r := Compare(Entry{Fingerprint: c.earlier}, Entry{Fingerprint: c.later}, c.opts); r.Verdict != c.want {
			t.Errorf("%s: %s %v, want %s", c.name, r.Verdict, r.Matches, c.want)
		}
	}
}

// What a family of kernels shares is no copy once a table knows the family.
func TestSharedPrologue(t *testing.T) {
	prologue, _, _ := strings.Cut(kernel(1, 5), "    tl.store")
	earlier := tritonImports + prologue + "    tl.store(y + i, tl.exp(tl.sum(v * v) / n - v) % tl.max(v) // tl.cos(v) << i)\n"
	later := tritonImports + prologue + "    tl.atomic_add(y, v)\n"
	for want, opts := range map[Verdict]Options{Copy: {}, Clean: {Tables: []*Table{tableOf(t, kernel(1, 5))}}} {
		r := Compare(Entry{Fingerprint: printOf(t, false, earlier, "")}, Entry{Fingerprint: printOf(t, false, later, "")}, opts)
		if (r.Verdict == Copy) != (want == Copy) {
			t.Errorf("%s %v, want %s", r.Verdict, r.Matches, want)
		}
	}
}

func TestLibrary(t *testing.T) {
	python, cuda := tritonImports+kernel(1, 2), original(t, "cuda-rms-comments", "native.cu")
	long := strings.Repeat("x", 90)
	opts := Options{Library: loadCode(t, mapFS(map[string]string{"codec/fp4.py": python + kernel(2, 2), long + ".cu": cuda, "bad.py": "def"}))}
	if w := opts.Library[0].Problems(); len(w) != 1 || w[0].Path != "bad.py" {
		t.Errorf("warnings: %v", w)
	}
	const fp4 = "copy_of:validator_reference:library-codec-fp4.py"
	cut := "copy_of:validator_reference:library-" + long[:72]
	for _, c := range []struct {
		name            string
		print           *Fingerprint
		ours, validator string
	}{
		{"one function", printOf(t, false, python+kernel(3, 9), ""), fp4, fp4},
		{"renamed", printOf(t, false, strings.Replace(python, "k1", "mine", 1), ""), fp4, ""},
		{"recommented", printOf(t, true, "// mine\n"+cuda, ""), cut, cut},
		{"one more semicolon", printOf(t, true, cuda+";", ""), cut, ""},
		{"imported", printOf(t, false, "from cacheon_kernels.codec.fp4 import k1\n", ""), "original", ""},
	} {
		if r := NewIndex(opts).Check(Entry{Fingerprint: c.print}); r.Reason != c.ours || r.ParityReason != c.validator {
			t.Errorf("%s: ours %q and the validator's %q, want %q and %q", c.name, r.Reason, r.ParityReason, c.ours, c.validator)
		}
	}
}

func TestWhatIsRead(t *testing.T) {
	stolen := tritonImports + kernel(1, 6)
	earlier := Entry{Fingerprint: printOf(t, false, stolen, "")}
	patch := "--- /dev/null\n+++ b/flashinfer/new.py\n" + fmt.Sprintf("@@ -0,0 +1,%d @@\n+", strings.Count(stolen, "\n")) + strings.ReplaceAll(strings.TrimSpace(stolen), "\n", "\n+") + "\n"
	for _, c := range []struct {
		name            string
		files           map[string]string
		ours, validator Verdict
	}{
		{"imported in a function", map[string]string{"kernels/op.py": "def run():\n    from . import a", "kernels/a.py": stolen}, Copy, Copy},
		{"parent package", map[string]string{"kernels/op.py": "", "kernels/__init__.py": stolen}, Copy, Clean},
		{"neighbour by its bare name", map[string]string{"kernels/op.py": "import a", "kernels/a.py": stolen}, Copy, Clean},
		{"never imported", map[string]string{"kernels/op.py": "", "kernels/a.py": stolen, "b.py": "def"}, Clean, Clean},
		{"as Windows saves it", map[string]string{"kernels/op.py": "\ufeff" + strings.ReplaceAll(stolen, "\n", "\r\n")}, Copy, Copy},
		{"another slot", map[string]string{"kernels/op.py": stolen, "manifest.toml": strings.Replace(rowHeader, "norm.rmsnorm", "attention.sdpa", 1)}, Copy, Clean},
		{"a patch", map[string]string{"kernels/op.py": "", "a.patch": patch, "manifest.toml": rowHeader + "[[dep_patches]]\ntarget = 'flashinfer'\npath = 'a.patch'"}, Copy, Clean},
	} {
		if c.files["manifest.toml"] == "" {
			c.files["manifest.toml"] = rowHeader
		}
		p, err := Take(bundleWith(t, c.files))
		if err != nil {
			t.Fatal(err)
		}
		if r := Compare(earlier, Entry{Fingerprint: p}, Options{}); r.Verdict != c.ours || r.ParityVerdict != c.validator {
			t.Errorf("%s: ours %s and the validator's %s, want %s and %s", c.name, r.Verdict, r.ParityVerdict, c.ours, c.validator)
		}
	}
}

func TestUnreadableSource(t *testing.T) {
	for _, c := range []struct {
		cuda              bool
		main, part, place string
	}{
		{false, "from . import part\n", "\ndef f(:\n", "kernels/part.py:2"},
		{true, "\n\n__global__ void k() { f(1; }\n", "", "kernels/native.cu:3"},
		{true, "", "void f() " + strings.Repeat("{", 5000) + strings.Repeat("}", 5000), "kernels/part.cuh:1"},
	} {
		_, err := Take(bundleOf(t, c.cuda, c.main, c.part))
		if list, _ := errors.AsType[problem.List](err); !list.Has("source_unreadable") || !strings.HasPrefix(err.Error(), c.place+":") {
			t.Errorf("got %v, want an error at %s", err, c.place)
		}
	}
}

func TestAddRefuses(t *testing.T) {
	p := kernels(t, "A")
	ix := indexOf(t, Options{}, Entry{ID: "a", Fingerprint: p})
	for _, e := range []Entry{{ID: "a", Fingerprint: p}, {Fingerprint: p}, {ID: "b"}} {
		if ix.Add(e) == nil || ix.Len() != 1 {
			t.Errorf("added %+v", e)
		}
	}
	for _, r := range []Report{ix.Check(Entry{}), Compare(Entry{}, Entry{Fingerprint: p}, Options{})} {
		if r.Verdict == Clean || r.Problems.Err() == nil {
			t.Errorf("with no fingerprint: %+v", r)
		}
	}
	if r := ix.Check(Entry{ID: "a", Fingerprint: p}); r.Verdict != Clean {
		t.Errorf("an entry copies itself: %s", r.Reason)
	}
}

func TestConcurrentUse(t *testing.T) {
	entries := history(t, "a:A b:AB c:B d:BC e:CD f:E g:AE")
	ix, want := indexOf(t, Options{}, entries[0]), indexOf(t, Options{}, entries...)
	var wg sync.WaitGroup
	for _, e := range slices.Backward(entries[1:]) {
		wg.Go(func() {
			if err := ix.Add(e); err != nil {
				t.Error(err)
			}
			for _, e := range entries {
				ix.Check(e)
			}
		})
	}
	wg.Wait()
	for _, e := range entries {
		if diff := cmp.Diff(want.Check(e), ix.Check(e)); diff != "" {
			t.Error(diff)
		}
	}
}

func TestSurvey(t *testing.T) {
	rel, err := Survey(t.Context(), history(t, ":AB :X :BC :CD :Y :Y me:Z me:Z"), Options{})
	if err != nil {
		t.Fatal(err)
	}
	var pairs []string
	for _, p := range rel.Pairs {
		pairs = append(pairs, p.Earlier+p.Later)
	}
	if diff := cmp.Diff([]string{"13", "34", "56"}, ordered.Set(pairs)); diff != "" || len(pairs) != 3 {
		t.Error(pairs, diff)
	}
	if diff := cmp.Diff([][]string{{"1", "3", "4"}, {"5", "6"}}, rel.Families); diff != "" {
		t.Error(diff)
	}
}

func TestHTMLKeepsSourceAsText(t *testing.T) {
	const hostile = "</li></ol><script>alert(1)</script>\u202e"
	b := bundleOf(t, false, tritonImports+strings.Replace(kernel(1, 6), "\n    v =", " # "+hostile+"\n    v =", 1), "")
	p, err := Take(b)
	if err != nil {
		t.Fatal(err)
	}
	var page strings.Builder
	r := Compare(Entry{ID: hostile, Fingerprint: p}, Entry{Fingerprint: p}, Options{})
	if err := r.WriteHTML(&page, Side{hostile, b.File}, Side{Name: "no source"}); err != nil {
		t.Fatal(err)
	}
	text := page.String()
	if strings.Contains(text, "<script") || strings.Contains(text, "\u202e") || strings.Contains(text, "%!") || !strings.Contains(text, "B) # &lt;/li&gt;") {
		t.Error(text)
	}
}
