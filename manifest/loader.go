package manifest

import (
	"fmt"
	"path"
	"strconv"
	"strings"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/text/document"
	"github.com/cacheon-go/cacheon/manifest/direct"
	"github.com/cacheon-go/cacheon/problem"
)

type loader struct {
	*Tree
	report
	catalog      *catalog.Catalog
	doc          *document.Document
	metadata     map[string]*metadataFile
	byFoldedPath map[string]string
	err          error // why no decision can be reached
}

// load reads the manifest and the files that it declares. The bundle is complete only
// if no error was reported.
func (l *loader) load() *Bundle {
	startUp()
	if l.doc = l.parseManifest(); l.doc == nil {
		return nil
	}
	if l.catalog == nil {
		l.catalog = chooseRules(l.doc)
	}
	b := &Bundle{Tree: l.Tree, doc: l.doc}
	var ok bool
	if b.manifest, ok = readManifest(&l.report, l.doc, l.catalog); !ok {
		return nil
	}
	for i := range b.manifest.Ops {
		b.rows = append(b.rows, l.row(i, &b.manifest.Ops[i]))
	}
	changes := map[string][]Change{}
	for i := range b.manifest.DepPatches {
		p := &b.manifest.DepPatches[i]
		data, ok := l.declared(&p.Path, []string{"dep_patches", strconv.Itoa(i), "path"}, ".patch", ".diff")
		if _, done := changes[p.Path]; ok && !done {
			changes[p.Path] = readPatch(&l.report, p.Path, data)
		}
		b.patches = append(b.patches, Patch{*p, changes[p.Path]})
	}
	b.steps = l.readSteps()
	return b
}

// parseManifest parses manifest.toml. If that fails, it reports why and returns nil.
func (l *loader) parseManifest() *document.Document {
	resolved, _ := l.follow(manifestFile)
	data, ok := l.File(resolved)
	if !ok {
		l.add(l.manifestMissing())
		return nil
	}
	return l.parse("manifest_syntax", manifestFile, data, document.ParseTOML)
}

func (l *loader) row(index int, op *Op) Row {
	at := func(path ...string) []string { return append([]string{"ops", strconv.Itoa(index)}, path...) }
	l.declared(&op.Source, at("source"))
	for i := range op.CUDASources {
		l.declared(&op.CUDASources[i], at("cuda_sources", strconv.Itoa(i)), ".cu", ".cuh")
	}
	row := Row{index: index, doc: l.doc}
	if data, ok := l.declared(&op.MetadataPath, at("metadata")); ok {
		if l.metadata[op.MetadataPath] == nil {
			reported := len(l.list)
			f := readMetadata(&l.report, op.MetadataPath, data, l.catalog)
			f.refused, l.metadata[op.MetadataPath] = l.list[reported:].Err() != nil, f
		}
		row.file = l.metadata[op.MetadataPath]
		row.Metadata, row.Domain = row.file.Metadata, row.file.domain.narrow(*op)
		row.Model = row.file.model
	} else {
		row.Domain = NewDomain(*op, Metadata{GraphSafe: !l.catalog.Reads("metadata.graph_safe")})
	}
	row.Op = *op
	if len(op.AOTExports)+len(op.ArtifactResources) > 0 {
		row.Artifact = l.artifact(row)
	}
	return row
}

func (l *loader) artifact(row Row) *direct.Artifact {
	slot, ok := l.catalog.Slot(row.Slot)
	if !ok {
		slot = catalog.Slot{ID: row.Slot}
	} else if len(slot.Args) == 0 {
		l.err = fmt.Errorf("manifest: the catalog has no signature for %s, so its launch plans cannot be checked; a snapshot records none, but a rules file can", row.Slot)
		return nil
	}
	table := l.doc.Value.(map[string]any)["ops"].([]any)[row.index].(map[string]any)
	artifact, list := direct.Decode(direct.Row{Slot: slot, Table: table, Place: row.Place})
	l.add(list...)
	if artifact != nil && (row.file == nil || !row.file.refused) {
		l.add(artifact.CheckCapabilities(row.file.pins())...)
	}
	return artifact
}

func (l *loader) manifestMissing() problem.Problem {
	p := problem.Errorf("manifest_missing", "there is no file %s at the bundle's root", manifestFile)
	for _, f := range l.files {
		if dir, name := path.Split(f.Path); dir == "" && strings.HasPrefix(strings.ToLower(name), manifestFile) {
			return p.WithFix("rename %s to %s; letter case matters", name, manifestFile)
		}
	}
	for _, f := range l.files {
		if path.Base(f.Path) == manifestFile {
			return p.WithFix("there is one in %s; name that folder instead, or pack it alone", path.Dir(f.Path))
		}
	}
	return p.WithFix("name the folder that holds it, or start a bundle with `cacheon init`")
}
