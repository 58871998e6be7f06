package pyast_test

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/internal/text/pyast"
)

// A view is what one parser makes of a source. Each number is the line of an error, or 0.
type view struct {
	parse, typeComments, compile int
	tree                         string
	message                      string
}

func ourView(src []byte) view {
	f, err := pyast.Parse(src)
	if e, ok := errors.AsType[*pyast.Error](err); ok {
		return view{parse: e.Line, message: e.Message}
	}
	var b bytes.Buffer
	dump(&b, f, f.Root)
	v := view{tree: b.String()}
	if e := f.TypeCommentError; e != nil {
		v.typeComments, v.message = e.Line, e.Message
	}
	if e := f.CompileError(); e != nil {
		v.compile, v.message = e.Line, e.Message
	}
	return v
}

// dump writes a tree as testdata/oracle.py does.
func dump(b *bytes.Buffer, f *pyast.File, n *pyast.Node) {
	text, span, flag := n.Text, "", 0
	if n.Flag {
		flag = 1
	}
	if n.Op == pyast.Float || n.Op == pyast.Complex {
		v, _ := strconv.ParseFloat(text, 64)
		text = fmt.Sprintf("%016x", math.Float64bits(v))
	}
	switch n.Kind {
	case pyast.Module, pyast.Arguments, pyast.Comprehension, pyast.WithItem, pyast.MatchCase, pyast.CmpOp, pyast.Ident:
	default:
		if n.Kind == pyast.Keyword && !n.First.Kind.IsExpr() {
			break
		}
		line, column := f.Position(n.Pos)
		endLine, endColumn := f.Position(n.End)
		span = fmt.Sprintf("%d:%d-%d:%d", line, column-1, endLine, endColumn-1)
	}
	fmt.Fprintf(b, "(%v %v %v %d %s %d %s\n", n.Field, n.Kind, n.Op, flag, span, len(text), text)
	for c := n.First; c != nil; c = c.Next {
		dump(b, f, c)
	}
	b.WriteByte(')')
}

func python313(t testing.TB) string {
	python := os.Getenv("CACHEON_PYTHON313")
	if python == "" {
		t.Skip("set CACHEON_PYTHON313 to a CPython 3.13 interpreter")
	}
	return python
}

func runPython(t testing.TB, python, program string, args ...string) string {
	out, err := exec.Command(python, append([]string{"-c", program}, args...)...).Output()
	if err != nil {
		t.Fatalf("%s: %v", python, err)
	}
	return strings.TrimSpace(string(out))
}

// An oracle is a running CPython to compare with.
type oracle struct {
	t   *testing.T
	in  io.Writer
	out *bufio.Reader

	compared, refused, otherLine, differences int
}

func startOracle(t *testing.T) *oracle {
	cmd := exec.Command(python313(t), "-I", "testdata/oracle.py")
	cmd.Stderr = os.Stderr
	in, _ := cmd.StdinPipe()
	out, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	o := &oracle{t: t, in: in, out: bufio.NewReader(out)}
	t.Cleanup(func() {
		in.Close()
		if err := cmd.Wait(); err != nil {
			t.Error(err)
		}
		t.Logf("%d sources compared; %d refused, %d of them at another line than CPython's", o.compared, o.refused, o.otherLine)
	})
	return o
}

func (o *oracle) view(src []byte) view {
	var v view
	var size int
	fmt.Fprintf(o.in, "%d\n%s", len(src), src)
	if _, err := fmt.Fscanln(o.out, &v.parse, &v.typeComments, &v.compile, &size); err != nil {
		o.t.Fatalf("no answer from CPython for %q: %v", src, err)
	}
	tree := make([]byte, size)
	if _, err := io.ReadFull(o.out, tree); err != nil {
		o.t.Fatal(err)
	}
	v.tree = string(tree)
	return v
}

// compare requires the same verdicts and the same tree as CPython's.
func (o *oracle) compare(name string, src []byte) {
	want, got := o.view(src), ourView(src)
	o.compared++
	if want.compile == 0 && strings.Contains(got.message, "differently from UTF-8") {
		want.compile = got.compile // we refuse, on purpose, a coding line that changes the text
	}
	switch {
	case (want.parse == 0) != (got.parse == 0), (want.typeComments == 0) != (got.typeComments == 0), (want.compile == 0) != (got.compile == 0):
		o.t.Errorf("%s: error lines for parse, type comments, compile = %d %d %d (%s), CPython's %d %d %d",
			name, got.parse, got.typeComments, got.compile, got.message, want.parse, want.typeComments, want.compile)
	case want.tree != got.tree:
		i := 0
		for i < min(len(want.tree), len(got.tree)) && want.tree[i] == got.tree[i] {
			i++
		}
		i = strings.LastIndexByte(want.tree[:i], '\n') + 1
		o.t.Errorf("%s: trees differ\n   ours: %.100q\nCPython: %.100q", name, got.tree[i:], want.tree[i:])
	default:
		if want.parse+want.typeComments+want.compile > 0 {
			o.refused++
		}
		if want.parse != got.parse || want.typeComments != got.typeComments || want.compile != got.compile {
			o.otherLine++
		}
		return
	}
	if o.differences++; o.differences == 40 {
		o.t.FailNow()
	}
}
