package ledger_test

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/copydetect"
	"github.com/cacheon-go/cacheon/intake"
	"github.com/cacheon-go/cacheon/intake/internal/sample"
	"github.com/cacheon-go/cacheon/manifest"
)

// A story is a sequence of events in one ledger. Submissions are named by their blocks.
type story struct {
	*fixture
	rules intake.Rules
	ids   map[int64]string
}

func (s *story) send(block int64, author string, b sample.Bundle) {
	s.ids[block] = s.submit(s.rules, b.Request(author, block)).ID
}

func (s *story) result(block int64, results ...intake.Result) {
	s.record(s.rules, s.ids[block], results...)
}

// sendFiles submits a folder, as a download would leave it.
func (s *story) sendFiles(block int64, files fstest.MapFS, hash string) {
	dir := s.t.TempDir()
	if err := os.CopyFS(dir, files); err != nil {
		s.t.Fatal(err)
	}
	s.ids[block] = s.submit(s.rules, intake.Request{Path: dir, Hash: hash, Author: "alice", Arrival: intake.Arrival{Block: block}}).ID
}

// summary lists the dispositions in arrival order, with #block for each ID.
func (s *story) summary() string {
	var lines []string
	for _, sub := range s.list() {
		reason := sub.Reason
		if code, rest, _ := strings.Cut(reason, ":"); code == "fetch" || code == "manifest" || code == "publication_source" {
			reason = code + ":" + strings.SplitN(rest, ":", 2)[0]
		}
		line := fmt.Sprint(sub.Status, " ", sub.Decision, " ", reason)
		if !sub.Charged {
			line += " free"
		}
		lines = append(lines, strings.Join(strings.Fields(line), " "))
	}
	text := strings.Join(lines, "; ")
	for block, id := range s.ids {
		text = strings.NewReplacer(id, fmt.Sprint("#", block), id[:16], fmt.Sprint("#", block)).Replace(text)
	}
	return text
}

// with returns the bundle's files and one more.
func with(b sample.Bundle, name, text string) fstest.MapFS {
	files := b.FS()
	files[name] = &fstest.MapFile{Data: []byte(text)}
	return files
}

func TestDispositions(t *testing.T) {
	var (
		work    = sample.Of(1)
		closed  = sample.Bundle{Works: []int{1}, Slot: "norm.rmsnorm"}
		banned  = sample.Bundle{Works: []int{1}, Extra: "import socket\n"}
		slower  = sample.Fail("candidate_slower")
		pass    = sample.Pass(1, "1.1")
		again   = sample.Pass(2, "1.1")
		promote = intake.Result{Stage: intake.Screen, Decision: intake.Pass}
		allOpen = &catalog.Arena{Name: "open", Model: catalog.DefaultModel, Architecture: "sm90", DType: catalog.BFloat16, WorldSize: 4}
	)
	for _, tt := range []struct {
		name         string
		events       func(*story)
		want, parity string // parity is given where it differs
	}{
		{"queued", func(s *story) { s.send(1, "alice", work) }, "published", ""},
		{"not an archive", func(s *story) {
			path := filepath.Join(s.t.TempDir(), "b.tar.gz")
			os.WriteFile(path, []byte("<html>404</html>"), 0o644)
			s.submit(s.rules, intake.Request{Path: path, Author: "alice"})
		}, "failed FAIL fetch:archive_invalid", ""},
		{"another hash", func(s *story) { s.sendFiles(1, work.FS(), strings.Repeat("a", 64)) }, "failed FAIL fetch:hash_mismatch", ""},
		{"unknown target", func(s *story) { s.send(1, "alice", sample.Bundle{Slot: "norm.layernorm"}) }, "failed FAIL manifest:target_unregistered", ""},
		{"broken manifest for a closed target", func(s *story) {
			files := closed.FS()
			files["manifest.toml"].Data = append([]byte("\ufeff"), files["manifest.toml"].Data...)
			s.sendFiles(1, files, "")
		}, "failed FAIL manifest:manifest_syntax", ""},
		{"parked, then reopened", func(s *story) {
			s.send(1, "alice", closed)
			s.rules.Arena = allOpen
			s.send(2, "alice", closed)
		}, "expired NO_DECISION target_unavailable:norm.rmsnorm free; published", ""},
		{"parked work keeps its priority", func(s *story) {
			s.send(1, "alice", closed)
			s.rules.Arena = allOpen
			s.send(2, "bob", closed)
			s.send(3, "alice", closed)
		}, "expired NO_DECISION target_unavailable:norm.rmsnorm free; failed FAIL copy_of:#1; published",
			"expired NO_DECISION target_unavailable:norm.rmsnorm free; published; failed FAIL copy_of:#2"},
		{"a name that workers may not receive", func(s *story) {
			s.sendFiles(1, with(closed, ".gitignore", ""), "")
			s.sendFiles(2, with(sample.Of(2), ".gitignore", ""), "")
			s.send(3, "bob", sample.Of(2))
		}, "expired NO_DECISION target_unavailable:norm.rmsnorm free; published; failed FAIL copy_of:#2",
			"expired NO_DECISION target_unavailable:norm.rmsnorm free; failed FAIL publication_source:file-name; published"},
		{"the order of names is no fault of the bundle", func(s *story) { s.sendFiles(1, with(work, "k/README", ""), "") }, "published", ""},
		{"CUDA that cannot be checked for copies", func(s *story) {
			files := with(work, "f.cu", "void f() {}}\n")
			files["manifest.toml"].Data = append(files["manifest.toml"].Data, `cuda_sources = ["f.cu"]`...)
			files["rebuild.json"] = &fstest.MapFile{Data: []byte(`{"steps": [{"type": "repo_python", "path": "build_cuda_ext.py"}]}`)}
			s.sendFiles(1, files, "")
		}, "failed FAIL screen_rejected", ""},
		{"a parked copy is not charged", func(s *story) { s.send(1, "alice", work); s.send(2, "bob", closed) },
			"published; expired NO_DECISION target_unavailable:norm.rmsnorm free", ""},

		{"the earliest owner is named", func(s *story) { s.send(1, "alice", work); s.send(2, "bob", work); s.send(3, "carol", work) },
			"published; failed FAIL copy_of:#1; failed FAIL copy_of:#1", ""},
		{"failed work keeps its priority, in any arena", func(s *story) {
			s.send(1, "alice", work)
			s.result(1, slower)
			s.rules.Arena = allOpen
			s.send(2, "bob", work)
		}, "failed FAIL candidate_slower; failed FAIL copy_of:#1", ""},
		{"a copy owns nothing", func(s *story) { s.send(1, "alice", work); s.send(2, "bob", work); s.send(3, "alice", work) },
			"published; failed FAIL copy_of:#1; published", "published; failed FAIL copy_of:#1; failed FAIL copy_of:#2"},
		{"a late original fails a qualified copy", func(s *story) { s.send(2, "bob", work); s.result(2, pass, again); s.send(1, "alice", work) },
			"published; failed FAIL copy_of:#1", "failed FAIL duplicate_of:#2:copy_of:#1; failed FAIL copy_of:#1"},
		{"a late copy_of is not replayed", func(s *story) { s.send(2, "bob", work); s.result(2, promote); s.send(1, "alice", work) },
			"published; failed FAIL copy_of:#1", "failed FAIL duplicate_of:#2:copy_of:#1; failed FAIL copy_of:#1"},
		{"a late original clears its author", func(s *story) { s.send(2, "bob", work); s.send(3, "alice", work); s.send(1, "alice", work) },
			"published; failed FAIL copy_of:#1; published", "published; failed FAIL copy_of:#1; failed FAIL copy_of:#2"},
		{"a copy outranks the scan", func(s *story) { s.send(1, "alice", banned); s.send(2, "bob", banned) },
			"failed FAIL screen_rejected; failed FAIL copy_of:#1", ""},
		{"the validator's published bundle", func(s *story) {
			print := must(copydetect.Take(must(manifest.Load(work.FS()))(s.t)))(s.t)
			s.rules.Copies.References = []copydetect.Entry{{ID: "example", Fingerprint: print}}
			s.send(1, "alice", work)
		}, "published", "failed FAIL copy_of:validator_reference:example"},
		{"the validator's library", func(s *story) {
			library := fstest.MapFS{"moe/gate.py": work.FS()["k.py"]}
			s.rules.Copies.Library = []*copydetect.Code{must(copydetect.LoadCode(library))(s.t)}
			s.send(1, "alice", sample.Of(1, 2))
		}, "failed FAIL copy_of:validator_reference:library-moe-gate.py", ""},

		{"a FAIL replays", func(s *story) {
			s.send(1, "alice", work)
			s.result(1, slower)
			s.send(2, "alice", work)
			s.send(3, "alice", work)
		},
			"failed FAIL candidate_slower; failed FAIL duplicate_of:#1:candidate_slower; failed FAIL duplicate_of:#1:candidate_slower", ""},
		{"a FAIL reaches a waiting twin", func(s *story) { s.send(1, "alice", work); s.send(2, "alice", work); s.result(2, slower) },
			"failed FAIL duplicate_of:#2:candidate_slower; failed FAIL candidate_slower", ""},
		{"a failed scan replays", func(s *story) { s.send(2, "alice", banned); s.send(1, "alice", banned) },
			"failed FAIL screen_rejected; failed FAIL duplicate_of:#1:screen_rejected",
			"failed FAIL duplicate_of:#2:screen_rejected; failed FAIL screen_rejected"},
		{"a failed reproduction replays", func(s *story) { s.send(1, "alice", work); s.result(1, pass, slower); s.send(2, "alice", work) },
			"failed FAIL candidate_slower; failed FAIL duplicate_of:#1:candidate_slower", ""},
		{"one byte draws again", func(s *story) {
			s.send(1, "alice", work)
			s.result(1, slower)
			s.send(2, "alice", sample.Bundle{Works: []int{1}, Label: "2"})
		}, "failed FAIL candidate_slower; published", ""},
		{"another arena draws again", func(s *story) {
			s.send(1, "alice", work)
			s.result(1, slower)
			s.rules.Arena = allOpen
			s.send(2, "alice", work)
		}, "failed FAIL candidate_slower; published", ""},
		{"a pair never replays, and shields later twins", func(s *story) {
			s.send(1, "alice", work)
			s.result(1, pass, again)
			s.send(2, "alice", work)
			s.result(2, slower)
			s.send(3, "alice", work)
		}, "qualified PASS qualified; failed FAIL candidate_slower; published", ""},
		{"a first PASS is exempt", func(s *story) {
			s.send(1, "alice", work)
			s.send(2, "alice", work)
			s.result(1, pass)
			s.result(2, slower)
		},
			"reproduction_pending reproduction_pending; failed FAIL candidate_slower", ""},
		{"a hold is not inherited", func(s *story) {
			s.send(1, "alice", work)
			s.result(1, sample.Undecided(), sample.Undecided(), sample.Undecided())
			s.send(2, "alice", work)
		}, "held qualification_requeue; published", ""},
		{"a FAIL before any screen is not inherited", func(s *story) { s.send(1, "alice", work); s.send(2, "bob", work); s.send(3, "bob", work) },
			"published; failed FAIL copy_of:#1; failed FAIL copy_of:#1", ""},
		{"expiry is not inherited", func(s *story) {
			s.send(1, "alice", work)
			must(s.Expire(s.t.Context(), s.rules, 500_001))(s.t)
			s.send(2, "alice", work)
		}, "expired NO_DECISION finalized_block_sla_expired; published", ""},
	} {
		for _, parity := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s/parity=%v", tt.name, parity), func(t *testing.T) {
				t.Parallel()
				s := &story{newFixture(t), intake.Rules{Parity: parity}, map[int64]string{}}
				tt.events(s)
				want := tt.want
				if parity {
					want = cmp.Or(tt.parity, want)
				}
				if got := s.summary(); got != want {
					t.Errorf("\n got %s\nwant %s", got, want)
				}
			})
		}
	}
}

func TestReplayedNearMissSaysSo(t *testing.T) {
	f, rules := newFixture(t), intake.Rules{}
	miss := intake.Result{Decision: intake.Fail, Reason: "speed_threshold_not_met", Speedup: "1.009", Required: "1.01"}
	f.record(rules, f.submit(rules, sample.Of(1).Request("alice", 0)).ID, miss)
	if s := f.submit(rules, sample.Of(1).Request("alice", 0)); s.Detail != "a near miss: the speedup was 1.009 against a bar of 1.01" {
		t.Errorf("got %+v", s.Disposition)
	}
}
