// Command slotdoc writes the slot reference from the built-in catalog, arena and references.
package main

//go:generate go run . ../../../docs/slots.md

import (
	"bytes"
	_ "embed"
	"fmt"
	"io/fs"
	"log"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"text/template"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/starter"
	"github.com/cacheon-go/cacheon/verify/reference"
)

//go:embed slots.tmpl
var layout string

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: slotdoc FILE")
	}
	page, err := render()
	if err == nil {
		err = os.WriteFile(os.Args[1], page, 0o666)
	}
	if err != nil {
		log.Fatal(err)
	}
}

// A target is a section of the page. Only that of a slot target has a Slot and Tests.
type target struct {
	catalog.Target
	Slot    catalog.Slot
	Closed  string
	Starter string
	Tests   []tests
}

// A tests value is how a slot is tested, with no model profile or with one.
type tests struct {
	*reference.Definition
	Model  catalog.Profile
	Sample *reference.Case
	Probes []reference.Probe
}

func render() ([]byte, error) {
	cat, arena := catalog.Default(), catalog.DefaultArena()
	var targets []target
	for _, t := range cat.Targets() {
		section := target{Target: t, Closed: arena.Closed[t.ID]}
		var err error
		if section.Starter, err = starterFolder(t.ID); err != nil {
			return nil, err
		}
		if slot, ok := cat.Slot(t.ID); ok {
			section.Slot = slot
			if section.Tests, err = testsOf(slot, arena.Model); err != nil {
				return nil, err
			}
		}
		targets = append(targets, section)
	}
	page, err := template.New("").Funcs(template.FuncMap{
		"codes": codes, "anchor": func(id string) string { return strings.ReplaceAll(id, ".", "") },
		"comparator": comparator, "tolerances": tolerances, "argType": argType, "shapeTable": shapeTable,
		"fields": func(c manifest.Call) []string { return slices.Sorted(maps.Keys(c)) },
		"has":    slices.Contains[[]string], "prepareTable": prepareTable,
	}).Parse(layout)
	if err != nil {
		return nil, err
	}
	var b bytes.Buffer
	err = page.Execute(&b, targets)
	return b.Bytes(), err
}

func testsOf(slot catalog.Slot, model string) ([]tests, error) {
	profile, err := catalog.ProfileOf(model)
	if err != nil {
		return nil, err
	}
	models := []string{""}
	if profile.Changes(slot.ID) {
		models = append(models, model)
	}
	var list []tests
	for _, model := range models {
		def, err := reference.For(slot, model)
		if err != nil {
			return nil, err
		}
		sample, err := def.Case(reference.Config{Architecture: "sm103", TPSize: 2, WorldSize: 2}, def.Shapes[0])
		if err != nil {
			return nil, err
		}
		list = append(list, tests{def, profile, sample, def.Probes(reference.Config{}, manifest.Domain{})})
	}
	return list, nil
}

// starterFolder finds a target's starter among the examples, by its manifest.
func starterFolder(target string) (string, error) {
	files, err := starter.For(target)
	if err != nil {
		return "", err
	}
	want, err := fs.ReadFile(files, "manifest.toml")
	if err != nil {
		return "", err
	}
	manifests, _ := fs.Glob(starter.Public(), "*/manifest.toml")
	for _, name := range manifests {
		if got, _ := fs.ReadFile(starter.Public(), name); bytes.Equal(got, want) {
			return path.Dir(name), nil
		}
	}
	return "", fmt.Errorf("the starter of %s is not among the examples", target)
}

// codes formats a slice as a list of inline code.
func codes(slice any) string {
	return "`" + strings.Join(strings.Fields(strings.Trim(fmt.Sprint(slice), "[]")), "`, `") + "`"
}

func argType(a catalog.Arg) string {
	if a.Kind == catalog.Input || a.Kind == catalog.Output {
		return strings.TrimSpace("`" + a.Shape + "` " + string(a.DType))
	}
	return string(a.Type)
}

func comparator(c catalog.Correctness) string {
	text := "`" + string(c.Mode) + "`"
	switch c.Mode {
	case catalog.MatchedRatio:
		text += " ≥ " + string(c.MinRatio)
	case catalog.Cosine:
		text += " ≥ " + string(c.MinCosine)
	case catalog.TopKOverlap:
		text += fmt.Sprintf(" ≥ %s, top %d", c.MinOverlap, c.TopK)
	}
	return text
}

// tolerances returns those of a definition, or nothing if its comparator reads none.
func tolerances(d *reference.Definition) string {
	if mode := d.Slot.Correctness.Mode; mode != catalog.AllClose && mode != catalog.MatchedRatio {
		return ""
	}
	var list []string
	for _, t := range d.Slot.Contract.Tolerances {
		if len(d.DTypes) == 0 || slices.Contains(d.DTypes, t.DType) {
			list = append(list, fmt.Sprintf("%s %s, %s", t.DType, t.Atol, t.Rtol))
		}
	}
	return strings.Join(list, "; ")
}

func shapeTable(shapes []reference.Shape) string {
	var keys []string
	for _, p := range slices.Concat(shapes...) {
		if !slices.Contains(keys, p.Key) {
			keys = append(keys, p.Key)
		}
	}
	table := "| Case | `" + strings.Join(keys, "` | `") + "` |\n" + strings.Repeat("|---", len(keys)+1) + "|"
	for i, shape := range shapes {
		cells := make([]string, len(keys))
		for _, p := range shape {
			cells[slices.Index(keys, p.Key)] = fmt.Sprint(p.Value)
		}
		table += fmt.Sprintf("\n| `shape-%d` | %s |", i, strings.Join(cells, " | "))
	}
	return table
}

// prepareTable lists the arguments that prepare gets in a case, and their attributes.
func prepareTable(c *reference.Case) string {
	table := "| Argument of `prepare` | In `shape-0` |\n|---|---|"
	var add func(prefix string, fields []reference.Field)
	add = func(prefix string, fields []reference.Field) {
		for _, f := range fields {
			text := fmt.Sprintf("`%#v`", f.Value)
			switch v := f.Value.(type) {
			case []reference.Field:
				add(prefix+f.Name+".", v)
				continue
			case reference.Ref:
				in := c.Inputs[slices.IndexFunc(c.Inputs, func(in reference.Input) bool { return in.Name == string(v) })]
				text = fmt.Sprintf("`(%s)` %s", strings.ReplaceAll(strings.Trim(fmt.Sprint(in.Shape), "[]"), " ", ", "), in.DType)
				if in.Name != f.Name {
					text = "The same as `" + prefix + in.Name + "`"
				}
			}
			table += fmt.Sprintf("\n| `%s%s` | %s |", prefix, f.Name, text)
		}
	}
	add("", c.Prepare)
	return table
}
