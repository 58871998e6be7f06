package copydetect

import (
	"fmt"
	"math"
	"strings"
	"testing"
)

// launching returns the fingerprint of a bundle whose entry launches a kernel for each letter.
func launching(t testing.TB, letters, more string) *Fingerprint {
	text, entry := tritonImports, "def run(x, y, n):\n"
	for _, c := range letters {
		text, entry = text+kernel(uint64(c), 6), entry+fmt.Sprintf("    k%d[(n,)](x, y, n, 64)\n", c)
	}
	return printOf(t, false, text+entry+more, "")
}

// In these histories "!" marks an entry that is disclosed, and "~" one stored in the first format.
func TestDerivedWork(t *testing.T) {
	for _, c := range []struct{ name, history, reason, from string }{
		{"an improver", "win:A! bob:AB", Derived, "1"},
		{"before disclosure", "win:A bob:AB", "copy_of:1", "1"},
		{"nothing added", "win:A! bob:A", "copy_of:1", "1"},
		{"a part alone", "win:AB! bob:A", "copy_of:1", "1"},
		{"two winners joined", "win:A! other:B! bob:AB", "copy_of:2", "12"},
		{"the improver's kernel stolen", "win:A! bob:AB eve:BC", "copy_of:2", "2"},
		{"the improver's bundle stolen", "win:A! bob:AB eve:ABC", "copy_of:2", "12"},
		{"a second improver", "win:A! bob:AB carol:AC", Derived, "1"},
		{"a second generation", "win:A! bob:AB! carol:ABC", Derived, "12"},
		{"a second generation that adds nothing", "win:A! bob:AB! eve:AB", "copy_of:2", "12"},
		{"the improver again", "win:A! bob:AB bob:AB", Derived, "1"},
		{"disclosed in a later submission", "win:A win:AD! bob:AB", Derived, "2"},
		{"but not all of it", "win:AE win:AD! bob:ABE", "copy_of:1", "21"},
		{"an old winner", "win:A!~ bob:AB carol:AC", Derived, "1"},
		{"an old winner, and the improver's kernel stolen", "win:A!~ bob:AB eve:AB", "copy_of:2", "12"},
	} {
		var entries []Entry
		for i, field := range strings.Fields(c.history) {
			author, work, _ := strings.Cut(field, ":")
			e := Entry{ID: fmt.Sprint(i + 1), Author: author, Order: int64(i + 1), Fingerprint: launching(t, strings.TrimRight(work, "!~"), "")}
			if strings.Contains(work, "!") {
				e.DisclosedAt = e.Order + 1
			}
			if strings.Contains(work, "~") {
				e.Fingerprint = firstFormat(t, e.Fingerprint)
			}
			entries = append(entries, e)
		}
		r, from := indexOf(t, Options{}, entries...).Check(entries[len(entries)-1]), ""
		for _, s := range r.Work.From {
			from += s.ID
		}
		if r.Reason != c.reason || from != c.from || math.Abs(r.Work.New+r.Work.Inherited+r.Work.Public-1) > 1e-9 {
			t.Errorf("%s: %s with %s, want %s from %s", c.name, r.Reason, r.Work, c.reason, c.from)
		}
	}
}

func TestDisclosureHasItsTime(t *testing.T) {
	ix := indexOf(t, Options{Strict: true}, Entry{ID: "w", Order: 1, DisclosedAt: 5, Fingerprint: launching(t, "A", "")})
	before, after := ix.Check(Entry{Order: 4, Fingerprint: launching(t, "AB", "")}), ix.Check(Entry{Order: 5, Fingerprint: launching(t, "AB", "")})
	if before.Verdict != Copy || after.Verdict != Advisory || after.Problems.Has("copy_advisory") {
		t.Errorf("before: %s; after: %s %v", before.Reason, after.Reason, after.Problems)
	}
	if w := after.Work; w.New < 0.35 || w.Inherited < 0.35 || !w.From[0].Disclosed {
		t.Errorf("one kernel of two is new, but the shares are %s", w)
	}
}

func TestWhatCountsAsAdded(t *testing.T) {
	own, public := kernel(1, 6), kernel(2, 6)
	const launch = "k1[(n,)](x, y, n, 64)\n"
	opts := Options{Public: loadCode(t, mapFS(map[string]string{"public.py": tritonImports + public}))}
	for _, c := range []struct {
		name, more string
		derived    bool
	}{
		{"launched", "    " + launch + own, true},
		{"through a helper", "    go(x, y, n)\ndef go(x, y, n):\n    " + launch + own, true},
		{"through a table", "    TABLE[n][(n,)](x, y, n, 64)\n" + own + "TABLE = {1: k1}\n", true},
		{"through a class", "    Plan()(x, y, n)\nclass Plan:\n  def __call__(self, x, y, n):\n    " + launch + own, true},
		{"never named", own, false},
		{"in a dead branch", "    if False:\n        " + launch + own, false},
		{"by a launcher that nothing calls", "def go(x, y, n):\n    " + launch + own, false},
		{"in a list that nothing reads", own + "KEEP = [k1]\n", false},
		{"in a variable that nothing reads", "    keep = k1\n" + own, false},
		{"public code", "    k2[(n,)](x, y, n, 64)\n" + public, false},
	} {
		r := Compare(Entry{DisclosedAt: 1, Fingerprint: launching(t, "A", "")}, Entry{Fingerprint: launching(t, "A", c.more)}, opts)
		if (r.Reason == Derived) != c.derived || (r.Verdict == Copy) == c.derived {
			t.Errorf("%s: %s with %s", c.name, r.Reason, r.Work)
		}
	}
}

func TestWorkAddedInPlace(t *testing.T) {
	const entry = "def run(x, y, n):\n    k1[(n,)](x, y, n, 64)\n"
	lines := strings.SplitAfter(kernel(1, 12), "\n")
	other := strings.SplitAfter(kernel(2, 12), "\n")
	winner := Entry{DisclosedAt: 1, Fingerprint: printOf(t, false, tritonImports+kernel(1, 12)+entry, "")}
	for name, c := range map[string]struct {
		text, reason string
	}{
		"a fused epilogue":        {kernel(1, 12) + strings.Join(other[4:10], "") + other[16], Derived},
		"some statements changed": {strings.Join(lines[:14], "") + strings.Join(other[14:], ""), "copy_of:earlier"},
	} {
		if r := Compare(winner, Entry{Fingerprint: printOf(t, false, tritonImports+c.text+entry, "")}, Options{}); r.Reason != c.reason {
			t.Errorf("%s: %s with %s", name, r.Reason, r.Work)
		}
	}
}

func TestNodesShareOneNamespace(t *testing.T) {
	at := func(target, address string) Entry {
		manifest := "bundle_id = 'b'\nabi_version = 'cacheon-op-abi-v0'\n[competition]\ntarget = '" + target + "'\nmode = 'slot'\n" +
			"[[ops]]\nslot = '" + address + "'\nsource = 'op.py'\nentry = 'run'\n"
		p, err := Take(bundleWith(t, map[string]string{"manifest.toml": manifest, "op.py": tritonImports + kernel(1, 3)}))
		if err != nil {
			t.Fatal(err)
		}
		return Entry{ID: address, Fingerprint: p}
	}
	ix := indexOf(t, Options{}, at("forward_pass", "model.layers.*.mlp"))
	if r := ix.Check(at("forward_pass", "model.norm")); r.ParityVerdict != Copy {
		t.Errorf("at another address the validator says %s", r.ParityVerdict)
	}
	if r := ix.Check(at("prefix_cache", "tree_cache")); r.ParityVerdict != Clean {
		t.Errorf("for another target the validator says %s", r.ParityVerdict)
	}
}
