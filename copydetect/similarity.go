package copydetect

import (
	"context"

	"github.com/cacheon-go/cacheon/internal/parallel"
)

// Similarity returns, for each two fingerprints, how alike they are: from 0 to 1, and the same
// both ways round. One minus it is a distance to cluster on. A nil fingerprint is like nothing.
//
// It is the weighted Jaccard index of their steps in use. A step weighs 1/(1+n) if n public
// projects hold it, and public functions are left out, unless there are no others. Its outline,
// which fewer edits change, weighs half as much.
func Similarity(ctx context.Context, prints []*Fingerprint, opts Options) ([][]float64, error) {
	ix, in := NewIndex(opts), normal
	for _, p := range prints {
		if p != nil && p.version1 {
			in = literal
		}
	}
	profiles, rows := make([]weights, len(prints)), make([][]float64, len(prints))
	err := parallel.For(ctx, len(prints), 1, func(i, _ int) {
		if rows[i] = make([]float64, len(prints)); prints[i] != nil {
			profiles[i] = ix.profile(prints[i], in)
		}
	})
	if err != nil {
		return nil, err
	}
	err = parallel.For(ctx, len(prints), 1, func(i, _ int) {
		for j := range i + 1 {
			rows[i][j] = jaccard(profiles[i], profiles[j])
			rows[j][i] = rows[i][j]
		}
	})
	if err != nil {
		return nil, err
	}
	return rows, nil
}

func (ix *Index) similarity(p, q *Fingerprint) float64 {
	in := bestForm(p, q)
	return jaccard(ix.profile(p, in), ix.profile(q, in))
}

func (ix *Index) profile(p *Fingerprint, in form) weights {
	c, defs := ix.commons[in](), p.readings[in].defs
	private, all, vendored := weights{}, weights{}, c.vendored(defs)
	for i := range defs {
		d := &defs[i]
		if steps := c.named.remove(d); !d.padding(in) && !vendored[d.path] {
			// A function fades out as it nears a public one, so that one edit moves the number little.
			full := min(unit, int(unit/hardly)*len(c.unknown(d, steps))/max(len(steps), 1))
			for _, s := range steps {
				weight := full / (1 + c.holders(d, s))
				if weight > private[s] {
					private[s] = weight
				}
				if weight /= 2; weight > 0 && d.Outlines != nil {
					private[d.outline(s)] = max(private[d.outline(s)], weight)
				}
			}
		}
		for _, s := range d.Steps {
			if len(private) == 0 {
				all[s] = unit / (1 + c.holders(d, s))
			}
		}
	}
	if len(private) == 0 {
		return all
	}
	return private
}

func jaccard(a, b weights) float64 {
	both := 0
	for step, weight := range a {
		both += min(weight, b[step])
	}
	if both == 0 {
		return 0
	}
	return float64(both) / float64(a.total()+b.total()-both)
}
