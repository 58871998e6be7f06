// Package reference says what each slot is tested on and what the right answer is.
//
//	def, err := reference.For(slot, "")
//	c, err := def.Case(reference.Config{DType: catalog.BFloat16}, def.Shapes[0])
//	ranks := c.Draw(seed)
//	want, err := c.Expect(ctx, ranks)
//
// A [Definition] turns a [Shape] into a [Case]: the layouts of the call's
// tensors, its scalars and its call descriptor. That is cheap, because values come
// later, from a seed, and the trusted result from the values.
//
// [Definition.Shapes] are the validator's. [Definition.Probes] go further: small
// cases that vary what those shapes hold fixed, each with a [Bound] on how far
// an honest kernel may stray. [Definition.Generate] draws further cases from a
// seed, and [Definition.Shrink] makes a failing one small.
//
// A seed gives the same inputs on any machine and any number of cores. They
// follow the validator's distributions but are not its values. The package runs
// and grades nothing; package verify does. To test a slot of your own, fill in
// a Definition.
package reference
