package verify

import (
	"fmt"
	"strings"

	"github.com/cacheon-go/cacheon/problem"
)

// A ScheduleRun is what SGLang's scheduler made of one row of a cache or scheduler bundle.
// The row's Cases are the workloads that were served.
type ScheduleRun struct {
	// Model names the model that was served, and SGLang is the engine's release.
	Model  string `json:"model"`
	SGLang string `json:"sglang"`
	// Calls counts those of the row's own functions and methods.
	Calls int `json:"calls"`
	// Replay is set on the bundle's first row, if the measured workload was served to its end.
	Replay *Replay `json:"replay,omitempty"`
}

// A Replay sets the bundle beside stock on one workload.
type Replay struct {
	// Workload is "agents", or the path of a trace.
	Workload     string  `json:"workload"`
	Requests     int     `json:"requests"`
	PromptTokens int     `json:"prompt_tokens"`
	PageSize     int     `json:"page_size"`
	KVTokens     int     `json:"kv_tokens"`
	Bundle       Service `json:"bundle"`
	Stock        Service `json:"stock"`
}

// Service is how well a workload was served. Its times are in milliseconds of a modelled
// clock, on which a step takes 5 ms and 0.1 ms for each token, so they repeat on any machine.
type Service struct {
	// SavedTokens counts the prompts' tokens that came from the cache, and HitRate is their share.
	SavedTokens int     `json:"saved_tokens"`
	HitRate     float64 `json:"hit_rate"`
	// PrefillTokens counts those that were computed, which a retraction makes happen again.
	PrefillTokens int `json:"prefill_tokens"`
	Retractions   int `json:"retractions"`
	// A request waits from its arrival until its prefill starts.
	MeanWait   float64 `json:"mean_wait_ms"`
	MedianWait float64 `json:"median_wait_ms"`
	P90Wait    float64 `json:"p90_wait_ms"`
	MaxWait    float64 `json:"max_wait_ms"`
	Elapsed    float64 `json:"elapsed_ms"`
}

func (r Row) scheduleString() string {
	head := fmt.Sprintf("[%s] %s", label(r.Outcome), r.Slot)
	if r.ParityOutcome != r.Outcome {
		head += " parity=" + label(r.ParityOutcome)
	}
	s := r.Schedule
	lines := []string{head, fmt.Sprintf("  on %s, in SGLang %s: workloads=%d calls=%d", s.Model, s.SGLang, len(r.Cases), s.Calls)}
	if p := s.Replay; p != nil {
		lines = append(lines,
			fmt.Sprintf("  %s: %d requests of %d tokens in all, with a KV cache of %d tokens in pages of %d", p.Workload, p.Requests, p.PromptTokens, p.KVTokens, p.PageSize),
			fmt.Sprintf("    %-24s %10s %10s", "", "bundle", "stock"))
		add := func(name, format string, of func(Service) any) {
			lines = append(lines, fmt.Sprintf("    %-24s %10s %10s", name, fmt.Sprintf(format, of(p.Bundle)), fmt.Sprintf(format, of(p.Stock))))
		}
		add("hit rate", "%.1f%%", func(s Service) any { return 100 * s.HitRate })
		add("prefill tokens saved", "%d", func(s Service) any { return s.SavedTokens })
		add("prefill tokens computed", "%d", func(s Service) any { return s.PrefillTokens })
		add("retractions", "%d", func(s Service) any { return s.Retractions })
		add("wait, mean", "%.0f ms", func(s Service) any { return s.MeanWait })
		add("wait, median", "%.0f ms", func(s Service) any { return s.MedianWait })
		add("wait, 90th percentile", "%.0f ms", func(s Service) any { return s.P90Wait })
		add("wait, longest", "%.0f ms", func(s Service) any { return s.MaxWait })
		add("elapsed", "%.0f ms", func(s Service) any { return s.Elapsed })
		lines = append(lines, "    times are modelled from the batches, and leave out the bundle's own running time")
	}
	for i, line := range lines {
		lines[i] = problem.Escape(line)
	}
	return strings.Join(lines, "\n")
}
