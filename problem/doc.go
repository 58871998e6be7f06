// Package problem defines how every package reports what it found: a [Problem]
// with a stable code, a place and a fix, and a [Verdict] on the whole.
//
//	_, err := manifest.Open("my_silu")
//	if list, ok := errors.AsType[problem.List](err); ok {
//		fmt.Println(list[0].Code, list[0].Stage(), list[0].Fix)
//	}
//
// A function that refuses its input returns a [List] as its error, with every
// problem that it found. Any other error means that no decision was reached.
//
// [Lookup] describes a code. A problem has the [Stage] at which the validator
// acts on it, and [List.Parity] uses that to give the validator's view of a list.
package problem
