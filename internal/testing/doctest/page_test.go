package doctest

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"testing"
	"unicode"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	tables "github.com/yuin/goldmark/extension/ast"
	"github.com/yuin/goldmark/text"
)

const root = "../../.."

var repo = os.DirFS(root)

// A snippet is a piece of a page.
type snippet struct {
	text string
	at   string // path:line
}

// A block is a fenced block of code.
type block struct {
	snippet
	lang string
	// output marks a block that follows the comment <!-- output -->.
	output bool
}

// A page is what the tests need of a Markdown file.
type page struct {
	path    string
	blocks  []block
	spans   []snippet // inline code
	keys    []snippet // inline code in the first column of a table headed "Code"
	links   []snippet
	anchors map[string]bool
}

func readPages(t *testing.T) []page {
	t.Helper()
	paths, err := fs.Glob(repo, "docs/*.md")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no pages: %v", err)
	}
	var pages []page
	for _, path := range append(paths, "README.md", "CONTRIBUTING.md") {
		pages = append(pages, readPage(t, path))
	}
	return pages
}

func readPage(t *testing.T, path string) page {
	t.Helper()
	return readPageIn(t, repo, path)
}

func readPageIn(t *testing.T, files fs.FS, path string) page {
	t.Helper()
	source, err := fs.ReadFile(files, path)
	if err != nil {
		t.Fatal(err)
	}
	p := page{path: path, anchors: map[string]bool{}}
	cut := func(n ast.Node, text string) snippet {
		return snippet{text, fmt.Sprintf("%s:%d", path, 1+bytes.Count(source[:offset(n)], []byte("\n")))}
	}
	document := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(source))
	ast.Walk(document, func(n ast.Node, entering bool) (ast.WalkStatus, error) {
		if !entering {
			return ast.WalkContinue, nil
		}
		switch n := n.(type) {
		case *ast.FencedCodeBlock:
			comment, ok := n.PreviousSibling().(*ast.HTMLBlock)
			output := ok && bytes.HasPrefix(comment.Lines().Value(source), []byte("<!-- output -->"))
			p.blocks = append(p.blocks, block{cut(n, string(n.Lines().Value(source))), string(n.Language(source)), output})
		case *ast.CodeSpan:
			span := cut(n, plain(n, source))
			p.spans = append(p.spans, span)
			if cell, ok := n.Parent().(*tables.TableCell); ok && cell.PreviousSibling() == nil {
				if heading := cell.Parent().Parent().FirstChild().FirstChild(); plain(heading, source) == "Code" {
					p.keys = append(p.keys, span)
				}
			}
		case *ast.Link:
			p.links = append(p.links, cut(n, string(n.Destination)))
		case *ast.Image:
			p.links = append(p.links, cut(n, string(n.Destination)))
		case *ast.Heading:
			p.anchors[anchor(plain(n, source))] = true
		}
		return ast.WalkContinue, nil
	})
	return p
}

// offset returns where the text of a node starts.
func offset(n ast.Node) int {
	for ; n != nil; n = n.FirstChild() {
		if t, ok := n.(*ast.Text); ok {
			return t.Segment.Start
		}
		if n.Type() == ast.TypeBlock && n.Lines().Len() > 0 {
			return n.Lines().At(0).Start
		}
	}
	return 0
}

func plain(n ast.Node, source []byte) string {
	if t, ok := n.(*ast.Text); ok {
		return strings.ReplaceAll(string(t.Value(source)), "\n", " ")
	}
	var b strings.Builder
	for child := n.FirstChild(); child != nil; child = child.NextSibling() {
		b.WriteString(plain(child, source))
	}
	return b.String()
}

// anchor names a heading as GitHub does.
func anchor(heading string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == ' ':
			return '-'
		case r == '-' || r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r):
			return unicode.ToLower(r)
		}
		return -1
	}, heading)
}

// readFiles returns the repository's files that keep selects, outside testdata and hidden folders.
func readFiles(t *testing.T, keep func(path string) bool) []string {
	t.Helper()
	var files []string
	err := fs.WalkDir(repo, ".", func(path string, d fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case d.IsDir() && (d.Name() == "testdata" || path != "." && d.Name()[0] == '.'):
			return fs.SkipDir
		case !d.IsDir() && keep(path):
			data, err := fs.ReadFile(repo, path)
			files = append(files, string(data))
			return err
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}
