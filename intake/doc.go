// Package intake takes a bundle from submission to disposition.
//
// A miner asks what the validator will say, before paying:
//
//	report, err := intake.Check(ctx, intake.Request{Path: "my_silu"}, intake.Options{})
//	for _, gate := range report.Gates { ... }
//
// A validator applies [Rules], which are pure functions over [Submission] values:
//
//	s, problems, err := rules.Admit(ctx, request) // the gates that run no bundle code
//	all, err = rules.Decide(append(all, s))       // copies and replays
//	s, err = rules.Record(s, result)              // a screen or a qualification run
//
// They work with any storage; package ledger supplies one on SQLite. The chain,
// payments, downloads, quotas and the serving engine are the caller's.
//
// By default the rules mend the known faults of Cacheon's own validator, so that
// the first author is never the copy and the order in which downloads finish
// does not matter. [Rules.Parity] keeps the faults, for a validator that must
// agree with others.
package intake
