package vec

// A Matrix is a row-major view of float32 values.
type Matrix struct {
	Data []float32
	// Stride is the distance between rows, at least Cols.
	Rows, Cols, Stride int
}

// Dense returns the matrix at the start of data, with no gaps between rows.
func Dense(data []float32, rows, cols int) Matrix {
	return Matrix{data[:rows*cols], rows, cols, cols}
}

// Row returns row i.
func (m Matrix) Row(i int) []float32 { return m.Data[i*m.Stride:][:m.Cols] }

// Columns returns the n columns from column first on.
func (m Matrix) Columns(first, n int) Matrix { return Matrix{m.Data[first:], m.Rows, n, m.Stride} }

// MulTransposed sets c to a·bᵀ. It is fastest when b fits the cache.
func MulTransposed(c, a, b Matrix) {
	k, n := whole(a.Cols, 8), whole(b.Rows, 4)
	if k == 0 {
		n = 0
	}
	if n > 0 {
		_ = b.Row(n - 1)[k-1]
		for i := 0; i < a.Rows; i += 2 {
			next := min(i+1, a.Rows-1) // an odd last row is done twice
			dotRowsAVX2(c.Row(i)[:n], c.Row(next)[:n], a.Row(i)[:k], a.Row(next)[:k], b.Data, b.Stride)
		}
	}
	for i := range a.Rows {
		row, x := c.Row(i), a.Row(i)
		for j := 0; j < n && k < a.Cols; j++ {
			row[j] += Dot(x[k:], b.Row(j)[k:])
		}
		for j := n; j < b.Rows; j++ {
			row[j] = Dot(x, b.Row(j))
		}
	}
}

// MulAdd adds a·b to c. It is fastest when b fits the cache.
func MulAdd(c, a, b Matrix) {
	if a.Cols == 0 {
		return
	}
	n := whole(b.Cols, 32)
	if n > 0 {
		_ = b.Row(a.Cols - 1)
		for i := 0; i < a.Rows; i += 2 {
			next := min(i+1, a.Rows-1) // both copies of an odd last row load before either stores
			mixRowsAVX2(c.Row(i)[:n], c.Row(next)[:n], a.Row(i), a.Row(next), b.Data, b.Stride)
		}
	}
	for i := 0; i < a.Rows && n < b.Cols; i++ {
		for j, weight := range a.Row(i) {
			Add(c.Row(i)[n:], b.Row(j)[n:], weight)
		}
	}
}
