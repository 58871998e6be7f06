package remote

import (
	"slices"
	"strconv"
	"strings"

	"github.com/cacheon-go/cacheon/internal/worker"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/verify"
)

// A Place is where a rank stands in the kernel's code.
type Place struct {
	Trace []verify.Frame
	// Collective names the group operation in which the rank waits, if any.
	Collective string
}

// Locate returns where in the source a child is or, if it has crashed, was.
// The place is empty for a child that cannot show its stack.
func Locate(child *worker.Child, source *manifest.Tree) Place {
	if child.Stack == nil {
		return Place{}
	}
	return parseStack(child.Stack(), source)
}

// parseStack reads a dump of Python's faulthandler, whose frames come innermost first.
func parseStack(dump string, tree *manifest.Tree) Place {
	var place Place
	for line := range strings.Lines(dump) {
		rest, isFrame := strings.CutPrefix(strings.TrimSpace(line), `File "`)
		file, rest, _ := strings.Cut(rest, `", line `)
		digits, function, _ := strings.Cut(rest, " in ")
		number, err := strconv.Atoi(digits)
		if !isFrame || err != nil {
			continue
		}
		if strings.HasSuffix(file, "torch/distributed/distributed_c10d.py") && place.Trace == nil {
			place.Collective = function
		}
		for path, found := file, true; found; {
			_, path, found = strings.Cut(path, "/bundle/")
			if source, ok := tree.File(path); ok {
				place.Trace = append(place.Trace, verify.Frame{Path: path, Line: number, Function: function, Text: sourceLine(source, number)})
				break
			}
		}
	}
	slices.Reverse(place.Trace)
	return place
}

func sourceLine(source string, number int) string {
	for line := range strings.Lines(source) {
		if number--; number == 0 {
			return strings.TrimSpace(line)
		}
	}
	return ""
}
