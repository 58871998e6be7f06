package pyast

import (
	"fmt"
	"slices"
	"strings"
	"sync"
)

// An Error says why Python refuses a file.
type Error struct {
	// Line and Column count from 1; Column counts bytes.
	Line, Column int
	Message      string
	// Encoding is set when the fault is in how the file is saved, not in its syntax.
	Encoding bool
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Message) }

// A File is a parsed source file.
type File struct {
	// Source is the text that offsets refer to. Each line end in it is "\n".
	Source string
	// Root is the Module node.
	Root *Node
	// Imports holds every Import and ImportFrom, at any depth, in source order.
	Imports []*Node
	// TypeCommentError is set if ast.parse refuses the file with type_comments=True.
	TypeCommentError *Error
	// Beyond312 lists the syntax in the file that Python 3.12 lacks.
	Beyond312 []*Error

	linesOnce sync.Once
	lines     []int32
	namesOnce sync.Once
	names     *Names
}

// Position returns the line and byte column of an offset, both counted from 1.
func (f *File) Position(offset int32) (line, column int) {
	f.linesOnce.Do(func() {
		f.lines = make([]int32, 1, strings.Count(f.Source, "\n")+1)
		for at := 0; ; {
			i := strings.IndexByte(f.Source[at:], '\n')
			if i < 0 {
				return
			}
			at += i + 1
			f.lines = append(f.lines, int32(at))
		}
	})
	line, _ = slices.BinarySearch(f.lines, offset+1)
	return line, int(offset-f.lines[line-1]) + 1
}

// Line returns the line of an offset, such as a node's Pos or End.
func (f *File) Line(offset int32) int {
	line, _ := f.Position(offset)
	return line
}

// Text returns the source of n.
func (f *File) Text(n *Node) string { return f.Source[n.Pos:n.End] }

func (f *File) errorAt(offset int32, message string) *Error {
	line, column := f.Position(offset)
	return &Error{Line: line, Column: column, Message: message}
}
