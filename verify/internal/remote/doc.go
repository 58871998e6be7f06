// Package remote makes child processes into a [verify.Session].
//
//	session, err := remote.Launch(ctx, command, setup, payload) // in the judge
//	err := remote.Serve(open)                                   // in a child written in Go
//
// [NewSession] does the same for several ranks, however they were started, and
// [Blame] decides whose fault a failure is.
//
// # Protocol
//
//	host                                  child
//	{"setup", "rank", "payload"}          {"machine"} or {"error"}
//	{"unmap": name}
//	{"map": {"buffer", "size"}} + memory
//	{"steps": [...]}                      {"begin": i} before each step, then {"reply"}
//
// Whatever a child sends is bounded and checked before it is used.
package remote
