package resolve

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"unsafe"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/closure"
	"github.com/cacheon-go/cacheon/internal/ordered"
	"github.com/cacheon-go/cacheon/internal/parallel"
	"github.com/cacheon-go/cacheon/internal/text/canonjson"
	"github.com/cacheon-go/cacheon/manifest"
)

type object = map[string]any

// payloadDigest identifies what the validator takes from a resolved bundle.
// It reorders and changes rows.
func payloadDigest(slots map[string]*catalog.Slot, b *manifest.Bundle, rows []manifest.Row, sources *closure.Closure) string {
	m := b.Manifest()
	var files, metadata, ops, patches, steps []any

	slices.SortFunc(m.DepPatches, func(a, b manifest.DepPatch) int {
		return cmp.Or(cmp.Compare(a.Target, b.Target), cmp.Compare(a.Path, b.Path))
	})
	var patchFiles []string
	for _, p := range m.DepPatches {
		patches, patchFiles = append(patches, object{"target": p.Target, "path": p.Path}), append(patchFiles, p.Path)
	}
	slices.Sort(patchFiles)
	addFiles := func(role string, paths []string) {
		added := make([]any, len(paths))
		_ = parallel.For(context.Background(), len(paths), 8, func(lo, hi int) { // only a context can make it fail
			for i := lo; i < hi; i++ {
				data, _ := b.File(paths[i])
				file := fileIdentity(paths[i], unsafe.Slice(unsafe.StringData(data), len(data))) // hashing only reads
				file["role"], file["mode"] = role, 0o444
				added[i] = file
			}
		})
		files = append(files, added...)
	}
	addFiles("cuda", sources.CUDA)
	addFiles("dep_patch", patchFiles)
	addFiles("python", sources.Python)

	byMetadata := map[string]*manifest.Row{}
	slices.SortFunc(rows, func(a, b manifest.Row) int {
		return cmp.Or(cmp.Compare(a.Slot, b.Slot), cmp.Compare(a.Variant, b.Variant))
	})
	for i := range rows {
		row := &rows[i]
		if ops = append(ops, rowIdentity(slots[row.Slot], row)); row.MetadataPath != "" {
			byMetadata[row.MetadataPath] = row
		}
	}
	for _, path := range slices.Sorted(maps.Keys(byMetadata)) {
		metadata = append(metadata, fileIdentity(path, byMetadata[path].CanonicalMetadata()))
	}
	for _, s := range b.RebuildSteps() {
		steps = append(steps, object{"type": "repo_python", "path": s.Path, "patcher_id": s.PatcherID, "patcher_sha256": s.PatcherSHA256})
	}
	return canonjson.MustDigest("cacheon.contribution.selected-payload", object{
		"abi_version":                 m.ABIVersion,
		"materializer_policy_version": 2,
		"files":                       files,
		"metadata":                    metadata,
		"ops":                         ops,
		"patches":                     patches,
		"rebuild":                     object{"schema_version": 1, "steps": steps},
	})
}

func deltaDigest(payload, target, spec string) string {
	return canonjson.MustDigest("cacheon.contribution.selected_delta", object{
		"selected_payload_digest": payload, "target_id": target, "target_spec_digest": spec,
	})
}

func fileIdentity(path string, data []byte) object {
	sum := sha256.Sum256(data)
	return object{"path": path, "sha256": hex.EncodeToString(sum[:]), "size": len(data)}
}

func rowIdentity(slot *catalog.Slot, row *manifest.Row) object {
	own := manifest.NewDomain(row.Op, manifest.Metadata{})
	orNull := func(s string) any {
		if s == "" {
			return nil
		}
		return s
	}
	id := object{
		"slot": row.Slot, "variant": row.Variant, "source": row.Source, "entry": row.Entry,
		"prepare": orNull(row.Prepare), "setup": orNull(row.Setup), "metadata": orNull(row.MetadataPath),
		"base_kernel": orNull(row.BaseKernel), "override_point": orNull(row.OverridePoint),
		"dtypes":        array(own.Set("dtype").Texts()),
		"architectures": array(own.Set("architecture").Texts()),
		"cuda_sources":  array(ordered.Set(row.CUDASources)),
	}
	if len(row.AOTExports) > 0 {
		maps.Copy(id, artifactIdentity(slot, row))
	}
	return id
}

// array returns values in the form that canonical JSON writes as [] when empty.
func array[T any](values []T) []any {
	items := make([]any, len(values))
	for i, v := range values {
		items[i] = v
	}
	return items
}
