package stats

import (
	"math"

	"github.com/cacheon-go/cacheon/internal/ordered"
	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/lapack/lapack64"
	"gonum.org/v1/gonum/stat/distuv"
)

// An Estimate is a robust fit of log-rate = a + g·[candidate] + b·t + c·t², where
// t is a read's position. Its interval covers what varies from read to read. It
// cannot see an offset that stays with one arm throughout, such as that of a process.
type Estimate struct {
	Speedup float64 `json:"speedup"`
	// Low and High bound the speedup's two-sided 95% interval.
	Low  float64 `json:"low"`
	High float64 `json:"high"`
	// Noise is the relative standard deviation of one read about the fit.
	Noise float64 `json:"noise"`
	// Drift is the baseline's fitted change from the first read to the last.
	Drift float64 `json:"drift"`
}

const (
	terms = 4 // a, g, b and c
	// huberLimit is the residual, in standard deviations, beyond which a read's pull stops growing.
	huberLimit = 1.345
	// madToSigma turns a normal sample's median absolute value into its standard deviation.
	madToSigma = 1.4826
)

// A fit estimates g by Huber's method. Its slices are reused from one solve to the next.
type fit struct {
	design [][terms]float64
	y      []float64

	coef     [terms]float64
	gain, se float64 // g and its standard error
	noise    float64

	residual, scratch []float64
	gram              [terms * terms]float64
	rhs               [terms]float64
}

func fitPoints(points []Point) *fit {
	logs := make([]float64, len(points))
	for i, p := range points {
		logs[i] = math.Log(p.Rate)
	}
	f := new(fit)
	f.solve(logs, func(i int) bool { return points[i].Arm == Candidate })
	return f
}

func (f *fit) solve(logs []float64, candidate func(i int) bool) {
	n := len(logs)
	f.design, f.y, f.residual = f.design[:0], f.y[:0], f.residual[:0]
	for i, y := range logs {
		// Centred, so that the normal equations are well conditioned.
		t := 2*float64(i)/float64(n-1) - 1
		row := [terms]float64{1, 0, t, t * t}
		if candidate(i) {
			row[1] = 1
		}
		f.design, f.y, f.residual = append(f.design, row), append(f.y, y-logs[0]), append(f.residual, 0)
	}

	f.reweigh(math.Inf(1))
	unitVariance := f.gainVariance()
	var limit float64
	for range 50 {
		previous := f.coef[1]
		limit = huberLimit * f.scale()
		f.reweigh(limit)
		if math.Abs(f.coef[1]-previous) <= 1e-4*limit {
			break
		}
	}
	f.gain = f.coef[1]

	// The M-estimator's own variance, with Huber's correction for small samples
	// (Robust Statistics, section 7.6). That of weighted least squares is too small.
	var squares, inside float64
	for _, r := range f.residual {
		r = math.Abs(r)
		squares += min(r, limit) * min(r, limit)
		if r <= limit {
			inside++
		}
	}
	share := max(inside, 1) / float64(n)
	correction := 1 + terms/float64(n)*(1-share)/share
	f.noise = correction * math.Sqrt(squares/f.freedom()) / share
	f.se = f.noise * math.Sqrt(unitVariance)
}

// scale is the residuals' robust standard deviation. A fit can pass through as
// many reads as it has terms, so the smallest residuals say nothing and are left out.
func (f *fit) scale() float64 {
	f.scratch = f.scratch[:0]
	for _, r := range f.residual {
		f.scratch = append(f.scratch, math.Abs(r))
	}
	ordered.Median(f.scratch)
	const rounding = 1e-12 // keeps the weights positive on reads without noise
	return max(madToSigma*ordered.Median(f.scratch[terms-1:]), rounding)
}

// reweigh solves least squares with the Huber weights of the present residuals.
func (f *fit) reweigh(limit float64) {
	f.gram, f.rhs = [terms * terms]float64{}, [terms]float64{}
	for i, x := range f.design {
		w := 1.0
		if r := math.Abs(f.residual[i]); r > limit {
			w = limit / r
		}
		for j := range terms {
			f.rhs[j] += w * x[j] * f.y[i]
			for k := j; k < terms; k++ {
				f.gram[j*terms+k] += w * x[j] * x[k]
			}
		}
	}
	if _, ok := lapack64.Potrf(blas64.Symmetric{Uplo: blas.Upper, N: terms, Stride: terms, Data: f.gram[:]}); !ok {
		return // weights too unequal to improve on the last solution
	}
	f.coef = f.backSolve()
	for i, x := range f.design {
		f.residual[i] = f.y[i] - (f.coef[0] + f.coef[1]*x[1] + f.coef[2]*x[2] + f.coef[3]*x[3])
	}
}

// backSolve solves for rhs with the Cholesky factor that reweigh left in gram.
func (f *fit) backSolve() [terms]float64 {
	factor := blas64.Triangular{Uplo: blas.Upper, Diag: blas.NonUnit, N: terms, Stride: terms, Data: f.gram[:]}
	lapack64.Potrs(factor, blas64.General{Rows: terms, Cols: 1, Stride: 1, Data: f.rhs[:]})
	return f.rhs
}

// gainVariance is g's entry on the diagonal of the inverse of the last Gram matrix.
func (f *fit) gainVariance() float64 {
	f.rhs = [terms]float64{1: 1}
	return f.backSolve()[1]
}

func (f *fit) freedom() float64 { return float64(len(f.y) - terms) }

func (f *fit) student() distuv.StudentsT { return student(len(f.y)) }

// student is the distribution of g's error over its standard error. A robust
// standard error varies more than the classical one, as if it had fewer degrees
// of freedom; the factor is set so that the simulator finds the nominal error rates.
func student(reads int) distuv.StudentsT {
	return distuv.StudentsT{Sigma: 1, Nu: 0.8 * float64(reads-terms)}
}

// above returns the confidence that the true g is above x.
func (f *fit) above(x float64) float64 {
	if f.se == 0 {
		return 0.5 + math.Copysign(0.5, f.gain-x)
	}
	return f.student().CDF((f.gain - x) / f.se)
}

// finite reports whether the estimate's figures can be represented.
func (f *fit) finite() bool {
	e := f.estimate()
	return positive(e.High) && !math.IsInf(e.Drift, 1)
}

func (f *fit) estimate() *Estimate {
	half := f.se * f.student().Quantile(0.975)
	return &Estimate{
		Speedup: math.Exp(f.gain), Low: math.Exp(f.gain - half), High: math.Exp(f.gain + half),
		Noise: f.noise, Drift: math.Expm1(2 * f.coef[2]),
	}
}
