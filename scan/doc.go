// Package scan reads a bundle's sources and runs none of them. It reports what
// the validator's source policy and intake refuse, Triton kernels that fail in
// the arena, and code on the path from an entry that a CUDA graph cannot capture.
//
//	b, err := manifest.Open("my_silu")
//	...
//	report, err := scan.Bundle(ctx, b, scan.Options{})
//	fmt.Println(report.Verdict, report.Findings)
//
// The policy is the validator's, so harmless code such as self.__class__ is
// refused here too, with what to write instead. It matches names, and is no
// sandbox: a clean bundle is not thereby safe to run.
package scan
