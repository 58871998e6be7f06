// Package manifest reads a kernel bundle as data, without running any of it.
//
//	b, err := manifest.Open("my_silu") // a folder or a .tar.gz
//	fmt.Println(b.Hash(), b.Rows()[0].Entry)
//
// A [Tree] is an immutable, bounded snapshot of a bundle's files; it has the
// content hash and needs no valid manifest. A [Bundle] is a tree whose
// manifest.toml, metadata, patches and rebuild.json have been read. Everything
// that judges a bundle uses the snapshot's bytes, so the thing judged is the
// thing hashed.
//
// Each [Row] of a bundle has a [Domain]: the set of calls that its kernel can
// serve. Domains can be intersected, compared and asked about a [Call].
//
// A refusal is a [problem.List] that holds every fault found. Files as people
// save them (with a byte order mark, say) are read as they were meant; where
// the validator would refuse one, [Bundle.Problems] has a warning marked
// ValidatorRefuses. Package resolve decides which target a bundle claims.
package manifest
