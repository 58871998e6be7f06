package copydetect

import (
	"strings"
	"testing"
)

func TestSimilarityFallsGradually(t *testing.T) {
	const statements = 16
	lines, other := strings.SplitAfter(kernel(1, statements), "\n"), strings.SplitAfter(kernel(2, statements), "\n")
	var prints []*Fingerprint
	for changed := 0; changed <= statements; changed += 2 {
		text := tritonImports + strings.Join(lines[:4+statements-changed], "") + strings.Join(other[4+statements-changed:], "")
		prints = append(prints, loadCode(t, mapFS(map[string]string{"k.py": text}))[0].Fingerprint())
	}
	rows, err := Similarity(t.Context(), append(prints, nil), Options{})
	if err != nil {
		t.Fatal(err)
	}
	if rows[0][0] != 1 || rows[0][len(prints)-1] > 0.1 || rows[0][len(prints)] != 0 {
		t.Errorf("the ends are %.2f", rows[0])
	}
	share := 1.0
	for i := 1; i < len(prints); i++ {
		r := Compare(Entry{Fingerprint: prints[0]}, Entry{Fingerprint: prints[i]}, Options{})
		if fall := rows[0][i-1] - rows[0][i]; fall <= 0 || fall > 0.3 || rows[i][0] != rows[0][i] || r.Similarity != rows[0][i] {
			t.Errorf("with %d statements changed: %.2f", 2*i, rows[0])
		}
		if fall := share - r.Share; fall <= 0 || fall > 0.3 || r.ParityVerdict != Clean {
			t.Errorf("with %d statements changed the share goes from %.2f to %.2f, and the validator says %s", 2*i, share, r.Share, r.ParityVerdict)
		}
		share = r.Share
	}
}

func TestHTMLMarksLines(t *testing.T) {
	const own, dead = "    tl.atomic_add(y, tl.cos(tl.max(v) >> tl.min(v)))\n", "    unused = tl.sin(v) * n\n"
	earlier := bundleOf(t, false, tritonImports+kernel(1, 6), "")
	later := bundleOf(t, false, tritonImports+strings.Replace(kernel(1, 6), "    tl.store", dead+own+"    tl.store", 1), "")
	a, _ := Take(earlier)
	b, _ := Take(later)
	var page strings.Builder
	if err := Compare(Entry{Fingerprint: a}, Entry{Fingerprint: b}, Options{}).WriteHTML(&page, Side{"a", earlier.File}, Side{"b", later.File}); err != nil {
		t.Fatal(err)
	}
	for line, want := range map[string]int{"<li class=match>    tl.store": 2, "<li class=match>    i = ": 2, "<li class=idle>    unused": 1, "<li>    tl.atomic_add": 1, "<li>def k1": 2} {
		if got := strings.Count(page.String(), line); got != want {
			t.Errorf("%q is there %d times, want %d", line, got, want)
		}
	}
}
