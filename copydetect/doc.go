// Package copydetect decides whether a bundle holds someone else's work.
//
//	print, err := copydetect.Take(bundle)
//	ix := copydetect.NewIndex(copydetect.Options{})
//	err = ix.Add(copydetect.Entry{ID: "a1", Author: "alice", Fingerprint: earlier})
//	r := ix.Check(copydetect.Entry{Author: "bob", Fingerprint: print})
//	fmt.Println(r.Verdict, r.Reason) // copy copy_of:a1
//
// A [Fingerprint] records what each function computes, as a set of steps: an
// operation with the operations that feed it. Names, layout, constants, dead
// code and the order of independent statements make no difference to it, and
// code is followed into the bundle's helpers and macros. Index algebra and
// loops are read in one form, and a kernel is still found after a few other edits.
//
// The measure is containment, not similarity: how much of the earlier bundle's
// own work is inside the later one, whatever surrounds it. Public code, launch
// boilerplate and short code belong to nobody. A [Copy] may fail a paid
// submission unattended, so a doubtful case is only [Advisory].
//
// Each [Report] also gives the answer of the validator's own rule, which misses
// most disguises and fails some honest work.
//
// Use [Compare] for one pair, an [Index] for a stream of submissions,
// [Fingerprint.Keys] to keep an index in a database, and [Survey] to map a
// collection. The package does not recognise an algorithm written afresh or
// ported to another language.
package copydetect
