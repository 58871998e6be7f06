package node

import (
	"io/fs"
	"path"
	"strings"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/verify"
)

// shippedFor returns the whole model of an arena, from the config that this package
// holds for it, or nil. A config is named for the model, without its date or quantisation.
func shippedFor(arena *catalog.Arena) (found *model) {
	files, _ := fs.Glob(miniatures, "miniatures/arenas/*.json")
	for _, file := range files {
		name := strings.TrimSuffix(path.Base(file), ".json")
		if !strings.HasPrefix(strings.ToLower(arena.Model), name) {
			continue
		}
		config, _ := miniatures.ReadFile(file)
		// One name may begin another, as GLM-5.3 does GLM-5.3-Flash.
		if m, err := parseModel(arena.Model[:len(name)], config); err == nil && m.Architectures[0] == arena.ModelArchitecture {
			found, m.shipped = m, true
		}
	}
	return found
}

// findShipped returns the model of the arena that has the name, or the arena's model that has it, or nil.
func findShipped(name string, opts verify.Options) (m *model, isArena bool) {
	for _, arena := range append([]catalog.Arena{*opts.Arena}, opts.Catalog.Arenas()...) {
		if arena.Name != name && !strings.HasPrefix(strings.ToLower(arena.Model), strings.ToLower(name)) {
			continue
		}
		m := shippedFor(&arena)
		if arena.Name == name || m != nil && (strings.EqualFold(m.name, name) || strings.EqualFold(arena.Model, name)) {
			return m, true
		}
	}
	return nil, false
}

// isOf reports whether a model is the arena's, though perhaps shrunk and not quantised.
func (m *model) isOf(arena *catalog.Arena) bool {
	name, wanted := strings.ToLower(m.name), strings.ToLower(arena.Model)
	if m.shipped {
		return strings.HasPrefix(wanted, name) && m.Architectures[0] == arena.ModelArchitecture
	}
	return !m.builtIn && wanted != "" && strings.Contains(name, wanted)
}
