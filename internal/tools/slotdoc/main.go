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
	text, err := render()
	if err == nil {
		err = os.WriteFile(os.Args[1], text, 0o666)
	}
	if err != nil {
		log.Fatal(err)
	}
}

// A target is a section of the page. Only that of a slot target has a Slot and Tests.
type target struct {
	catalog.Target
	Slot   catalog.Slot
	Closed string
	// Short is the folder of its starter, without the ending.
	Short string
	Tests []tests
}

// A tests value is how a slot is tested, with no model profile or with one.
type tests struct {
	*reference.Definition
	Model  catalog.Profile
	Sample *reference.Case
	Probes []reference.Probe
}

// A page holds what all targets share, so that it is said once.
type page struct {
	Targets    []target
	Fields     []string
	Tolerances string
	// Profiled is how the first slot that the arena's model changes is tested under it.
	Profiled *tests
	Reasons  []reason
}

func newPage(targets []target) (page, error) {
	first := targets[0]
	p := page{Targets: targets, Fields: fields(first.Tests[0].Sample.Call), Tolerances: tolerances(first.Slot)}
	for _, t := range targets {
		if t.Tests == nil {
			continue
		}
		if tolerances(t.Slot) != p.Tolerances {
			return p, fmt.Errorf("the page has no place for the tolerances of %s", t.ID)
		}
		p.Fields = without(p.Fields, without(p.Fields, fields(t.Tests[0].Sample.Call)))
		if p.Profiled == nil && len(t.Tests) > 1 {
			p.Profiled = &t.Tests[1]
		}
	}
	p.Reasons = listReasons(targets)
	return p, nil
}

func fields(c manifest.Call) []string { return slices.Sorted(maps.Keys(c)) }

func render() ([]byte, error) {
	cat, arena := catalog.Default(), catalog.DefaultArena()
	var targets []target
	for _, t := range cat.Targets() {
		folder, err := starterFolder(t.ID)
		if err != nil {
			return nil, err
		}
		section := target{Target: t, Closed: arena.Closed[t.ID], Short: strings.TrimSuffix(folder, "_torch")}
		if slot, ok := cat.Slot(t.ID); ok {
			section.Slot = slot
			if section.Tests, err = testsOf(slot, arena.Model); err != nil {
				return nil, err
			}
		}
		targets = append(targets, section)
	}
	p, err := newPage(targets)
	if err != nil {
		return nil, err
	}
	tmpl, err := template.New("").Funcs(template.FuncMap{
		"codes": codes, "comparator": comparator, "arguments": arguments, "shapeTable": shapeTable, "viewTable": viewTable,
		"fields": fields, "otherFields": without, "join": strings.Join,
	}).Parse(layout)
	if err != nil {
		return nil, err
	}
	var b bytes.Buffer
	err = tmpl.Execute(&b, p)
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

// arguments lists the shapes of a slot's tensors and the types of its scalars. Neighbours that are alike share one.
func arguments(slot catalog.Slot) string {
	var text, last string
	for _, a := range slices.Concat(slot.PrepareArgs, slot.Args) {
		name, kind := "`"+a.Name+"`", strings.TrimSpace(string(a.DType)+" "+strings.ReplaceAll(a.Shape, " ", ""))
		switch {
		case a.Kind == catalog.Prepared || a.Kind == catalog.Group:
			continue
		case a.Kind == catalog.Scalar:
			kind = string(a.Type)
		case a.Kind == catalog.Output:
			name = "→" + name
		case slices.Contains(slot.Contract.DynamicInputs, a.Name):
			name = "↻" + name
		}
		if kind == last {
			text += ", "
		} else if last != "" {
			text += " `" + last + "`; "
		}
		text, last = text+name, kind
	}
	return text + " `" + last + "`"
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

func tolerances(slot catalog.Slot) string {
	var list []string
	for _, t := range slot.Contract.Tolerances {
		list = append(list, fmt.Sprintf("%s and %s in %s", t.Atol, t.Rtol, t.DType))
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
	table := "|Case|`" + strings.Join(keys, "`|`") + "`|\n" + strings.Repeat("|---", len(keys)+1) + "|"
	for i, shape := range shapes {
		cells := make([]string, len(keys))
		for _, p := range shape {
			cells[slices.Index(keys, p.Key)] = fmt.Sprint(p.Value)
		}
		table += fmt.Sprintf("\n|`shape-%d`|%s|", i, strings.Join(cells, "|"))
	}
	return table
}

// viewTable lists the attributes of the view that prepare gets in a case. Those with equal values share a row.
func viewTable(c *reference.Case) string {
	var values []string
	names := map[string][]string{}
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
					text = "The same tensor as `" + in.Name + "`"
				}
			}
			if names[text] == nil {
				values = append(values, text)
			}
			names[text] = append(names[text], prefix+f.Name)
		}
	}
	for _, arg := range c.Prepare {
		if view, ok := arg.Value.([]reference.Field); ok {
			add("", view)
		}
	}
	table := "|Attributes|Value|\n|---|---|"
	for _, text := range values {
		table += fmt.Sprintf("\n|%s|%s|", codes(names[text]), text)
	}
	return table
}

func without(list, unwanted []string) []string {
	return slices.DeleteFunc(slices.Clone(list), func(v string) bool { return slices.Contains(unwanted, v) })
}
