package native

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/big"
	"strconv"
	"strings"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/cuda"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/manifest/direct"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify"
)

// Direct returns the kernel that executes the launch plans of a row for slot, over
// an image for each export, by name. Images that the row does not need are ignored.
//
// The error is a [problem.List] if the validator would not admit the plans. Any
// other, such as a missing image, is not the bundle's fault.
func Direct(slot catalog.Slot, row manifest.Row, images map[string]Image, opts Options) (verify.Kernel, error) {
	if err := checkExports(row.Artifact, images); err != nil {
		return nil, err
	}
	table := map[string]any{"aot_exports": row.AOTExports}
	if len(row.ArtifactResources) > 0 {
		table["artifact_resources"] = row.ArtifactResources
	}
	p := &plans{Slot: catalog.Slot{ID: slot.ID, Kind: slot.Kind, Args: slot.Args}, Images: map[string]Image{}}
	for x := range exportsOf(row.Artifact) {
		p.Images[x.Name] = images[x.Name]
	}
	var err error
	p.Table, err = json.Marshal(mapLeaves(table, spellFloat))
	return &kernel{job: job{Plans: p}, opts: opts}, err
}

// plans is a row's launch plans in a form that can be sent to a child, which decodes them again.
type plans struct {
	Slot   catalog.Slot     `json:"slot"`
	Table  json.RawMessage  `json:"table"`
	Images map[string]Image `json:"images"`
}

func (p *plans) program(start func(Image) *build) (program, error) {
	var table map[string]any
	d := json.NewDecoder(bytes.NewReader(p.Table))
	d.UseNumber()
	if err := d.Decode(&table); err != nil {
		return nil, err
	}
	artifact, problems := direct.Decode(direct.Row{Slot: p.Slot, Table: mapLeaves(table, readNumber).(map[string]any)})
	if artifact == nil {
		return nil, fmt.Errorf("the row's launch plans are not those of %s: %v", p.Slot.ID, problems)
	}
	return &planned{slot: p.Slot, artifact: artifact, builds: startBuilds(artifact, p.Images, start)}, nil
}

func mapLeaves(v any, f func(any) any) any {
	switch v := v.(type) {
	case map[string]any:
		out := make(map[string]any, len(v))
		for key, item := range v {
			out[key] = mapLeaves(item, f)
		}
		return out
	case []any:
		out := make([]any, len(v))
		for i, item := range v {
			out[i] = mapLeaves(item, f)
		}
		return out
	}
	return f(v)
}

// spellFloat gives each float an exponent, because a plan treats 1.0 and 1 as different values.
func spellFloat(v any) any {
	if f, ok := v.(float64); ok {
		return json.Number(strconv.FormatFloat(f, 'e', -1, 64))
	}
	return v
}

func readNumber(v any) any {
	n, ok := v.(json.Number)
	if !ok {
		return v
	}
	if strings.Contains(string(n), "e") {
		f, _ := n.Float64()
		return f
	}
	if i, err := n.Int64(); err == nil {
		return i
	}
	huge, _ := new(big.Int).SetString(string(n), 10)
	return huge
}

// planned is the program of a row with launch plans.
type planned struct {
	slot     catalog.Slot
	artifact *direct.Artifact
	builds   map[string]*build
	executor *Executor
}

func (p *planned) load(gpu *cuda.Context) (_ problem.List, err error) {
	if p.executor, err = newExecutor(gpu, p.artifact, p.builds); err != nil {
		return nil, err
	}
	warnings := p.executor.Problems()
	for x := range exportsOf(p.artifact) {
		if x.Role == direct.Destroy {
			warnings = append(warnings, problem.Warnf("not_exercised", "the destroy step %q was loaded but not judged: it runs only when the engine closes", x.Name).At("manifest.toml", 0))
		}
	}
	return warnings, nil
}

func (p *planned) prepare(*cuda.Stream, []argument) (any, error) {
	return nil, unavailable(fmt.Errorf("launch plans cannot serve the prepare step of %s", p.slot.ID))
}

func (p *planned) call(s *cuda.Stream, args []argument, f *fence) error {
	values := make([]any, len(args))
	for i, a := range args {
		switch a.Kind {
		case verify.ArgTensor:
			values[i] = a.tensor
		case verify.ArgFloat:
			values[i] = a.Float
		case verify.ArgInt:
			values[i] = a.Int
		case verify.ArgBool:
			values[i] = a.Bool
		}
	}
	return p.executor.call(s, values, f)
}

func (p *planned) alignment(arg string) int {
	for _, source := range p.artifact.Sources {
		if source.Arg >= 0 && p.slot.Args[source.Arg].Name == arg {
			return source.AssumedAlign
		}
	}
	return 0
}

func (p *planned) close() error {
	if p.executor == nil {
		return nil
	}
	return p.executor.Close()
}
