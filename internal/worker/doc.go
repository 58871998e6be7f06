// Package worker runs untrusted kernels in child processes.
//
// [Start] makes a [Process]: a contained child in a process group and folder of its own,
// with a scrubbed environment, capped output and a socket as descriptor 3.
// [NewSession] turns such children into a [verify.Session]; [Launch] does both
// for one child, and [Serve] is the other end for a child written in Go.
//
// # Protocol
//
// A frame is a little-endian uint32 length and that many bytes of JSON.
// Descriptors travel with a frame's first bytes, and only towards the child.
//
//	host                                  child
//	{"setup", "rank", "payload"}          {"machine"} or {"error"}
//	{"unmap": name}
//	{"map": {"buffer", "size"}} + memory
//	{"steps": [...]}                      {"begin": i} before each step, then {"reply"}
//
// Whatever a child sends is bounded and checked before it is used.
package worker

import "errors"

// ErrUnsupported means that this system cannot run workers.
var ErrUnsupported = errors.New("running a kernel in a worker needs Linux or macOS")
