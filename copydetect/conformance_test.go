package copydetect

import (
	"io/fs"
	"testing"

	"github.com/cacheon-go/cacheon/internal/testing/casefile"
	"github.com/google/go-cmp/cmp"
)

func take(t testing.TB, c casefile.Case) *Fingerprint {
	t.Helper()
	p, err := Take(c.Bundle(t))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func firstFormat(t testing.TB, p *Fingerprint) *Fingerprint {
	var old Fingerprint
	if err := old.UnmarshalBinary(p.Identity()); err != nil {
		t.Fatal(err)
	}
	return &old
}

func loadCode(t testing.TB, fsys fs.FS) []*Code {
	t.Helper()
	code, err := LoadCode(fsys)
	if err != nil {
		t.Fatal(err)
	}
	return []*Code{code}
}

func TestConformance(t *testing.T) {
	for _, c := range casefile.Glob(t, "testdata/copies/*.txtar") {
		t.Run(c.Name, func(t *testing.T) {
			var opts Options
			if base := c.Sub("base").FS(); len(base) > 0 {
				opts.Public = loadCode(t, base)
			}
			a, b := Entry{ID: "a", Fingerprint: take(t, c.Sub("a"))}, Entry{ID: "b", Fingerprint: take(t, c.Sub("b"))}
			if c.Header["disclosed"] == "true" {
				a.DisclosedAt = 1
			}
			r := Compare(a, b, opts)
			t.Log(r.Verdict, r.Share, r.Matches)
			if (r.Verdict == Copy) != (c.Header["truth"] == "copy") {
				t.Errorf("verdict %s, but the truth is %s", r.Verdict, c.Header["truth"])
			}
			if string(r.ParityVerdict) != c.Header["peer"] || r.ParityRule != c.Header["peer-reason"] {
				t.Errorf("parity is %s %s, want %s %s", r.ParityVerdict, r.ParityRule, c.Header["peer"], c.Header["peer-reason"])
			}
			if (r.Reason == Derived) != (c.Header["disclosed"] == "true" && c.Header["truth"] != "copy") {
				t.Errorf("the reason is %s", r.Reason)
			}
			// A fingerprint of the first format holds no normal form, and so may miss a rewrite.
			old := Entry{Fingerprint: firstFormat(t, a.Fingerprint), DisclosedAt: a.DisclosedAt}
			rewritten := c.Header["transform"] == "algebra" || c.Header["transform"] == "loop-form"
			if v := Compare(old, b, opts).Verdict; (v == Copy) != (r.Verdict == Copy) && !(rewritten && v == Advisory) {
				t.Errorf("against a fingerprint of the first format the verdict is %s", v)
			}
			if r.Verdict != Copy {
				return
			}
			ix := NewIndex(opts)
			if err := ix.Add(a); err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(r, ix.Check(b)); diff != "" {
				t.Errorf("an index differs from Compare:\n%s", diff)
			}
		})
	}
}
