package reference

import "math/bits"

// Jitter returns the shapes with their token counts perturbed exactly as the
// validator does for the seed. One generator serves the whole list, so pass the
// slot's shapes and those of [Definition.ForDomain] together.
func Jitter(shapes []Shape, seed int64) []Shape {
	rng := newTwister(seed)
	jittered := make([]Shape, len(shapes))
	for i, s := range shapes {
		for _, key := range []string{"num_tokens", "batch", "ctx", "q_len", "prefix_blocks"} {
			if !s.Has(key) || key == "q_len" && s.Bool("causal_probe") {
				continue
			}
			floor := 1
			if key == "batch" {
				floor = 2
			}
			v := s.Int(key)
			a, b := rng.below(5)-1, rng.below(2)
			s = s.With(key, max(floor, v+a+v/3*b))
		}
		jittered[i] = s
	}
	return jittered
}

// A twister is MT19937, seeded as Python's random.Random is.
type twister struct {
	state [624]uint32
	next  int
}

func newTwister(seed int64) *twister {
	magnitude := uint64(seed)
	if seed < 0 {
		magnitude = -magnitude
	}
	key := []uint32{uint32(magnitude)}
	if high := uint32(magnitude >> 32); high != 0 {
		key = append(key, high)
	}
	t := new(twister)
	s, n := &t.state, len(t.state)
	s[0] = 19650218
	for i := 1; i < n; i++ {
		s[i] = 1812433253*(s[i-1]^s[i-1]>>30) + uint32(i)
	}
	i := 1
	stir := func(factor, add uint32) {
		s[i] = (s[i] ^ (s[i-1]^s[i-1]>>30)*factor) + add
		if i++; i == n {
			s[0], i = s[n-1], 1
		}
	}
	for k := range n {
		j := k % len(key)
		stir(1664525, key[j]+uint32(j))
	}
	for range n - 1 {
		stir(1566083941, -uint32(i))
	}
	s[0] = 1 << 31
	return t
}

func (t *twister) uint32() uint32 {
	s, i, n := &t.state, t.next, len(t.state)
	t.next = (i + 1) % n
	y := s[i]&(1<<31) | s[t.next]&(1<<31-1)
	y = s[(i+397)%n] ^ y>>1 ^ y&1*0x9908b0df
	s[i] = y
	y ^= y >> 11
	y ^= y << 7 & 0x9d2c5680
	y ^= y << 15 & 0xefc60000
	return y ^ y>>18
}

func (t *twister) below(n uint32) int {
	for {
		if v := t.uint32() >> (32 - bits.Len32(n)); v < n {
			return int(v)
		}
	}
}
