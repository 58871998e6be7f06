package manifest_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/google/go-cmp/cmp"
)

// tarOf writes entries whose files hold Size zero bytes. A name that ends in "/" is a folder.
func tarOf(t testing.TB, headers ...tar.Header) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, h := range headers {
		if err := w.WriteHeader(&h); err != nil {
			t.Fatal(err)
		}
		w.Write(make([]byte, h.Size))
	}
	w.Close()
	return out.Bytes()
}

func named(names ...string) (headers []tar.Header) {
	for _, name := range names {
		headers = append(headers, tar.Header{Name: name})
	}
	return headers
}

func numbered(n int, format string, h tar.Header) (headers []tar.Header) {
	for i := range n {
		h.Name = fmt.Sprintf(format, i)
		headers = append(headers, h)
	}
	return headers
}

func gzipped(data []byte) []byte {
	var out bytes.Buffer
	w, _ := gzip.NewWriterLevel(&out, gzip.BestSpeed)
	w.Write(data)
	w.Close()
	return out.Bytes()
}

func TestReadPackage(t *testing.T) {
	pack := func(headers ...tar.Header) []byte { return gzipped(tarOf(t, headers...)) }
	join := func(parts ...[]byte) []byte { return bytes.Join(parts, nil) }
	comment := func(n int) tar.Header {
		return tar.Header{Name: "a", PAXRecords: map[string]string{"comment": strings.Repeat("x", n)}}
	}
	global := tar.Header{Typeflag: tar.TypeXGlobalHeader, PAXRecords: map[string]string{"comment": "x"}}
	plain, long := tarOf(t, tar.Header{Name: "a", Size: 1}), strings.Repeat("é", 100)
	damaged := gzipped(plain)
	damaged[len(damaged)-5] ^= 1
	big, source := gzipped(tarOf(t, tar.Header{Name: "big", Size: 16<<20 + 1})[:512]), numbered(5, "%d.py", tar.Header{Size: 7 << 20})

	for _, c := range []struct {
		name string
		data []byte
		want string // the files, or part of the refusal
	}{
		{"one folder is the root", pack(named("r/", "r/a", "r/k/b", "r/k/")...), "[a k/b]"},
		{"only one level is", pack(named("r/k/b")...), "[k/b]"},
		{"no root folder", pack(named("k/b", "a")...), "[a k/b]"},
		{"PAX name", pack(tar.Header{Name: long}), "[" + long + "]"},
		{"GNU name", pack(tar.Header{Name: long, Format: tar.FormatGNU}), "[" + long + "]"},
		{"git archive's header", pack(global, tar.Header{Name: "a"}), "[a]"},
		{"members and padding", join(gzipped(plain[:700]), []byte{0, 0}, gzipped(plain[700:]), gzipped(make([]byte, 999)), []byte{0}), "[a]"},

		{"empty", nil, "neither a folder nor"},
		{"zip", []byte("PK\x03\x04"), "zip archive"},
		{"bare tar", plain, "not compressed"},
		{"no tar", gzipped(bytes.Repeat([]byte("text"), 999)), "no sound tar"},
		{"cut short", gzipped(plain)[:40], "cut short"},
		{"wrong checksum", damaged, "damaged"},
		{"no end blocks", gzipped(plain[:1024]), "two end blocks"},
		{"one end block", gzipped(plain[:1536]), "two end blocks"},
		{"entry after an end block", gzipped(join(plain[:1536], plain)), "data after"},
		{"data after the end", gzipped(join(plain, []byte("x"))), "data after"},
		{"data after the gzip", join(gzipped(plain), []byte("trailing garbage")), "damaged"},
		{"symlink", pack(tar.Header{Name: "a", Typeflag: tar.TypeSymlink, Linkname: "b"}), "not links"},
		{"hard link", pack(tar.Header{Name: "a", Typeflag: tar.TypeLink, Linkname: "b"}), "not links"},
		{"dot", pack(named("./a")...), `"./"`},
		{"climbs", pack(named("r/../a")...), "component"},
		{"absolute", pack(named("/a")...), "absolute"},
		{"control character", pack(named("a\x1b")...), "control"},
		{"skipped file", pack(named("r/a.pyc")...), "may not hold"},
		{"from macOS", pack(named("._r", "r/a")...), "COPYFILE_DISABLE"},
		{"from macOS, inside", pack(named("r/._a")...), "may not hold"},
		{"skipped folder", pack(named("x.pyc/a", "b")...), "may not hold"},
		{"the root's own name is free", pack(named("._r\xff/a")...), "[a]"},
		{"twice", pack(named("a", "a")...), "twice"},
		{"file, then folder", pack(named("a", "a/b")...), "both a file and a folder"},
		{"folder, then file", pack(named("a/b", "a")...), "both a file and a folder"},
		{"empty folder", pack(named("a", "d/")...), "no file in it"},
		{"no files", pack(), "no files"},

		{"entries", pack(numbered(4097, "%d", tar.Header{})...), "limit of 4096 entries [archive_limit]"},
		{"headers", gzipped(bytes.Repeat(tarOf(t, global)[:1024], 8193)), "limit of 8192 tar headers"},
		{"one file", big, "one file is 16 MiB"},
		{"one source", pack(tar.Header{Name: "a.py", Size: 8<<20 + 1}), "one source file is 8 MiB"},
		{"all sources", pack(source...), "32 MiB in all"},
		{"one extension", pack(comment(64 << 10)), "limit of 64 KiB"},
		{"all extensions", pack(numbered(18, "%d", comment(60<<10))...), "1 MiB in all"},
		{"depth", pack(named(strings.Repeat("d/", 300) + "a")...), "limit of 256 levels"},
		{"compressed size", join(gzipped(plain), make([]byte, 64<<20)), "limit of 64 MiB"},
		{"bomb", join(gzipped(plain), bytes.Repeat(gzipped(make([]byte, 4<<20)), 1000)), "limit of 273690624 bytes"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			tree, err := manifest.ReadPackage(bytes.NewReader(c.data))
			got := fmt.Sprint(err)
			if err == nil {
				var names []string
				for _, f := range tree.Files() {
					names = append(names, f.Path)
				}
				got = fmt.Sprint(names)
			} else if _, ok := errors.AsType[problem.List](err); !ok {
				t.Errorf("the error is a %T", err)
			}
			if !strings.Contains(got, c.want) {
				t.Errorf("got %s, want %s", got, c.want)
			}
		})
	}
}

func TestReadErrorIsNoRefusal(t *testing.T) {
	broken := errors.New("the disk failed")
	_, err := manifest.ReadPackage(io.MultiReader(bytes.NewReader(gzipped(tarOf(t, named("a")...))[:20]), iotest.ErrReader(broken)))
	if err != broken {
		t.Errorf("got %v", err)
	}
}

func packed(t testing.TB, tree *manifest.Tree) []byte {
	var out bytes.Buffer
	if err := tree.Pack(&out); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func TestPack(t *testing.T) {
	fsys := files("a/b/c/"+strings.Repeat("e", 200)+".py", "long", "x.pyc", "skipped")
	b, _ := load(t, fsys)
	first := packed(t, b.Tree)
	for _, f := range fsys {
		f.Mode, f.ModTime = 0o777, time.Now()
	}
	if again, _ := load(t, fsys); !bytes.Equal(first, packed(t, again.Tree)) {
		t.Error("modes or times change the package")
	}
	tree, err := manifest.ReadPackage(bytes.NewReader(first))
	if err != nil {
		t.Fatal(err)
	}
	if err := tree.CheckHash(" " + strings.ToUpper(b.Hash()) + "\n"); err != nil {
		t.Error(err)
	}

	// The validator makes one level of folder at a time with the mode that it wants.
	var folders []string
	zr, _ := gzip.NewReader(bytes.NewReader(first))
	for tr := tar.NewReader(zr); ; {
		h, err := tr.Next()
		if err != nil {
			break
		} else if h.Typeflag == tar.TypeDir {
			folders = append(folders, h.Name)
		}
	}
	if diff := cmp.Diff([]string{"bundle/", "bundle/a/", "bundle/a/b/"}, folders); diff != "" {
		t.Error(diff)
	}

	var out bytes.Buffer
	b, _ = load(t, files("._d/a", ""))
	if err := b.Pack(&out); err == nil || out.Len() > 0 {
		t.Errorf("a name that the validator cannot unpack gives %d bytes and %v", out.Len(), err)
	}
}
