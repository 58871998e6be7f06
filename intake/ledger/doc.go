// Package ledger keeps the dispositions of package intake in one SQLite file.
//
//	l, err := ledger.Open(ctx, "intake.db")
//	s, err := l.Submit(ctx, rules, intake.Request{Path: "my_silu.tar.gz", Author: "alice"})
//	s, err = l.Record(ctx, rules, s.ID, "", intake.Result{Decision: intake.Fail, Reason: "candidate_slower"})
//
// Each call is one transaction, on disk before the call returns: after a crash
// or a full disk, a disposition is there whole or not at all. Several processes
// may write while others read, provided that all are on one host; SQLite's
// write-ahead log does not work over a network file system.
//
// Workers take submissions with [Ledger.Lease]. An [intake.RequestError] is the
// fault of a call; any other error is the ledger's or its operator's.
//
// A ledger pins the settings of the rules under which it is first written, and
// refuses a call that brings others.
//
// The tables are meant to be read with plain SQL too; docs/validators.md lists them.
package ledger
