//go:build !(cgo && linux && (amd64 || arm64))

package dl

import "errors"

// Open fails: this build cannot load libraries.
func Open(string) (Library, error) {
	return Library{}, errors.New("loading it needs a build with cgo for Linux on amd64 or arm64")
}

// Lookup returns zero.
func (l Library) Lookup(string) Func { return Func(l.handle) }

// Call is unreachable, since no Func can be had.
func (*Frame) Call() int32 { return -1 }
