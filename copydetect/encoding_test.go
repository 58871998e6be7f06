package copydetect

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/internal/testing/casefile"
	"github.com/google/go-cmp/cmp"
)

// storedCases returns the pairs whose earlier bundles are in the stored indexes.
func storedCases(t *testing.T) (earlier, later []Entry) {
	for _, name := range []string{"rms-combined", "moe-combined", "cuda-rms-combined"} {
		c := casefile.Read(t, "testdata/copies/"+name+".txtar")
		earlier, later = append(earlier, Entry{ID: name, Author: "alice", Fingerprint: take(t, c.Sub("a"))}), append(later, Entry{Fingerprint: take(t, c.Sub("b"))})
	}
	return earlier, later
}

// The first release wrote index-v1.jsonl. Never write it again.
func TestVersion1StillCatchesCopies(t *testing.T) {
	earlier, later := storedCases(t)
	stored, err := os.ReadFile("testdata/index-v1.jsonl")
	loaded, loadErr := LoadIndex(bytes.NewReader(stored), Options{})
	if err := errors.Join(err, loadErr); err != nil {
		t.Fatal(err)
	}
	var saved bytes.Buffer
	if err := loaded.Save(&saved); err != nil {
		t.Fatal(err)
	}
	if want := bytes.Replace(stored, []byte(`"version":1`), []byte(`"version":3`), 1); !bytes.Equal(want, saved.Bytes()) {
		t.Error("saving it again changes its entries")
	}
	for i, e := range later {
		if r := loaded.Check(e); r.Reason != "copy_of:"+earlier[i].ID {
			t.Errorf("%s: %s %v", earlier[i].ID, r.Reason, r.Matches)
		}
		// A ledger pins its references by these bytes.
		if !bytes.Equal(earlier[i].Fingerprint.Identity(), loaded.entries[i].Fingerprint.Identity()) {
			t.Errorf("the literal reading of %s has moved", earlier[i].ID)
		}
	}
}

// The normal reading of index-v2.jsonl has other hashes. Never write it again.
func TestVersion2StillCatchesCopies(t *testing.T) {
	earlier, later := storedCases(t)
	stored, err := os.ReadFile("testdata/index-v2.jsonl")
	loaded, loadErr := LoadIndex(bytes.NewReader(stored), Options{})
	if err := errors.Join(err, loadErr); err != nil {
		t.Fatal(err)
	}
	for i, e := range later {
		if r := loaded.Check(e); r.Reason != "copy_of:"+earlier[i].ID {
			t.Errorf("%s: %s %v", earlier[i].ID, r.Reason, r.Matches)
		}
	}
}

// TestVersion3 fails if the encoding or any hash moves: stored fingerprints and the built-in
// table would then match nothing, so such a change needs a new format version.
func TestVersion3(t *testing.T) {
	earlier, later := storedCases(t)
	ix := indexOf(t, Options{}, earlier...)
	var saved bytes.Buffer
	if err := ix.Save(&saved); err != nil {
		t.Fatal(err)
	}
	stored, err := os.ReadFile("testdata/index-v3.jsonl")
	if err != nil || !bytes.Equal(stored, saved.Bytes()) {
		t.Fatalf("the index differs from version 3 (%v):\n%s", err, &saved)
	}
	loaded, err := LoadIndex(bytes.NewReader(stored), Options{})
	if err != nil {
		t.Fatal(err)
	}
	for _, e := range later {
		if diff := cmp.Diff(ix.Check(e), loaded.Check(e)); diff != "" {
			t.Error(diff)
		}
	}

	lines := bytes.SplitAfter(stored, []byte("\n"))
	for name, data := range map[string][]byte{"empty": nil, "cut short": slices.Concat(lines[:3]...), "headless": slices.Concat(lines[1:]...), "too long": slices.Concat(stored, lines[1])} {
		if _, err := LoadIndex(bytes.NewReader(data), Options{}); err == nil {
			t.Errorf("loaded an index that is %s", name)
		}
	}
	if _, err := LoadIndex(bytes.NewReader(bytes.Replace(stored, []byte(`"version":3`), []byte(`"version":4`), 1)), Options{}); !errors.Is(err, ErrVersion) {
		t.Errorf("version 4: %v", err)
	}
}

func TestStoredFingerprint(t *testing.T) {
	data, err := os.ReadFile("testdata/fingerprint-v1.bin")
	var stored Fingerprint
	if err := errors.Join(err, stored.UnmarshalBinary(data)); err != nil {
		t.Fatal(err)
	}
	c := casefile.Read(t, "testdata/copies/rms-combined.txtar")
	later := Entry{ID: "b", Fingerprint: take(t, c.Sub("b"))}
	if r := Compare(Entry{ID: "a", Fingerprint: &stored}, later, Options{}); r.Verdict != Copy || r.Share != 1 {
		t.Errorf("%s with share %.2f", r.Verdict, r.Share)
	}
}

func TestDamagedFingerprint(t *testing.T) {
	data, _ := kernels(t, "A").MarshalBinary()
	for i := range data {
		flipped := slices.Clone(data)
		flipped[i] ^= 4
		var p Fingerprint
		if err := p.UnmarshalBinary(flipped); err == nil || errors.Is(err, ErrVersion) != (i == len(printMagic)) || p.UnmarshalBinary(data[:i]) == nil {
			t.Fatalf("damage at byte %d: %v", i, err)
		}
	}
}

func FuzzUnmarshal(f *testing.F) {
	good := kernels(f, "AB")
	data, _ := good.MarshalBinary()
	f.Add(data[:len(data)-4])
	f.Fuzz(func(t *testing.T, body []byte) {
		var p, q Fingerprint
		if p.UnmarshalBinary(binary.LittleEndian.AppendUint32(slices.Clone(body), crc32.ChecksumIEEE(body))) != nil {
			return
		}
		again, _ := p.MarshalBinary()
		if err := q.UnmarshalBinary(again); err != nil {
			t.Fatal(err)
		}
		Compare(Entry{Fingerprint: &p}, Entry{Fingerprint: good}, Options{})
		Compare(Entry{Fingerprint: good}, Entry{Fingerprint: &p}, Options{})
	})
}

func FuzzLoadIndex(f *testing.F) {
	stored, err := os.ReadFile("testdata/index-v1.jsonl")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(stored)
	f.Fuzz(func(t *testing.T, data []byte) {
		ix, err := LoadIndex(bytes.NewReader(data), Options{})
		if err != nil {
			return
		}
		var saved bytes.Buffer
		if err := ix.Save(&saved); err != nil {
			t.Fatal(err)
		}
		if again, err := LoadIndex(&saved, Options{}); err != nil || again.Len() != ix.Len() {
			t.Errorf("an index of %d entries does not load again: %v", ix.Len(), err)
		}
	})
}

// FuzzTake reaches the data flow and the validator's rule for Python.
func FuzzTake(f *testing.F) {
	f.Add(tritonImports + kernel(1, 2))
	f.Add("class A(B):\n  async def f(s, *a, k=1, **w):\n    match a:\n      case [x, *_] if x: del s.y[1:]\n    with g() as (p, q): return [lambda: f'{i!r:{k}}' for i in p]\n    try: yield (z := -k ** 2)\n    except* E as e: raise\n")
	f.Fuzz(func(t *testing.T, source string) {
		p, err := Take(bundleOf(t, false, source, ""))
		if err != nil {
			return
		}
		data, _ := p.MarshalBinary()
		if err := new(Fingerprint).UnmarshalBinary(data); err != nil {
			t.Error(err)
		}
	})
}

// Format 1 read __ldg as a cast, in a helper too.
func TestFetchesKeepTheirFirstReading(t *testing.T) {
	read := func(element string) definition {
		return printOf(t, true, "__device__ float at(float* p, int i) { return "+element+"; }\n"+
			"__global__ void k(float* p, int n) { p[n * n] = expf(at(p, n / threadIdx.x) * n) - p[n]; }", "").readings[literal].defs[1]
	}
	if plain, fetched := read("p[(i * i + i) % (i - 3)]"), read("__ldg(&p[(i * i + i) % (i - 3)])"); plain.Linked == nil || !slices.Equal(plain.Linked, fetched.Linked) {
		t.Errorf("the linked steps are %v, and %v with __ldg", plain.Linked, fetched.Linked)
	}
}

// Format 1 did not count __ldg against the allowance for inlining, which this file uses up.
func TestFetchesCostNoInlining(t *testing.T) {
	const kernels = 100
	inlined := func(element string) (n int) {
		text := "__device__ float sum(float* p, int i) { float v = 0; " + strings.Repeat("v += "+element+"; i *= i; ", 40) + "return v; }\n"
		for i := range kernels {
			text += fmt.Sprintf("__global__ void k%d(float* p, int n) { p[n * n] = expf(sum(p, n / threadIdx.x) * n); }\n", i)
		}
		for _, d := range printOf(t, true, text, "").readings[literal].defs {
			if d.Linked != nil {
				n++
			}
		}
		return n
	}
	if plain, fetched := inlined("p[i]"), inlined("__ldg(&p[i])"); plain != fetched || plain == 0 || plain >= kernels {
		t.Errorf("the helper is inlined in %d functions, and in %d with __ldg", plain, fetched)
	}
}
