package flow

import "github.com/cacheon-go/cacheon/internal/ordered"

// RestOfFile names the definition that holds a file's top level and its smallest functions.
const RestOfFile = "(rest of file)"

// minSteps is the size below which a function is pooled with the rest of its file.
const minSteps = 4

// A file builds a File.
type file struct {
	graph
	File
	rest, normalRest []uint32
	user             string // the name whose code is being read
}

func (f *file) mention(name string) {
	f.charge(16)
	f.Mentions = append(f.Mentions, name)
	f.use(name)
}

// define ends the definition that the graph holds.
func (f *file) define(name string, first, last int) {
	d, at := Definition{Name: name, First: first, Last: last, Role: f.role, Steps: f.liveSteps()}, len(f.Definitions)
	if d.Normal, d.Outlines = f.normalSteps(false); len(d.Steps) < minSteps {
		f.rest, f.normalRest, at = append(f.rest, d.Steps...), append(f.normalRest, d.Normal...), pooled
	} else {
		f.Definitions = append(f.Definitions, d)
	}
	f.routines = append(f.routines, f.record(d, at))
	f.charge(f.routines[len(f.routines)-1].weight())
	f.reset()
}

// close ends the file. What the graph still holds is its top level.
func (f *file) close(lines int) File {
	f.charge(4 * (len(f.nodes) + len(f.rest)))
	if steps := ordered.Set(append(f.liveSteps(), f.rest...)); len(steps) >= minSteps {
		for i := range f.routines {
			if f.routines[i].definition == pooled {
				f.routines[i].definition = len(f.Definitions)
			}
		}
		normal, _ := f.normalSteps(false)
		f.Definitions = append(f.Definitions, Definition{Name: RestOfFile, First: 1, Last: max(lines, 1), Role: Glue, Steps: steps,
			Normal: ordered.Set(append(normal, f.normalRest...))})
	}
	return f.File
}
