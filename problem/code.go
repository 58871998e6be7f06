package problem

import "slices"

// A Code describes one kind of problem.
type Code struct {
	// Name is the value of [Problem.Code].
	Name string `json:"code"`
	// Stage is where the validator acts on a problem of this kind; see [Problem.Stage].
	Stage Stage `json:"stage"`
	// Meaning is one line of text, with code between backquotes.
	Meaning string `json:"meaning"`
}

var codes = func() map[string]Code {
	byName := map[string]Code{}
	for _, c := range table {
		byName[c.Name] = c
	}
	return byName
}()

// Codes returns every code, grouped by the step that reports it.
func Codes() []Code { return slices.Clone(table) }

// Lookup returns the description of a code, and whether this library has the code.
func Lookup(name string) (Code, bool) {
	c, ok := codes[name]
	return c, ok
}
