package copydetect

import "testing"

func TestNilCodeIsIgnored(t *testing.T) {
	work := printOf(t, false, original(t, "rms-verbatim", "op.py"), "")
	ix := NewIndex(Options{Public: []*Code{nil}, Library: []*Code{nil}})
	if err := ix.Add(Entry{ID: "a", Author: "alice", Fingerprint: work}); err != nil {
		t.Fatal(err)
	}
	if r := ix.Check(Entry{Author: "bob", Fingerprint: work}); r.Verdict != Copy {
		t.Errorf("got %v", r.Verdict)
	}
}
