package verify

import "testing"

func FuzzDrawnName(f *testing.F) {
	f.Add("drawn-7,num_tokens=3,eps=1e-05,sparse,causal=false")
	f.Fuzz(func(t *testing.T, name string) {
		if n, shape, ok := parseDrawnName(name); ok {
			if m, again, ok := parseDrawnName(shrunkName(n, shape)); !ok || m != n || again.String() != shape.String() {
				t.Errorf("%q reads as %d %v, and then as %d %v", name, n, shape, m, again)
			}
		}
	})
}
