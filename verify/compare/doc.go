// Package compare says whether one tensor is close enough to another, and where it is not.
//
//	r := compare.AllClose(got, want, compare.Tolerance{Atol: 0.02, Rtol: 0.02})
//	fmt.Println(r.Pass, r.Miss)
//
// [AllClose], [MatchedRatio], [Cosine] and [Overlap] score exactly as the
// validator does, weak spots included. [Within], [Ranking] and [Selection] hold
// every row to [Limits] that follow its own scale. The tensors may differ in dtype
// and strides. The work is spread over all cores, and their number changes no score.
//
// The package knows nothing of slots or kernels. Package verify chooses the
// comparison that a slot's contract asks for.
package compare
