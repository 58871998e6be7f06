package copydetect

import (
	"cmp"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/copydetect/internal/disguise"
	"github.com/cacheon-go/cacheon/copydetect/internal/flow"
	"github.com/cacheon-go/cacheon/internal/text/pyast"
)

// A sample is a file of a public kernel library.
type sample struct {
	path, project, text string
	cuda                bool
	print               *Fingerprint
}

// corpus reads the folder that CACHEON_CORPUS names, which holds one folder for
// each project. It takes every file with a Triton or CUDA kernel in it.
func corpus(t testing.TB) (samples []sample) {
	dir := os.Getenv("CACHEON_CORPUS")
	if dir == "" {
		t.Skip("CACHEON_CORPUS is not set")
	}
	fsys := os.DirFS(dir)
	err := fs.WalkDir(fsys, ".", func(name string, d fs.DirEntry, err error) error {
		ext := path.Ext(name)
		if err != nil || d.IsDir() || ext != ".py" && ext != ".cu" && ext != ".cuh" {
			return err
		}
		data, err := fs.ReadFile(fsys, name)
		s := sample{path: name, text: string(data), cuda: ext != ".py"}
		s.project, _, _ = strings.Cut(name, "/")
		if s.cuda && strings.Contains(s.text, "__global__") || strings.Contains(s.text, "triton.jit") && strings.Contains(s.text, "tl.store(") {
			if s.print, err = Take(bundleOf(t, s.cuda, s.text, "")); err != nil {
				t.Logf("left out: %s: %v", name, err)
				return nil
			}
			// A file has no entry of its own, so all of it is in use.
			for i := range s.print.readings[normal].defs {
				s.print.readings[normal].defs[i].unreached = false
			}
			samples = append(samples, s)
		}
		return err
	})
	if err != nil || len(samples) == 0 {
		t.Fatal("no kernel files: ", err)
	}
	return samples
}

// caught reports the verdict of an index, which is the harder test: it must find its candidate first.
func caught(t testing.TB, earlier, later *Fingerprint) Report {
	ix := NewIndex(Options{})
	if err := ix.Add(Entry{ID: "earlier", Fingerprint: earlier}); err != nil {
		t.Fatal(err)
	}
	return ix.Check(Entry{Fingerprint: later})
}

// TestCorpusDisguises holds the files whose exact copy is caught to the target. The others are
// public or too plain to own.
func TestCorpusDisguises(t *testing.T) {
	type count struct{ files, ours, reversed, validator int }
	counts := map[string]*count{}
	for i, s := range corpus(t) {
		if caught(t, s.print, s.print).Verdict != Copy {
			continue
		}
		for _, d := range slices.Concat(disguises(s.cuda), disguise.Restructuring(s.cuda)) {
			main, part := d.Apply(s.text, rand.New(rand.NewPCG(uint64(i), 2)))
			later, name := printOf(t, s.cuda, main, part), map[bool]string{true: "cuda ", false: "python "}[s.cuda]+d.Name
			c := cmp.Or(counts[name], &count{})
			counts[name] = c
			r := caught(t, s.print, later)
			if c.files++; r.Verdict == Copy {
				c.ours++
			} else if name == "cuda combined" || name == "python combined" {
				t.Logf("escapes: %s, %s %v", s.path, r.Verdict, r.Matches)
			}
			if r.ParityVerdict == Copy {
				c.validator++
			}
			if caught(t, later, s.print).Verdict == Copy {
				c.reversed++
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		c := counts[name]
		t.Logf("%-34s %d of %d caught; %d with the disguise first; %d by the validator's rule", name, c.ours, c.files, c.reversed, c.validator)
		if 100*c.ours < 98*c.files {
			t.Errorf("%s: under 98%% caught", name)
		}
	}
}

// TestCorpusOneKernel takes the largest kernel out of each Python file that has several.
func TestCorpusOneKernel(t *testing.T) {
	files, found := 0, 0
	for i, s := range corpus(t) {
		kernels := slices.DeleteFunc(slices.Clone(s.print.readings[literal].defs), func(d definition) bool { return d.Role != flow.Kernel })
		if s.cuda || len(kernels) < 2 {
			continue
		}
		k := slices.MaxFunc(kernels, func(a, b definition) int { return len(a.Steps) - len(b.Steps) })
		text := "import triton\nimport triton.language as tl\n" + strings.Join(strings.Split(s.text, "\n")[k.First-1:k.Last], "\n")
		if _, err := pyast.Parse([]byte(text)); err != nil {
			continue // a nested kernel
		}
		all := disguises(false)
		main, part := all[len(all)-1].Apply(text, rand.New(rand.NewPCG(uint64(i), 3)))
		if files++; caught(t, s.print, printOf(t, false, main, part)).Verdict == Copy {
			found++
		}
	}
	t.Logf("%d of %d caught", found, files)
}

// TestCorpusPairs compares every file with those of the other projects, both ways round, and
// lists the copies for a person to read.
func TestCorpusPairs(t *testing.T) {
	var entries []Entry
	sizes := map[string]int{}
	for _, s := range corpus(t) {
		entries, sizes[s.project] = append(entries, Entry{ID: s.path, Author: s.project, Fingerprint: s.print}), sizes[s.project]+1
	}
	rel, err := Survey(t.Context(), entries, Options{})
	if err != nil {
		t.Fatal(err)
	}
	pairs, counts := len(entries)*len(entries), map[Verdict]int{}
	for _, n := range sizes {
		pairs -= n * n
	}
	for _, p := range rel.Pairs {
		if counts[p.Verdict]++; p.Verdict == Copy {
			t.Logf("copy: %s in %s: %v", p.Earlier, p.Later, p.Matches[:min(len(p.Matches), 3)])
		}
	}
	t.Logf("%d files, %d pairs between projects: %d copies, %d advisory", len(entries), pairs/2, counts[Copy], counts[Advisory])
}
