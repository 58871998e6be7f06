package python

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cacheon-go/cacheon/internal/worker"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/verify"
)

// keepStack is enough for Python's longest stack dump of one thread.
const keepStack = 64 << 10

// awaitStack collects the dump that a worker's signal handler writes.
func awaitStack(pipe *worker.Output, exited <-chan struct{}) string {
	var dump string
	for range 100 {
		select {
		case <-exited:
			return dump + pipe.Take()
		case <-time.After(20 * time.Millisecond):
		}
		// The main thread comes last, and ends in the boot script.
		if dump += pipe.Take(); strings.Contains(dump, `File "<string>"`) {
			break
		}
	}
	return dump
}

// parseStack reads a dump of Python's faulthandler, whose frames come innermost first.
func parseStack(dump string, tree *manifest.Tree) worker.Place {
	var place worker.Place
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
