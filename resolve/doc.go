// Package resolve decides which target a bundle claims, as the validator's
// intake does, and which of its variants serves a call. It runs no bundle code.
//
//	b, err := manifest.Open("my_silu")
//	r, err := resolve.Bundle(b, resolve.Options{})
//	fmt.Println(r.Target, r.Features)
//
// Resolution fails closed. It observes the features that a bundle uses, and
// refuses the bundle unless one registered target has exactly its slots and
// allows all those features, its variants serve disjoint sets of calls, and its
// sources import and include only what the validator can follow. The error is
// a [problem.List] of every fault, each with its code, file, line and fix.
//
// A [Claim] resolves from slots and features alone, with no files. [Route]
// picks the variant for a call. [Choose] answers the earlier question: which
// target, if any, fits an idea?
package resolve
