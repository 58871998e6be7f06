package catalog_test

import (
	"bytes"
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/text/canonjson"
	"github.com/google/go-cmp/cmp"
)

// measured is the validator's own output for its default catalog.
type measured struct {
	Snapshot    json.RawMessage
	Digest      string            `json:"catalog_digest"`
	SpecDigests map[string]string `json:"target_spec_digests"`
	Vectors     []struct {
		Domain, Digest string
		Payload        json.RawMessage
		Canonical      string `json:"canonical_payload"`
	} `json:"digest_vectors"`
	file []byte
}

func readMeasured(t testing.TB) (m measured) {
	t.Helper()
	var err error
	if m.file, err = os.ReadFile("testdata/snapshot.json"); err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(m.file, &m); err != nil {
		t.Fatal(err)
	}
	return m
}

func TestDefaultEqualsTheValidators(t *testing.T) {
	m, cat := readMeasured(t), catalog.Default()
	if cat.Digest() != m.Digest {
		t.Errorf("digest %s, want %s", cat.Digest(), m.Digest)
	}
	specs := map[string]string{}
	for _, target := range cat.Targets() {
		specs[target.ID] = target.SpecDigest
	}
	if diff := cmp.Diff(m.SpecDigests, specs); diff != "" {
		t.Error(diff)
	}
	var want bytes.Buffer
	if err := json.Compact(&want, m.Snapshot); err != nil {
		t.Fatal(err)
	}
	got, err := cat.MarshalJSON()
	if diff := cmp.Diff(want.String(), string(got)); err != nil || diff != "" {
		t.Error(err, diff)
	}
}

func TestDigestVectors(t *testing.T) {
	for _, v := range readMeasured(t).Vectors {
		if got, err := canonjson.Marshal(v.Payload); err != nil || string(got) != v.Canonical {
			t.Errorf("canonical form %s, %v; want %s", got, err, v.Canonical)
		}
		if got, err := canonjson.Digest(v.Domain, v.Payload); err != nil || got != v.Digest {
			t.Errorf("digest of %s is %s, %v; want %s", v.Canonical, got, err, v.Digest)
		}
	}
	if _, err := canonjson.Marshal(json.RawMessage(`{"a":[1.0]}`)); err == nil {
		t.Error("a float was encoded")
	}
}

func TestParseGivesTheDefault(t *testing.T) {
	m := readMeasured(t)
	windows := "\ufeff" + strings.ReplaceAll(string(m.Snapshot), "\n", "\r\n")
	numbers := strings.ReplaceAll(string(m.Snapshot), `"0.00001"`, "1e-5")
	for name, text := range map[string]string{"wrapped": string(m.file), "bare": string(m.Snapshot), "windows": windows, "numbers": numbers} {
		cat, err := catalog.Parse([]byte(text))
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if diff := cmp.Diff(catalog.Default().Spec(), cat.Spec()); diff != "" || cat.Digest() != m.Digest {
			t.Errorf("%s: digest %s\n%s", name, cat.Digest(), diff)
		}
	}
}

func TestParseRefuses(t *testing.T) {
	file := string(readMeasured(t).file)
	for _, tt := range []struct{ old, new, want string }{
		{`"min_ratio": "0.99"`, `"min_ratio": "0.9"`, "the contract_digest of attention.decode"},
		{`"catalog_digest": "a`, `"catalog_digest": "b`, "catalog_digest is b"},
		{`target-catalog.v1`, `target-catalog.v2`, "this release reads 1"},
		{`"crownable": true`, `"crownable": false`, "artifact_provider_registry"},
		{`"displaces"`, `"displace"`, `unknown key "displace"`},
		{`"top_k": 0`, `"top_k": "0"`, "must be a whole number"},
		{`"first_applicable"`, `"last"`, "first_applicable"},
		{`"targets": [`, `"targets": [,`, "not JSON"},
		{file, "", "empty"},
		{file, file + "{}", "more text"},
	} {
		_, err := catalog.Parse([]byte(strings.Replace(file, tt.old, tt.new, 1)))
		if err == nil || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("with %.40s: got %v, want %q", tt.new, err, tt.want)
		}
	}
}

func TestChangedABILosesItsSignature(t *testing.T) {
	spec := catalog.Default().Spec()
	spec.Targets[0].Contract.InputABIID = "activation.silu_and_mul.input.v2"
	changed, err := catalog.New(spec)
	if err != nil {
		t.Fatal(err)
	}
	data, _ := changed.Snapshot()
	loaded, err := catalog.Parse(data)
	if err != nil {
		t.Fatal(err)
	}
	if s, ok := loaded.Slot("activation.silu_and_mul"); !ok || s.Signature() != "" {
		t.Errorf("found %v, signature %q; want a slot without one", ok, s.Signature())
	}
}

func TestCatalogIsImmutable(t *testing.T) {
	cat := catalog.Default()
	before, _ := json.Marshal(cat.Spec())
	target, _ := cat.Target("norm.rmsnorm")
	target.Members[0], target.Features[0], target.Contract.Tolerances[0].Atol = "x", "x", "9"
	slot, _ := cat.Slot("norm.rmsnorm")
	slot.Args[0].Name, slot.Contract.DynamicInputs[0], cat.Slots()[0].LiveFields[0] = "y", "y", "y"
	after, _ := json.Marshal(cat.Spec())
	if diff := cmp.Diff(string(before), string(after)); diff != "" {
		t.Error(diff)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(readMeasured(f).file)
	for _, write := range []func() ([]byte, error){catalog.Current().Encode, catalog.Current().Snapshot} {
		data, _ := write()
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		cat, err := catalog.Parse(data)
		if err != nil {
			return
		}
		data, _ = cat.MarshalJSON()
		if again, err := catalog.Parse(data); err != nil || again.Digest() != cat.Digest() {
			t.Errorf("the snapshot does not read back: %v", err)
		}
	})
}
