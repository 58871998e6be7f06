package copydetect

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/copydetect/internal/disguise"
)

func tableOf(t testing.TB, projects ...string) *Table {
	var all []fs.FS
	for _, text := range projects {
		all = append(all, mapFS(map[string]string{"a.py": tritonImports + text, "again.py": tritonImports + text, "bad.py": "def"}))
	}
	table, err := BuildTable(t.Context(), all...)
	if err != nil {
		t.Fatal(err)
	}
	return table
}

func TestTableCountsProjects(t *testing.T) {
	a, b, c := kernel(1, 6), kernel(2, 6), kernel(3, 6)
	data, _ := tableOf(t, a+b+c, b+c, c, c, c).MarshalBinary()
	var table Table
	if err := table.UnmarshalBinary(data); err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]int{a: 1, b: 2, c: mostHeld, kernel(4, 6): 0} {
		steps := printOf(t, false, tritonImports+text, "").readings[normal].defs[0].Steps
		least := slices.MinFunc(steps, func(a, b uint32) int { return table.holders(a) - table.holders(b) })
		if got := table.holders(least); got != want {
			t.Errorf("the rarest step of a kernel is in %d projects, want %d", got, want)
		}
	}
	if _, err := BuildTable(t.Context(), mapFS(map[string]string{"bad.py": "def"})); err == nil {
		t.Error("built a table from nothing")
	}
}

func TestTablesMakeCodePublic(t *testing.T) {
	stock := kernel(1, 40)
	grown := func(seed uint64, statements int) *Fingerprint {
		_, own, _ := strings.Cut(kernel(seed, statements), "mask=i < n)\n")
		return printOf(t, false, tritonImports+stock+own, "")
	}
	public := Options{Tables: []*Table{nil, tableOf(t, stock)}}
	for _, c := range []struct {
		name           string
		earlier, later *Fingerprint
		opts           Options
		copied         bool
	}{
		{"with no table", grown(2, 8), grown(3, 8), Options{}, true},
		{"grown in two ways", grown(2, 8), grown(3, 8), public, false},
		{"grown a little, and as it comes", grown(2, 3), grown(3, 0), public, false},
		{"another release of it", grown(2, 1), grown(2, 1), public, false},
		{"the growth copied", grown(2, 12), grown(2, 12), public, true},
	} {
		if r := Compare(Entry{Fingerprint: c.earlier}, Entry{Fingerprint: c.later}, c.opts); (r.Verdict == Copy) != c.copied {
			t.Errorf("%s: %s %v", c.name, r.Verdict, r.Matches)
		}
	}
}

func TestBuiltinTable(t *testing.T) {
	table, rng, known := builtinTable(), rand.New(rand.NewPCG(1, 1)), 0
	for range 100_000 {
		known += min(table.holders(rng.Uint32()), 1)
	}
	// A step takes under 11 bits, and a random one is known as often as the keys are in use.
	if expected := 100_000 * float64(table.Len()) / (1 << keyBits); table.Len() < 500_000 || len(builtinData) > min(3<<20, 11*table.Len()/8) || float64(known) > 1.2*expected {
		t.Errorf("%d steps in %d bytes, and %d of 100,000 random ones are known", table.Len(), len(builtinData), known)
	}
}

func FuzzTable(f *testing.F) {
	data, _ := tableOf(f, kernel(1, 2)).MarshalBinary()
	f.Add(data[:len(data)-4])
	f.Add(data[:len(data)-9])
	f.Fuzz(func(t *testing.T, body []byte) {
		var table, again Table
		if table.UnmarshalBinary(binary.LittleEndian.AppendUint32(slices.Clone(body), crc32.ChecksumIEEE(body))) != nil {
			return
		}
		data, _ := table.MarshalBinary()
		if err := again.UnmarshalBinary(data); err != nil || !slices.Equal(table.entries, again.entries) {
			t.Error("it does not load again:", err)
		}
		for _, e := range table.entries {
			if table.holders(e>>countBits) == 0 {
				t.Fatalf("entry %x is not found", e)
			}
		}
	})
}

// A later release of a public library has headers that the table lacks.
func TestVendoredLibrary(t *testing.T) {
	function := func(seed uint64, qualifier string) string {
		rng, text := rand.New(rand.NewPCG(seed, 4)), fmt.Sprintf("%s void f%d(float* p, float a, float b) {\n", qualifier, seed)
		for range 20 {
			text += "  p[0] = a = expf(a) - " + disguise.Arithmetic(rng, 3, "a", "b", "p[1]") + ";\n"
		}
		return text + "}\n"
	}
	library := map[string]string{}
	for i := range uint64(12) {
		library[fmt.Sprintf("lib/h%d.cuh", i)] = function(i, "__device__")
	}
	table, err := BuildTable(t.Context(), mapFS(library))
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		path, qualifier string
		want            Verdict
	}{
		{"lib/new.cuh", "__device__", Clean},
		{"lib/new/new.cuh", "__device__", Clean},
		{"mine.cuh", "__device__", Copy},
		{"lib/mine.cu", "__device__", Copy},
		{"lib/mine.cuh", "__global__", Copy},
	} {
		files := maps.Clone(library)
		files[c.path] = function(99, c.qualifier)
		e := Entry{Fingerprint: loadCode(t, mapFS(files))[0].Fingerprint()}
		if r := Compare(e, e, Options{Tables: []*Table{table}}); r.Verdict != c.want || (r.Work.Public == 1) != (c.want == Clean) {
			t.Errorf("%s: %s (%s), want %s", c.path, r.Verdict, r.Work, c.want)
		}
	}
}
