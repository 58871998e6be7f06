// Package stats turns timed reads of a baseline and a candidate into a speed verdict.
//
//	v, err := stats.Bracket{Baseline: []float64{100, 100.4}, Candidate: []float64{103}}.Judge(stats.DefaultPolicy())
//
// It answers two questions, and keeps them apart. What will the validator
// decide? Today it compares whole boots of an engine, under a [BootPolicy]. Under
// the rules 2026-08 it used the schedules [Bracketed], [V7] and [V8], which are
// here bit for bit. Is the gain real? Three reads cannot tell: under a drift of 4%
// V8 passes a candidate with no gain nearly every time. The schedules [Interleaved]
// and [Sequential] alternate the arms, fit the drift, and give an interval.
//
// [Judge] grades reads that were taken earlier, [ParseReads] gets them from a
// file, and [Run] takes them by calling two functions. To plan a measurement,
// see [Bound], [WindowsNeeded], [Simulation] and [BootSimulation].
//
// A rate is work per second, so higher is better. A cost is its inverse.
package stats
