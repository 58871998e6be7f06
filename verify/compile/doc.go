// Package compile builds device code for a GPU that is not there, and runs none of it.
//
//	report, err := compile.CUDA(ctx, os.DirFS("."), "silu.cu", compile.Options{Architecture: "sm90"})
//	fmt.Println(report.OK, report.Problems)
//
// The report gives each kernel's registers, spills, shared memory and occupancy.
//
// Device code in CUDA C goes through NVRTC, in a contained child. [Bundle] compiles all
// that a bundle holds. Its Triton and CuTe kernels need a Python worker as the [Tracer],
// and its extensions a [Toolkit], so most programs call it through runner.Runner.Compile.
//
// Code that could not be compiled here is never passed in silence: the report is
// not OK, and a warning says what was left out.
package compile
