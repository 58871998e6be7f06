//go:build !linux

package memory

// Touched returns 1, since this system does not say which pages are in use.
func Touched([]byte) float64 { return 1 }
