package copydetect

import (
	"strings"
	"testing"
)

const ringKernel = `@triton.jit
def settle(ring, heads, gains, out, width, depth, B: tl.constexpr):
    lane = tl.program_id(0) * B + tl.arange(0, B)
    head = tl.load(heads + lane // width)
    slot = (head + lane % width) % depth
    old = tl.load(ring + slot * width + lane)
    gain = tl.load(gains + head)
    drift = tl.floor(old / gain) - tl.sqrt(gain)
    tl.store(out + slot, tl.cos(drift) * tl.max(drift) + tl.log(old))
    tl.atomic_add(ring + head * depth, tl.sum(tl.abs(old - drift)))
`

// An edit to an index changes most of the steps of a small kernel, and few of their outlines.
func TestEditedKernels(t *testing.T) {
	earlier := printOf(t, false, tritonImports+ringKernel+"run = settle\n", "")
	for _, c := range []struct {
		edits []string
		copy  bool
	}{
		{[]string{"slot * width + lane", "slot * width + lane + B", "gains + head", "gains + head * B", "out + slot", "out + slot * B", "head * depth", "head"}, true},
		{[]string{"(head + lane % width) % depth", "head ^ lane", "tl.floor(old / gain)", "tl.exp(old)", "tl.cos(drift) *", "old -"}, false},
	} {
		later := printOf(t, false, tritonImports+strings.NewReplacer(c.edits...).Replace(ringKernel)+"run = settle\n", "")
		r := caught(t, earlier, later)
		// The steps that are shared exactly are too few to prove the copy.
		if (r.Verdict == Copy) != c.copy || r.Share >= nearlyAll || len(r.Matches) > 0 && r.Matches[0].Evidence >= 12 {
			t.Errorf("%q: %s with share %.2f", c.edits, r.Verdict, r.Share)
		}
		// To edit disclosed work is not to add to it.
		if r := Compare(Entry{Fingerprint: earlier, DisclosedAt: 1}, Entry{Fingerprint: later}, Options{}); r.Reason == Derived {
			t.Errorf("%q is derived work", c.edits)
		}
		// Nor do two edits of public code make a copy.
		public := Options{Public: loadCode(t, mapFS(map[string]string{"k.py": tritonImports + ringKernel}))}
		other := printOf(t, false, tritonImports+strings.Replace(ringKernel, "lane // width", "lane // width * depth", 1)+"run = settle\n", "")
		if r := Compare(Entry{Fingerprint: other}, Entry{Fingerprint: later}, public); r.Verdict == Copy {
			t.Errorf("%q is a copy of another edit: %v", c.edits, r.Matches)
		}
	}
}
