package copydetect_test

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"testing/fstest"

	"github.com/cacheon-go/cacheon/copydetect"
	"github.com/cacheon-go/cacheon/manifest"
)

// original is an RMSNorm that rescales each row first. The plain one is too common to own.
const original = `import triton
import triton.language as tl

@triton.jit
def norm(src, gain, dst, n_rows, width, eps, ROWS: tl.constexpr, TILE: tl.constexpr):
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    cols = tl.arange(0, TILE)
    live = (rows[:, None] < n_rows) & (cols[None, :] < width)
    at = rows[:, None] * width + cols[None, :]
    g = tl.load(gain + cols, mask=cols < width)
    vals = tl.load(src + at, mask=live)
    peak = tl.exp2(tl.ceil(tl.log2(tl.max(tl.abs(vals), axis=1) + eps)))
    vals = vals / peak[:, None]
    power = tl.sum(vals * vals, axis=1) / width + eps / (peak * peak)
    tl.store(dst + at, vals * tl.rsqrt(power)[:, None] * g[None, :], mask=live)
`

const disguised = `import triton, triton.language as T

@triton.jit
def mine(x, w, y, m, n, e, A: T.constexpr, B: T.constexpr):
    j = T.arange(0, B)
    unused = n * 3
    i = T.arange(0, A) + A * T.program_id(0)
    ok = (n > j[None, :]) & (m > i[:, None])
    v = T.load(x + (n * i[:, None] + j[None, :]), ok)
    top = T.exp2(T.ceil(T.log2(e + T.abs(v).max(1))))
    v *= 1.0 / top[:, None]
    scale = 1.0 / T.sqrt(e / (top * top) + (v * v).sum(1) / n)
    T.store(y + (n * i[:, None] + j[None, :]), v * scale[:, None] * T.load(w + j, j < n)[None, :], ok)
`

// fingerprint takes the fingerprint of a bundle with one source file.
func fingerprint(source string) *copydetect.Fingerprint {
	bundle, err := manifest.Load(fstest.MapFS{
		"op.py": {Data: []byte(source)},
		"manifest.toml": {Data: []byte(`bundle_id = "example"
abi_version = "cacheon-op-abi-v0"
ops = [{slot = "norm.rmsnorm", source = "op.py", entry = "run"}]`)},
	})
	if err != nil {
		log.Fatal(err)
	}
	print, err := copydetect.Take(bundle)
	if err != nil {
		log.Fatal(err)
	}
	return print
}

func Example() {
	ix := copydetect.NewIndex(copydetect.Options{})
	if err := ix.Add(copydetect.Entry{ID: "a1", Author: "alice", Fingerprint: fingerprint(original)}); err != nil {
		log.Fatal(err)
	}
	r := ix.Check(copydetect.Entry{Author: "bob", Fingerprint: fingerprint(disguised)})
	fmt.Println(r.Reason, "- the validator says", r.ParityVerdict)
	fmt.Println(r.Matches[0].Earlier, r.Matches[0].Later)
	// Output:
	// copy_of:a1 - the validator says clean
	// {op.py norm 4 15} {op.py mine 3 13}
}

// Both bundles hold a public starter. The validator fails the second all the same.
func ExampleCompare() {
	starter, err := copydetect.LoadCode(fstest.MapFS{"starter.py": {Data: []byte(original)}})
	if err != nil {
		log.Fatal(err)
	}
	first, second := copydetect.Entry{ID: "a1", Fingerprint: fingerprint(original)}, copydetect.Entry{Fingerprint: fingerprint(original)}
	r := copydetect.Compare(first, second, copydetect.Options{Public: []*copydetect.Code{starter}})
	fmt.Println(r.Verdict, r.ParityReason, r.Problems[0].Code)
	// Output: clean copy_of:a1 validator_copy
}

func ExampleIndex_Save() {
	ix := copydetect.NewIndex(copydetect.Options{})
	if err := ix.Add(copydetect.Entry{ID: "a1", Fingerprint: fingerprint(original)}); err != nil {
		log.Fatal(err)
	}
	var file bytes.Buffer
	if err := ix.Save(&file); err != nil {
		log.Fatal(err)
	}
	loaded, err := copydetect.LoadIndex(&file, copydetect.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(loaded.Check(copydetect.Entry{Fingerprint: fingerprint(disguised)}).Reason)
	// Output: copy_of:a1
}

// A map stands in for a table of (key, row).
func ExampleFingerprint_Candidates() {
	table := map[int64][]int64{}
	for _, key := range fingerprint(original).Keys() {
		table[key] = append(table[key], 7)
	}
	rows, err := fingerprint(disguised).Candidates(func(key int64, limit int) ([]int64, error) {
		return table[key][:min(limit, len(table[key]))], nil
	})
	fmt.Println(rows, err)
	// Output: [7] <nil>
}

func ExampleSurvey() {
	rel, err := copydetect.Survey(context.Background(), []copydetect.Entry{
		{ID: "a", Fingerprint: fingerprint(original)},
		{ID: "b", Fingerprint: fingerprint("def run(x, out): out.copy_(x)")},
		{ID: "c", Fingerprint: fingerprint(disguised)},
	}, copydetect.Options{})
	fmt.Println(rel.Families, err)
	// Output: [[a c]] <nil>
}
