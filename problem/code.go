package problem

// A Code describes one kind of problem.
type Code struct {
	// Name is the value of [Problem.Code].
	Name string `json:"code"`
	// Stage is where the validator acts on a problem of this kind; see [Problem.Stage].
	Stage Stage `json:"stage"`
	// Meaning is one line of Markdown, whose links are relative to the manual.
	Meaning string `json:"meaning"`
}

var codes = func() map[string]Code {
	byName := map[string]Code{}
	for _, g := range table {
		for _, c := range g.codes {
			byName[c.Name] = c
		}
	}
	return byName
}()

// Codes returns every code, in the order of the manual.
func Codes() []Code {
	var all []Code
	for _, g := range table {
		all = append(all, g.codes...)
	}
	return all
}

// Lookup returns the description of a code, and whether this library has the code.
func Lookup(name string) (Code, bool) {
	c, ok := codes[name]
	return c, ok
}
