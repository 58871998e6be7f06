// Package native runs CUDA C, PTX and CUBIN kernels for package verify, with no
// Python. The device code is an [Image]; the host code that launches it is Go:
//
//	var silu = native.Host{Name: "silu", Entry: func(c *native.Call) error {
//		x, out := c.Tensor("x"), c.Tensor("out")
//		return c.Launch("silu", cuda.Linear(out.Len(), 256), x.Buffer, out.Buffer, int32(out.Len()))
//	}}
//
//	func main() {
//		native.ServeIfChild(silu)
//		kernel := native.New(native.Image{Name: "silu.cu", Data: source}, silu, native.Options{})
//		report, err := verify.Run(ctx, slot, kernel, verify.Options{})
//	}
//
// For a bundle that describes its launches as data, [Direct] takes the place of
// the host, and an [Executor] runs such plans on memory of your own.
//
// An illegal address ends CUDA for a whole process, and a kernel that hangs
// cannot be cancelled. So kernels run in a child by default: this same program,
// started again, which is why main must begin with [ServeIfChild]. The child
// is contained; see [Options.Sandbox].
package native
