// Package catalog describes what can be competed for. A [Catalog] is one rule
// set: its targets, the format of its bundles, and its arenas.
//
//	rules := catalog.Current()
//	target, _ := rules.TargetOf("model.layers.*.mlp")
//	fmt.Println(target.ID) // forward_pass
//
// A [Target] is a reward unit, and a bundle asks for exactly one. Under the
// [Current] rules a target has roots, and a bundle names an [Address] below them,
// such as a module of the served model. Under the retired rules of [Default] a
// target is made of slots; a [Slot] is a fixed call boundary with a signature. An
// [Arena] is a deployment that measures submissions, and may close some targets.
//
// The built-in sets are embedded data, and [For] picks the one that a manifest
// is written for. [Parse] reads another from a rules file or the validator's
// snapshot, and [New] builds one from Go values. A Catalog is immutable and safe
// for concurrent use; its methods return copies.
package catalog
