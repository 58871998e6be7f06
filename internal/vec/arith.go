package vec

import "math"

// Dot returns the sum of x[i]·y[i] over x.
func Dot(x, y []float32) float32 {
	var sum float64
	n := whole(len(x), 8)
	if n > 0 {
		sum = float64(dotAVX2(x[:n], y[:n]))
	}
	for i := n; i < len(x); i++ {
		sum += float64(x[i]) * float64(y[i])
	}
	return float32(sum)
}

// Mul sets x[i] to (x[i]·a)·y[i].
func Mul(x, y []float32, a float32) {
	n := whole(len(x), 8)
	if n > 0 {
		mulAVX2(x[:n], y[:n], a)
	}
	for i := n; i < len(x); i++ {
		x[i] = x[i] * a * y[i]
	}
}

// Add adds a·y[i] to x[i].
func Add(x, y []float32, a float32) {
	n := whole(len(x), 8)
	if n > 0 {
		addAVX2(x[:n], y[:n], a)
	}
	for i := n; i < len(x); i++ {
		x[i] += a * y[i]
	}
}

// Max returns the largest element of x, which has no NaN; -Inf if it is empty.
func Max(x []float32) float32 {
	top := float32(math.Inf(-1))
	n := whole(len(x), 8)
	if n > 0 {
		top = maxAVX2(x[:n])
	}
	for _, v := range x[n:] {
		top = max(top, v)
	}
	return top
}

// Swish sets x[i] to x[i]·sigmoid(a·x[i]).
func Swish(x []float32, a float32) {
	n := whole(len(x), 8)
	if n > 0 {
		swishAVX2(x[:n], a)
	}
	for i := n; i < len(x); i++ {
		x[i] /= 1 + float32(math.Exp(float64(-a*x[i])))
	}
}

// Exp sets x[i] to exp(x[i] - shift) and returns their sum.
func Exp(x []float32, shift float32) float32 {
	var sum float64
	n := whole(len(x), 8)
	if n > 0 {
		sum = float64(expAVX2(x[:n], shift))
	}
	for i := n; i < len(x); i++ {
		x[i] = float32(math.Exp(float64(x[i] - shift)))
		sum += float64(x[i])
	}
	return float32(sum)
}

// Scale multiplies each element of x by a.
func Scale(x []float32, a float32) {
	n := whole(len(x), 8)
	if n > 0 {
		scaleAVX2(x[:n], a)
	}
	for i := n; i < len(x); i++ {
		x[i] *= a
	}
}
