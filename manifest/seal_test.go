package manifest_test

import (
	"bytes"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/internal/testing/casefile"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
)

// testdata/pynacl.sealed is this bundle, packed by Python's tarfile and sealed by PyNaCl to this key.
const (
	sealKey      = "0102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f20"
	sealedSource = "def run(cache):\n    return None\n"
	cacheRow     = "bundle_id = \"c\"\nabi_version = \"cacheon-op-abi-v0\"\n[[ops]]\nslot = \"tree_cache\"\nsource = \"k.py\"\nentry = \"run\"\n"
)

func TestSealedPackages(t *testing.T) {
	b := casefile.Of(cacheRow, map[string]string{"k.py": sealedSource}).Bundle(t)
	private, err := manifest.ParseKey(sealKey + "\r\n")
	if err != nil {
		t.Fatal(err)
	}
	theirs, err := os.ReadFile("testdata/pynacl.sealed")
	if err != nil {
		t.Fatal(err)
	}
	var ours, plain bytes.Buffer
	if err := errors.Join(b.PackSealed(&ours, private.Public()), b.Pack(&plain)); err != nil {
		t.Fatal(err)
	}
	const header = 18 + 32
	if !bytes.Equal(ours.Bytes()[:header], theirs[:header]) || ours.Len() != header+48+plain.Len() {
		t.Errorf("the header is %q, want %q; %d bytes hold %d", ours.Bytes()[:header], theirs[:header], ours.Len(), plain.Len())
	}
	for name, data := range map[string][]byte{"PyNaCl's": theirs, "ours": ours.Bytes(), "plain": plain.Bytes()} {
		if tree, err := manifest.ReadSealed(bytes.NewReader(data), private); err != nil || tree.Hash() != b.Hash() {
			t.Errorf("%s: %v", name, err)
		}
	}
	if _, err := manifest.Open("testdata/pynacl.sealed"); !errors.Is(err, manifest.ErrSealed) {
		t.Errorf("without a key: %v", err)
	}

	refused := func(data []byte, key *manifest.Key, want string) {
		t.Helper()
		_, err := manifest.ReadSealed(bytes.NewReader(data), key)
		if list, _ := errors.AsType[problem.List](err); !list.Has("archive_invalid") || !strings.Contains(list.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	refused(theirs, &manifest.Key{9}, "sealed to the key")
	for i := 18; i < len(theirs); i += 7 {
		refused(theirs[:i], private, "cut short")
		flipped := bytes.Clone(theirs)
		flipped[i] ^= 1
		refused(flipped, private, "sealed")
	}
}

func TestSealNeedsASoundKey(t *testing.T) {
	b := casefile.Of(cacheRow, map[string]string{"k.py": sealedSource}).Bundle(t)
	for _, key := range []*manifest.Key{nil, {}, {1}} {
		var out bytes.Buffer
		if err := b.PackSealed(&out, key); err == nil || out.Len() > 0 {
			t.Errorf("sealed to %v", key)
		}
	}
	for _, text := range []string{"", sealKey[2:], sealKey + "00", "zz" + sealKey[2:]} {
		if _, err := manifest.ParseKey(text); err == nil {
			t.Errorf("%q is taken for a key", text)
		}
	}
}

func TestPackRefusesWhatTheValidatorWould(t *testing.T) {
	for name, want := range map[string]string{
		".env": "file-name", ".ssh/id_ed25519": "file-name", ".bittensor/wallets/w/coldkey": "file-name", ".venv/lib/a.py": "file-name",
		"wallets/w/hotkeys/default": "file-kind", "id_rsa": "file-kind", "keys.json": "file-kind", "prod.env": "file-kind",
		"undeclared.cu": "file-kind", "fix.patch": "file-kind",
		"README.md": "", "metadata/m.json": "", "lib/_x.py": "", ".git/config": "",
	} {
		b := casefile.Of(cacheRow, map[string]string{"k.py": sealedSource, name: "{}"}).Bundle(t)
		var out bytes.Buffer
		list, _ := errors.AsType[problem.List](b.Pack(&out))
		if want != "" && !list.Has(want) || (want == "") != (out.Len() > 0) {
			t.Errorf("%s: wrote %d bytes with %v; want %q", name, out.Len(), list, want)
		}
	}
}
