// Package catalog describes what can be competed for: slots, targets, arenas
// and model profiles, with digests equal to the validator's.
//
//	cat := catalog.Default()
//	slot, _ := cat.Slot("norm.rmsnorm")
//	fmt.Println(slot.Signature()) // entry(x, weight, out, eps)
//
// A [Slot] is a call boundary in the inference engine. A [Target] is a reward
// unit over one or more slots; a bundle asks for exactly one. An [Arena] is the
// deployment that measures submissions, and may close some targets.
//
// The competition changes its targets from time to time, so the built-in
// catalog is only a default: [Parse] reads another from the validator's JSON
// snapshot, and [New] builds one from Go values. A [Catalog] is immutable and
// safe for concurrent use; its methods return copies.
package catalog
