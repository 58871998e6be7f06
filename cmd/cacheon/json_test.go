package main

import (
	"encoding/json"
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/starter"
)

// TestJSONKeys holds each command to the keys and the exit status that scripts rely on.
func TestJSONKeys(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("CACHEON_PYTHON", "absent")
	for _, dir := range []string{"good", "bad"} {
		if _, err := starter.Write(dir, mustStarter(t, "activation.silu_and_mul")); err != nil {
			t.Fatal(err)
		}
	}
	for _, name := range []string{"bad/manifest.toml", "cut.tar.gz"} {
		if err := os.WriteFile(name, []byte("[["), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	const (
		problems   = " problems.0.severity problems.0.code problems.0.message problems.0.path problems.0.line"
		resolution = "ok target mode members features problems"
		verified   = "outcome parity_outcome seed rows problems"
		gates      = "ok gates.0.name gates.0.status gates.0.problems"
		submission = "id status decision reason charged"
	)
	for _, tt := range []struct {
		line   string
		status int
		keys   string
	}{
		{"slots", 0, "slots.0.id slots.0.kind slots.0.signature"},
		{"targets", 0, "catalog_digest targets.0.id targets.0.mode targets.0.members targets.0.spec_digest targets.0.available"},
		{"pack good -o good.tar.gz", 0, "hash"},
		{"pack cut.tar.gz -o other.tar.gz", 2, "hash" + problems},
		{"hash good.tar.gz", 0, "hash"},
		{"hash cut.tar.gz", 2, "hash" + problems},
		{"resolve good.tar.gz", 0, resolution},
		{"resolve bad", 2, resolution + problems},
		{"route --slot activation.silu_and_mul good.tar.gz --call {}", 0, "variant"},
		{"route bad", 2, "variant"},
		{"scan good.tar.gz", 0, "verdict findings"},
		{"scan bad", 2, "verdict findings.0.kind" + strings.ReplaceAll(problems, "problems", "findings")},
		{"verify good.tar.gz --device cpu --dtype float32 --seed 1 --world-size 2 --tp-size 2 --model MiniMax-M3 --timeout 1m", 1, verified},
		{"verify bad", 2, verified + problems},
		{"compile good.tar.gz --arch sm90", 0, "ok problems"},
		{"compile bad", 2, "ok" + problems},
		{"compare good good.tar.gz --public good --html page.html", 0, "verdict parity_verdict reason matches"},
		{"bracket --baseline 100,100.4 --candidate 103 --schedule v8 --min-margin 0.01 --k 2 --max-noise 0.02", 0, "speedup noise required decision reason read_again"},
		{"bracket --baseline 0 --candidate 1", 2, "error"},
		{"bench good.tar.gz --baseline good --share 0.1 --device cpu", 1, "shapes"},
		{"check good.tar.gz", 1, gates},
		{"check bad", 2, gates},
		{"intake submit good.tar.gz --ledger l.db --author alice", 0, submission},
		{"intake submit bad --ledger l.db --author alice", 2, submission},
		{"intake list --ledger l.db", 0, "submissions.1." + strings.ReplaceAll(submission, " ", " submissions.1.")},
		{"resolve nowhere", 1, "error"},
		{"verify nowhere", 1, "error " + verified},
		{"check good --arena nowhere", 1, "ok error"},
	} {
		var stdout, stderr strings.Builder
		status := run(t.Context(), append(strings.Fields(tt.line), "--json"), nil, &stdout, &stderr)
		var object map[string]any
		if err := json.Unmarshal([]byte(stdout.String()), &object); err != nil || strings.Count(stdout.String(), "\n") != 1 || status != tt.status {
			t.Errorf("%s: status %d, want %d, and one line of JSON:\n%s%s", tt.line, status, tt.status, &stdout, &stderr)
		}
		for path := range strings.FieldsSeq(tt.keys) {
			if _, found := valueAt(object, path); !found {
				t.Errorf("%s: no %s in %s", tt.line, path, &stdout)
			}
		}
	}
}

func mustStarter(t *testing.T, target string) fs.FS {
	t.Helper()
	files, err := starter.For(target)
	if err != nil {
		t.Fatal(err)
	}
	return files
}
