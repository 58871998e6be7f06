package calibrate

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/testing/gputest"
	"github.com/cacheon-go/cacheon/internal/testing/sweep"
	"github.com/cacheon-go/cacheon/internal/testing/torchtest"
	"github.com/cacheon-go/cacheon/manifest"
	starters "github.com/cacheon-go/cacheon/starter"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/reference"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A starter is the files of a target's starter, of which one is Python.
type starter struct {
	files fstest.MapFS
	path  string
}

func loadStarter(target string) starter {
	s, fsys := starter{files: fstest.MapFS{}}, must(starters.For(target))
	for _, name := range append(must(fs.Glob(fsys, "*/*")), "manifest.toml") {
		s.files[name] = &fstest.MapFile{Data: must(fs.ReadFile(fsys, name))}
		if path.Ext(name) == ".py" {
			s.path = name
		}
	}
	return s
}

func (s starter) source() string { return string(s.files[s.path].Data) }

// withoutHostReads returns source with entries that refuse, even on the CPU, to do
// what would break the capture of a graph.
func (s starter) withoutHostReads(source string) string {
	source += string(must(os.ReadFile("testdata/no_host_reads.py")))
	for _, row := range must(manifest.Load(s.files)).Rows() {
		source += fmt.Sprintf("\n%[1]s = without_host_reads(%[1]s)\n", row.Entry)
	}
	return source
}

func TestHostReadsAreRefused(t *testing.T) {
	s := loadStarter("norm.rmsnorm")
	source := s.withoutHostReads(strings.Replace(s.source(), "+ eps", "+ eps + 0 * weight[0].item()", 1))
	if r := s.run(t, source, false, verify.Options{Device: verify.CPU, Case: "plain"})[0]; !strings.Contains(fmt.Sprint(r.Problems), "item cannot be captured") {
		t.Errorf("%s: %v", r.Outcome, r.Problems)
	}
}

// run verifies each row of the starter with another source. Unless full, the
// validator's shapes are cut to the first two, and the model's layer is made small.
func (s starter) run(t *testing.T, source string, full bool, opts verify.Options) []*verify.Report {
	t.Helper()
	files := fstest.MapFS{}
	for name, f := range s.files {
		files[name] = f
	}
	files[s.path] = &fstest.MapFile{Data: []byte(source)}
	b := must(manifest.Load(files))
	var reports []*verify.Report
	for _, row := range b.Rows() {
		slot, _ := catalog.Default().Slot(row.Slot)
		def := must(reference.For(slot, opts.Model))
		if def.DTypes != nil && opts.DType != "" && !slices.Contains(def.DTypes, opts.DType) {
			continue
		}
		// The open probes are calibrated too, and need not wait for a strict run.
		extra := def.Extra
		def.Extra = func(cfg reference.Config) []reference.Probe {
			probes := extra(cfg)
			for i := range probes {
				probes[i].Open = probes[i].Open && probes[i].Large
			}
			return probes
		}
		if !full {
			def.Shapes = def.Shapes[:2]
			for i, shape := range def.Shapes {
				if def.Profile != "" {
					def.Shapes[i] = shape.With("num_experts", 17).With("hidden", 768).With("inter", 256)
				} else if shape.Has("context") {
					def.Shapes[i] = shape.With("batch", 2+i)
				}
			}
		}
		opts.Row, opts.Definitions = &row, []*reference.Definition{def}
		r, err := verify.Run(t.Context(), slot, torchtest.Pool(t).Kernel(b, row), opts)
		if err != nil {
			t.Fatal(err)
		}
		reports = append(reports, r)
	}
	return reports
}

// mustPass fails the test for a warning and for each case that does not pass, open probes included,
// and returns the largest share of an allowance that any used.
func mustPass(t *testing.T, reports []*verify.Report) (share float64, where string) {
	t.Helper()
	for _, r := range reports {
		row := r.Rows[0]
		if !r.Outcome.Passed() || len(r.Problems) > 0 || len(row.Probes) == 0 {
			t.Errorf("%s, %s, seed %d: %s after %d probes: %v", row.Slot, row.DType, r.Seed, r.Outcome, len(row.Probes), row.Problems)
		}
		if row.Machine.Graphs && row.Graph != verify.GraphsVerified {
			t.Errorf("%s: graph=%s", row.Slot, row.Graph)
		}
		for _, c := range slices.Concat(row.Cases, row.Probes) {
			if c.Outcome == verify.Fail {
				t.Errorf("%s, seed %d, %s: %s", row.DType, r.Seed, c.Name, c.Detail)
			}
			if c.Bound != nil && float64(c.Bound.Score) > share {
				share, where = float64(c.Bound.Score), fmt.Sprint(row.DType, " ", c.Name, " ", c.Shape)
			}
		}
	}
	return share, where
}

func TestStartersPass(t *testing.T) {
	testStarters(t, sweep.Long(), func(string) verify.Options { return verify.Options{Device: verify.CPU} })
}

func TestStartersPassOnEverySeed(t *testing.T) {
	sweep.OnlyLong(t)
	for _, seed := range sweep.Seeds(t, 20) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			testStarters(t, false, func(string) verify.Options { return verify.Options{Device: verify.CPU, Seed: 100 + seed} })
		})
	}
}

func TestGPUStartersPassInGraphs(t *testing.T) {
	gputest.Require(t)
	testStarters(t, true, func(target string) verify.Options {
		// One rank needs one GPU, and still goes through NCCL and graphs.
		return verify.Options{Device: verify.CUDA, WorldSize: 1, Large: target == "attention.decode" || target == "activation.silu_and_mul"}
	})
}

func testStarters(t *testing.T, full bool, options func(target string) verify.Options) {
	for _, target := range starters.Targets() {
		for _, model := range []string{"", catalog.DefaultModel} {
			if model != "" && !must(catalog.ProfileOf(model)).Changes(target) {
				continue
			}
			t.Run(path.Join(target, model), func(t *testing.T) {
				s, opts := loadStarter(target), options(target)
				source := s.source()
				if opts.Model = model; opts.Device == verify.CUDA {
					t.Parallel()
				} else {
					source = s.withoutHostReads(source)
				}
				share, where := mustPass(t, s.run(t, source, full, opts))
				t.Logf("uses %.2f of an allowance, in %s", share, where)
			})
		}
	}
}
