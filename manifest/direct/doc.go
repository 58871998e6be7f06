// Package direct reads launch plans: the aot_exports and artifact_resources of
// a manifest row, which describe CUDA kernel launches as data.
//
//	plan, err := row.Artifact.Select(args)
//	packer, err := plan.Steps[0].NewPacker(offsets)
//	launches, err := packer.Pack(args)
//
// [Decode] accepts exactly the rows that the validator loads, and warns about
// those that load but can never work. The manifest package calls it for you.
//
// Decoding also compiles each export's expressions and parameters. A [Packer]
// then turns a call's arguments into grids and parameter buffers without
// allocating. Nothing here touches a GPU; verify/native launches the result.
package direct
