//go:build !amd64 || purego

package compare

func matchFast(_, _ []float32, _, _, _, _ float32) (maxAbs, maxRel float32, n int) { return 0, 0, 0 }
