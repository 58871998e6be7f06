package parallel

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
)

func TestForCoversEachIndexOnce(t *testing.T) {
	for _, n := range []int{0, 1, 7, 8, 1001} {
		visits := make([]int, n)
		err := For(t.Context(), n, 4, func(lo, hi int) {
			for i := lo; i < hi; i++ {
				visits[i]++
			}
		})
		if err != nil || !slices.Equal(visits, slices.Repeat([]int{1}, n)) {
			t.Errorf("n = %d: visits %v, error %v", n, visits, err)
		}
	}
}

func TestForStopsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var calls atomic.Int64
	err := For(ctx, 1<<20, 1, func(int, int) { calls.Add(1); cancel() })
	if !errors.Is(err, context.Canceled) || calls.Load() == 1<<20 {
		t.Errorf("%d calls, error %v", calls.Load(), err)
	}
}

func TestForPanicsInTheCaller(t *testing.T) {
	defer func() {
		if p := recover(); p != "boom" {
			t.Errorf("recovered %v", p)
		}
	}()
	_ = For(t.Context(), 100, 1, func(int, int) { panic("boom") })
}
