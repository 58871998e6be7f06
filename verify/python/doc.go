// Package python runs a bundle's Torch and Triton kernels in worker processes,
// and traces their Triton launches for package compile.
//
// [Find] locates an interpreter, or installs one. A [Pool] imports Torch once and
// forks a fresh worker for each rank of each session:
//
//	interpreter, err := python.Find(ctx, python.FindOptions{})
//	pool := python.NewPool(interpreter, python.Options{})
//	defer pool.Close()
//	kernel := pool.Kernel(bundle, bundle.Rows()[0]) // a verify.Kernel
//
// A worker runs the bytes of the bundle's snapshot, in a private folder, with a
// scrubbed environment. It is never shown an expected value. It is contained (see
// [Options.Sandbox]), but a bundle can still forge what the worker says of graphs, bindings and times.
package python
