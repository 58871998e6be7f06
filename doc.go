// Package cacheon is the map of a library that judges GPU-kernel bundles for the
// Cacheon competition. It exports nothing; import the packages below.
//
// Each answers one question about a bundle:
//
//	What can be competed for?           catalog
//	Is it well formed?                  manifest, manifest/direct
//	Which target does it claim?         resolve
//	Will the validator refuse its code? scan
//	All three, for an editor or CI?     lint
//	Is it original?                     copydetect
//	Does it build?                      verify/compile
//	Is it correct?                      verify, verify/node, verify/runner
//	Is it faster?                       stats, verify/bench
//	What becomes of the submission?     intake, intake/ledger
//
// To ask all but the question of speed at once, as `cacheon check` does:
//
//	report, err := intake.Check(ctx, intake.Request{Path: "my_bundle"}, intake.Options{})
//
// Under verify, package reference defines each slot's inputs and trusted result,
// tensor holds them, and compare finds where a kernel's result is wrong. Package
// python runs Torch and Triton kernels, native runs CUDA kernels, and sandbox
// contains both. Package starter holds correct bundles to start from, and cuda
// binds the CUDA driver.
//
// Every finding about a bundle is a problem.Problem, and every PASS or FAIL is a
// problem.Verdict. Packages stats and cuda know nothing of bundles, and have
// errors of their own.
//
// # Two answers
//
// Miners pay to submit, and validators must agree with one another, so "what
// will the validator do?" is answered exactly as Cacheon's own Python does it.
// "What is true?" goes further, with probes, intervals and warnings. Reports
// keep the two apart, and each package's Parity option gives the first alone.
//
// # Results and errors
//
// A faulty bundle is a result: a FAIL in a report, or an error that is a
// problem.List. Any other error means that nothing was decided. A check that
// could not run is reported as not run, never as passed.
//
// # Conventions
//
// Options come last, in a struct whose zero value works. Long work takes a
// context first. A baseline comes before its candidate, and an earlier bundle
// before a later one. Results marshal to JSON. A nil or zero argument gives an
// error, but a handle such as a Bundle, Harness or Ledger must come from its
// constructor before its methods are called.
//
// What a release's docs and examples show keeps working, unless CHANGELOG.md gives
// an upgrade step. Structs may gain fields, so name the fields in a literal.
package cacheon
