// Package verify decides whether a kernel computes what its slot demands.
//
//	slot, _ := catalog.Default().Slot("activation.silu_and_mul")
//	report, err := verify.Run(ctx, slot, verify.Func(mySiLU), verify.Options{})
//	fmt.Println(report.Outcome, report.Failures())
//
// [Run] takes one [Kernel]: a Go function, or one from package python or native.
// [Bundle] takes every row of a bundle; package runner chooses their kernels.
//
// A [Report] gives two answers. ParityOutcome is the result of the validator's
// own shapes and comparators. Outcome adds what those miss: guard bytes around
// every tensor, error bounds that follow each row's scale, and probes that vary
// what the validator's shapes hold fixed. A faulty kernel is an outcome, never
// an error, and a missing interpreter or GPU is [NoDecision], never [Fail].
//
// Inputs, references and comparisons are computed here, on all cores, while the
// kernel starts and runs. The kernel is never shown an expected value.
//
// Every way to run a bundle begins with [Admit], which resolves and scans it once.
// [Comparator], [CompareBound], [Poison], [Guard] and [Mutation] apply the judge's
// checks without a kernel; package compare does the arithmetic, and package
// reference makes the cases. [PredictGraphs] reads the validator's graph verdict
// from metadata, and a [Harness] lends a kernel's session for steps of your own.
package verify
