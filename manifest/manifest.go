package manifest

import (
	"bytes"
	"slices"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/text/document"
	"github.com/pelletier/go-toml/v2"
)

const (
	// abiVersion is the abi_version that is written. An older name is still read.
	abiVersion = "cacheon-op-abi-v0"
	// DefaultVariant is the variant of a row that names none.
	DefaultVariant = "default"

	manifestFile = "manifest.toml"
	rebuildFile  = "rebuild.json"
)

// A Manifest is the content of manifest.toml. In one that was read, strings
// are trimmed and paths are clean.
type Manifest struct {
	// BundleID is a label. The bundle's identity is [Tree.Hash].
	BundleID   string `json:"bundle_id"`
	ABIVersion string `json:"abi_version"`
	// Competition is nil if the target is left to be inferred.
	Competition *Competition `json:"competition,omitempty"`
	Ops         []Op         `json:"ops"`
	DepPatches  []DepPatch   `json:"dep_patches,omitempty"`
}

// A Competition names the target that a bundle asks for.
type Competition struct {
	Target string       `json:"target" toml:"target"`
	Mode   catalog.Mode `json:"mode" toml:"mode"`
	// Arena is the ID of the arena to be measured in; empty means the default one.
	Arena string `json:"arena,omitempty" toml:"arena,omitempty"`
}

// An Op is one [[ops]] table: a variant of a slot's kernel.
type Op struct {
	// Slot is a slot's ID or, under rules of addresses, a [catalog.Address].
	Slot    string `json:"slot" toml:"slot"`
	Variant string `json:"variant" toml:"variant,omitempty"`
	// Source is the Python file that defines Entry, Prepare and Setup.
	Source  string `json:"source" toml:"source"`
	Entry   string `json:"entry" toml:"entry"`
	Prepare string `json:"prepare,omitempty" toml:"prepare,omitempty"`
	Setup   string `json:"setup,omitempty" toml:"setup,omitempty"`
	// DTypes and Architectures are as written; empty means no limit.
	DTypes        []string `json:"dtypes,omitempty" toml:"dtypes,omitempty"`
	Architectures []string `json:"architectures,omitempty" toml:"architectures,omitempty"`
	MetadataPath  string   `json:"metadata_path,omitempty" toml:"metadata,omitempty"`
	BaseKernel    string   `json:"base_kernel,omitempty" toml:"base_kernel,omitempty"`
	OverridePoint string   `json:"override_point,omitempty" toml:"override_point,omitempty"`
	CUDASources   []string `json:"cuda_sources,omitempty" toml:"cuda_sources,omitempty"`
	// AOTExports and ArtifactResources are tables of plain TOML values that
	// declare prebuilt device code. [Row.Artifact] is their decoded form.
	AOTExports        []any `json:"-" toml:"aot_exports,omitempty"`
	ArtifactResources []any `json:"-" toml:"artifact_resources,omitempty"`
	// UnknownKeys are the table's other keys, sorted. No target allows any, and
	// they are never written.
	UnknownKeys []string `json:"unknown_keys,omitempty" toml:"-"`
}

// A DepPatch declares a patch to a dependency of the engine.
type DepPatch struct {
	// Target is the dependency, such as "flashinfer".
	Target string `json:"target" toml:"target"`
	Path   string `json:"path" toml:"path"`
}

// Encode returns m as the text of manifest.toml, always with the current
// abi_version. It refuses, with a [problem.List], a manifest that could not
// be read back; whether its files exist is for [Open] to say.
func (m Manifest) Encode() ([]byte, error) {
	file := struct {
		BundleID    string       `toml:"bundle_id"`
		ABIVersion  string       `toml:"abi_version"`
		Competition *Competition `toml:"competition,omitempty"`
		Ops         []Op         `toml:"ops"`
		DepPatches  []DepPatch   `toml:"dep_patches,omitempty"`
	}{m.BundleID, abiVersion, m.Competition, slices.Clone(m.Ops), m.DepPatches}
	rows := map[string]int{}
	for _, op := range m.Ops {
		rows[op.Slot]++
	}
	for i, op := range m.Ops {
		if op.Variant == DefaultVariant && rows[op.Slot] == 1 {
			file.Ops[i].Variant = ""
		}
	}
	var text bytes.Buffer
	if err := toml.NewEncoder(&text).Encode(file); err != nil {
		return nil, err
	}
	var r report
	if doc := r.parse("manifest_syntax", manifestFile, text.String(), document.ParseTOML); doc != nil {
		readManifest(&r, doc, chooseRules(doc))
	}
	if err := r.list.Sorted().Err(); err != nil {
		return nil, err
	}
	return text.Bytes(), nil
}

func (m Manifest) clone() Manifest {
	m.Competition, m.DepPatches, m.Ops = clonePointer(m.Competition), slices.Clone(m.DepPatches), slices.Clone(m.Ops)
	for i, op := range m.Ops {
		m.Ops[i] = op.clone()
	}
	return m
}

func (op Op) clone() Op {
	for _, list := range []*[]string{&op.DTypes, &op.Architectures, &op.CUDASources, &op.UnknownKeys} {
		*list = slices.Clone(*list)
	}
	for _, tables := range []*[]any{&op.AOTExports, &op.ArtifactResources} {
		*tables = mapLeaves(*tables, func(v any) any { return v }).([]any)
	}
	return op
}
