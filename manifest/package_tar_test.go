package manifest_test

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
)

// raw returns a header and its body, with the edits made to the header.
func raw(kind byte, name, body string, edits ...func(header []byte)) []byte {
	h := make([]byte, 512)
	copy(h[:100], name)
	copy(h[124:], fmt.Sprintf("%011o", len(body)))
	copy(h[257:], "ustar\x0000")
	h[156] = kind
	for _, edit := range edits {
		edit(h)
	}
	sign(h)
	return slices.Concat(h, []byte(body), make([]byte, -len(body)&511))
}

func sign(header []byte) {
	copy(header[148:], "        ")
	sum := 0
	for _, c := range header {
		sum += int(c)
	}
	copy(header[148:], fmt.Sprintf("%06o\x00", sum))
}

func put(offset int, text string) func([]byte) { return func(h []byte) { copy(h[offset:], text) } }

func pax(kind byte, records ...string) []byte {
	body := ""
	for _, r := range records {
		body += fmt.Sprintf("%03d %s\n", len(r)+5, r)
	}
	return raw(kind, "pax", body)
}

func ended(parts ...[]byte) []byte { return append(slices.Concat(parts...), make([]byte, 1024)...) }

// unpacked returns the files of a tar, or the code of its refusal.
func unpacked(t testing.TB, tar []byte) (result string, accepted bool) {
	tree, err := manifest.ReadPackage(bytes.NewReader(gzipped(tar)))
	if list, ok := errors.AsType[problem.List](err); ok {
		return list[0].Code, false
	} else if err != nil {
		t.Fatal(err)
	}
	return fmt.Sprint(tree.Files()), true
}

type trickyTar struct {
	name string
	tar  []byte
	want string
}

func trickyTars() []trickyTar {
	file, v7 := raw('0', "own", "x"), put(257, "\x00\x00\x00\x00\x00\x00\x00\x00")
	long := func(name string) []byte { return raw('L', "long", name+"\x00") }
	const ours = problem.LibraryLimit
	return []trickyTar{
		{"two PAX paths", ended(pax('x', "path=a"), pax('x', "path=b"), file), "[{a x}]"},
		{"two paths in one header", ended(pax('x', "path=a", "path=b"), file), "[{b x}]"},
		{"a path, then a header with none", ended(pax('x', "path=a"), pax('x', "uid=1"), file), "[{a x}]"},
		{"two long names", ended(long("a"), long("b"), file), "[{a x}]"},
		{"a path, then a long name", ended(pax('x', "path=a"), long("b"), file), "[{a x}]"},
		{"a long name, then a path", ended(long("a"), pax('x', "path=b"), file), "[{a x}]"},
		{"a path across a global header", ended(pax('x', "path=a"), pax('g', "uid=1"), file), "[{a x}]"},
		{"a long name in the padding", ended(raw('L', "long", "abc", put(124, "00000000001")), file), "[{abc x}]"},
		{"a prefix in a v7 header", ended(raw('0', "a", "x", v7, put(345, "r/k"))), "[{k/a x}]"},
		{"a prefix in a GNU header", ended(raw('0', "a", "x", put(257, "ustar  \x00"), put(345, "r/k"))), "[{k/a x}]"},
		{"a Solaris header", ended(pax('X', "path=a"), file), "[{a x}]"},
		{"a file's name ends in a slash", ended(raw('0', "a/", "x")), "[{a x}]"},
		{"the same size twice", ended(pax('x', "size=1"), file), "[{own x}]"},
		{"Python's spelling of a size", ended(raw('0', "a", "x", put(124, " +0o_0_1\x00"))), "[{a x}]"},
		{"an empty path", ended(pax('x', "path="), file), "archive_invalid"},
		{"an empty long name", ended(long(""), file), "archive_invalid"},
		{"a header with no entry", ended(file, pax('g', "uid=1")), "archive_invalid"},
		{"a device number that is none", ended(raw('0', "a", "x", v7, put(329, "z"))), "archive_invalid"},
		{"a sparse name", ended(pax('x', "GNU.sparse.name=a"), file), ours},
		{"a global sparse name", ended(pax('g', "GNU.sparse.name=a"), file), ours},
		{"a real size", ended(pax('x', "GNU.sparse.realsize=0"), file), ours},
		{"a global real size", ended(pax('g', "GNU.sparse.realsize=0"), file), ours},
		{"a global empty size", ended(pax('g', "size="), file), ours},
		{"another size", ended(pax('x', "size=0"), raw('0', "a", string(file))), ours},
		{"a file inside a folder's body", ended(raw('0', "d/a", "x"), raw('5', "d", string(file))), ours},
		{"a malformed record, where tarfile stops", ended(file, raw('x', "pax", "9 path\n"), raw('0', "a", "x")), ours},
	}
}

func TestTrickyTars(t *testing.T) {
	for _, c := range trickyTars() {
		if got, _ := unpacked(t, c.tar); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

// startTarfile returns a function that has Python's tarfile read a tar, and
// writes what it found as a tar with nothing in doubt.
func startTarfile(t testing.TB) func(testing.TB, []byte) []byte {
	python, err := exec.LookPath(cmp.Or(os.Getenv("CACHEON_PYTHON"), "python3"))
	if err != nil {
		t.Skip(err)
	}
	cmd := exec.Command(python, "-I", "testdata/list_tar.py")
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { in.Close(); cmd.Wait() })
	replies := json.NewDecoder(bufio.NewReader(out))
	return func(t testing.TB, tar []byte) []byte {
		var entries []struct {
			Name, Data []byte
			Kind       string
		}
		fmt.Fprintln(in, base64.StdEncoding.EncodeToString(gzipped(tar)))
		if err := replies.Decode(&entries); err != nil {
			t.Fatal(err)
		}
		var parts [][]byte
		for _, e := range entries {
			kind := map[string]byte{"file": '0', "folder": '5', "other": '2'}[e.Kind]
			name := strings.ReplaceAll(string(e.Name), "\x00", "\x01") // both are refused
			parts = append(parts, raw('L', "long", name), raw(kind, "entry", string(e.Data)))
		}
		return ended(parts...)
	}
}

// randomTar strings together sound headers in ways that no writer would.
func randomTar(r *rand.Rand) []byte {
	pick := func(options ...string) string { return options[r.IntN(len(options))] }
	name := func() string {
		return pick("a", "b", "c", "e", "f", "é", "d/a", "d/b", "d/c", "d/e/a", "d", "d/", "a//", "", "a\x00b", "\xff/a")
	}
	var parts [][]byte
	for range 1 + r.IntN(3) {
		for r.IntN(2) == 0 {
			if r.IntN(3) == 0 {
				parts = append(parts, raw(pick("L", "L", "K")[0], "long", name()+pick("", "\x00")))
				continue
			}
			var records []string
			for range r.IntN(3) {
				records = append(records, pick("path="+name(), "path="+name(), "path="+name(), "linkpath=z", "mtime=x", "hdrcharset=BINARY",
					pick("size=0", "size=1", "size=", "GNU.sparse.name=s", "GNU.sparse.realsize=0", "GNU.sparse.map=0,0", "=", "x")))
			}
			parts = append(parts, pax(pick("x", "x", "x", "X", "g")[0], records...))
		}
		parts = append(parts, raw(pick("0", "0", "0", "0", "0", "\x00", "\x00", "7", "5", pick("S", "2", "?"))[0], name(),
			pick("", "", "1", "2", string(raw('0', "inner", "3"))),
			put(257, pick("ustar\x0000", "ustar  \x00", "\x00\x00\x00\x00\x00\x00\x00\x00")), put(345, pick("", "", "", "p", "p/")), put(508, pick("", "tar\x00"))))
	}
	return ended(parts...)
}

func TestAgainstTarfile(t *testing.T) {
	t.Parallel()
	tarfile, r := startTarfile(t), rand.New(rand.NewPCG(1, 2))
	const cases = 2000
	trees := 0
	for i := range cases {
		tar := randomTar(r)
		got, accepted := unpacked(t, tar)
		if got == problem.LibraryLimit {
			continue
		}
		if want, _ := unpacked(t, tarfile(t, tar)); got != want {
			t.Fatalf("case %d: we give %q and tarfile %q for\n%q", i, got, want, bytes.ReplaceAll(tar, []byte{0}, nil))
		} else if accepted {
			trees++
		}
	}
	if trees < cases/10 {
		t.Errorf("only %d of %d cases gave a tree", trees, cases)
	}
}

// FuzzAgainstTarfile demands tarfile's tree of every package that we accept.
func FuzzAgainstTarfile(f *testing.F) {
	tarfile := startTarfile(f)
	for _, c := range trickyTars() {
		f.Add(c.tar)
	}
	f.Fuzz(func(t *testing.T, tar []byte) {
		tar = slices.Clone(tar)
		for block := range slices.Chunk(tar, 512) {
			if len(block) == 512 && block[155] == ' ' { // or nearly every mutation would stop at the checksum
				sign(block)
			}
		}
		if got, accepted := unpacked(t, tar); accepted {
			if want, _ := unpacked(t, tarfile(t, tar)); got != want {
				t.Fatalf("we give %q and tarfile %q", got, want)
			}
		}
	})
}
