// Package node judges a bundle that replaces modules of the served model, in SGLang itself.
//
//	engine := node.New(node.Options{})
//	defer engine.Close()
//	report, err := engine.Verify(ctx, bundle, verify.Options{})
//	fmt.Println(report.Outcome, report.ParityOutcome)
//
// SGLang serves a miniature model, or any Hugging Face model that
// [verify.Options.Model] names, in two contained workers. One has the bundle
// bound and runs alone, as it would be served. The other never loads it, and
// answers each call as stock, as the audit's twin and in float32.
//
// The report's ParityOutcome is the validator's audit. Its Outcome also fails what
// the audit forgives: a few wrong rows, writes to other requests' cache, changed
// weights, an overwritten buffer, and a kernel that is right only after stock has run.
//
// The audit works alone too, on tensors from anywhere: see [RowErrors] and [Audit].
package node
