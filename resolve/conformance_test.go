package resolve_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/testing/casefile"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/resolve"
	"github.com/google/go-cmp/cmp"
)

// judge returns a bundle's outcome under the keys of a case's header, and its problems.
func judge(t testing.TB, fsys fs.FS, parity bool) (map[string]string, problem.List) {
	t.Helper()
	return judgeUnder(t, fsys, nil, parity)
}

func judgeUnder(t testing.TB, fsys fs.FS, rules *catalog.Catalog, parity bool) (map[string]string, problem.List) {
	t.Helper()
	got := map[string]string{}
	refused := func(stage string, err error) (map[string]string, problem.List) {
		list, ok := errors.AsType[problem.List](err)
		if !ok {
			t.Fatal(err)
		}
		var codes []string
		for _, p := range list.Errors() {
			codes = append(codes, p.Code)
		}
		slices.Sort(codes)
		got[stage], got["code"] = "refused", strings.Join(slices.Compact(codes), " ")
		return got, list
	}
	tree, err := manifest.LoadTree(fsys)
	if err != nil {
		return refused("load", err)
	}
	got["hash"] = tree.Hash()
	b, err := manifest.New(tree, manifest.Options{Catalog: rules, Parity: parity})
	if err != nil {
		return refused("load", err)
	}
	got["load"] = "ok"
	r, err := resolve.Bundle(b, resolve.Options{Parity: parity})
	if err != nil {
		return refused("resolve", err)
	}
	got["resolve"], got["target"], got["members"] = "ok", r.Target, strings.Join(r.Members, " ")
	got["features"] = strings.Trim(fmt.Sprint(r.Features), "[]")
	if r.Arena != "" {
		got["arena"] = r.Arena
	}
	return got, r.Problems
}

func TestLiveCases(t *testing.T) {
	for _, c := range casefile.Glob(t, "testdata/live/*.txtar") {
		delete(c.Header, "unsettled")
		for _, rules := range []*catalog.Catalog{catalog.Current(), nil} {
			if rules == nil && c.Name == "august-target" {
				continue // its own names choose the rules under which it resolves
			}
			for _, parity := range []bool{true, false} {
				got, list := judgeUnder(t, c.FS(), rules, parity)
				if diff := cmp.Diff(c.Header, got); diff != "" {
					t.Errorf("%s, pinned %v, parity %v (-want +got):\n%s\n%v", c.Name, rules != nil, parity, diff, list)
				}
			}
		}
	}
}

func TestBundleCases(t *testing.T) {
	for _, c := range casefile.Glob(t, "testdata/bundles/*.txtar") {
		t.Run(c.Name, func(t *testing.T) {
			peerOnly := c.Header["peer_only"] == "true"
			delete(c.Header, "peer_only")
			got, list := judge(t, c.FS(), true)
			if diff := cmp.Diff(c.Header, got); diff != "" {
				t.Errorf("with parity (-want +got):\n%s\n%v", diff, list)
			}
			got, list = judge(t, c.FS(), false)
			switch {
			case !peerOnly:
				if diff := cmp.Diff(c.Header, got); diff != "" {
					t.Errorf("without parity (-want +got):\n%s\n%v", diff, list)
				}
			case len(list) == 0:
				t.Error("no problem is reported")
			case got["resolve"] != "ok" && c.Header["code"] != "domain_empty":
				t.Errorf("an ordinary file is refused:\n%v", list)
			case c.Header["code"] != "" && !list.ForValidator().Errors().Has(c.Header["code"]):
				t.Errorf("the validator's refusal is not foretold:\n%v", list)
			}
		})
	}
}

func TestDirectCases(t *testing.T) {
	for _, c := range casefile.Glob(t, "testdata/direct/*.txtar") {
		got, list := judge(t, c.FS(), true)
		// The validator reads metadata when it resolves, and this library when it loads.
		if c.Header["resolve"] == "refused" && (got["code"] == "metadata_invalid" || got["code"] == "capability_invalid") {
			continue
		}
		if got["load"] != c.Header["load"] || got["resolve"] != c.Header["resolve"] {
			t.Errorf("%s: got %v, want %v\n%v", c.Name, got, c.Header, list)
		}
	}
}

func TestRoutingCases(t *testing.T) {
	data, err := os.ReadFile("testdata/routing.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(data)) {
		var c struct {
			Name, Want string
			Call       json.RawMessage
			Variants   []struct {
				manifest.Op
				Metadata json.RawMessage
			}
		}
		if err := json.Unmarshal([]byte(line), &c); err != nil {
			t.Fatal(err)
		}
		var rows []manifest.Row
		for _, v := range c.Variants {
			var m manifest.Metadata
			if v.Metadata != nil {
				var list problem.List
				if m, list = manifest.ParseMetadata(v.Metadata); list.Err() != nil {
					t.Fatalf("%s: %v", c.Name, list)
				}
			}
			rows = append(rows, manifest.Row{Op: v.Op, Domain: manifest.NewDomain(v.Op, m)})
		}
		call, err := manifest.ParseCall(c.Call)
		if err != nil {
			t.Fatalf("%s: %v", c.Name, err)
		}
		for range 2 {
			got := ""
			row, err := resolve.Route(rows, "", call)
			if row != nil {
				got = row.Variant
			}
			if err != nil || got != c.Want {
				t.Errorf("%s: routed to %q (%v), want %q", c.Name, got, err, c.Want)
			}
			slices.Reverse(rows)
		}
	}
}

func TestGeneratedCases(t *testing.T) {
	data, err := os.ReadFile("testdata/generated.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	for i, line := range slices.Collect(strings.Lines(string(data))) {
		var c struct {
			Kind, Delta string
			Files       map[string]string
		}
		if err := json.Unmarshal([]byte(line), &c); err != nil {
			t.Fatal(err)
		}
		fsys := fstest.MapFS{}
		for name, text := range c.Files {
			fsys[name] = &fstest.MapFile{Data: []byte(text)}
		}
		r := &resolve.Resolution{}
		b, err := manifest.Load(fsys)
		if err == nil {
			r, err = resolve.Bundle(b, resolve.Options{Parity: true})
		}
		if (err != nil) != (c.Delta == "") || err == nil && r.DeltaDigest != c.Delta {
			t.Errorf("line %d (%s): got %+v, %v; want the delta %q", i+1, c.Kind, r, err, c.Delta)
		}
	}
}

func TestDigests(t *testing.T) {
	for name, want := range map[string][2]string{
		"capability-all-forms":  {"67af3e6607f31cbf6b0555c7689ff3abfbbe41aa02df4b5f8660f7d5303ca56b", "9b7b8ecdeb88471848e2301c6fdae329f02e76850e078d80bd08534f9d41f1c5"},
		"atomic-cuda-and-patch": {"3f44ffe1dfcb0f6a43e2f00b22f4e7513ce9428f31d733bb99f71a7aa3f3a4be", "2f47736122cce7044002dddd101548d415ebe2d66ad5b3bff9bd20ca5d6ae67b"},
	} {
		r, err := resolve.Bundle(casefile.Read(t, "testdata/bundles/"+name+".txtar").Bundle(t), resolve.Options{})
		if err != nil || [2]string{r.PayloadDigest, r.DeltaDigest} != want {
			t.Errorf("%s: got %+v, %v", name, r, err)
		}
	}
}

func TestPlansWithoutSignatureAreNoRefusal(t *testing.T) {
	spec := catalog.Default().Spec()
	spec.Slots = nil
	unsigned, err := catalog.New(spec)
	if err != nil {
		t.Fatal(err)
	}
	b := casefile.Read(t, "testdata/direct/worked-silu.txtar").Bundle(t)
	_, err = resolve.Bundle(b, resolve.Options{Catalog: unsigned})
	if _, refused := errors.AsType[problem.List](err); err == nil || refused {
		t.Errorf("got %v, want no decision", err)
	}
}
