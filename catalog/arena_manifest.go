package catalog

import (
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/internal/ordered"
	"github.com/cacheon-go/cacheon/internal/text/canonjson"
	"github.com/cacheon-go/cacheon/internal/text/jsonfile"
)

// arenaManifest is the validator's description of an arena, key for key.
type arenaManifest struct {
	SchemaVersion int `json:"schema_version"`
	Runtime       struct {
		ArenaID            string `json:"arena_id"`
		Architecture       string `json:"target_architecture"`
		TopologyClass      string `json:"topology_class"`
		GPUs               int    `json:"gpu_count"`
		TensorParallelSize int    `json:"tensor_parallel_size"`
		Runtime            string `json:"runtime_digest"`
		BaseEngine         string `json:"base_engine_digest"`
		ValidatorOverlay   string `json:"validator_overlay_digest"`
		WorkerDistribution string `json:"worker_distribution_digest"`
		ModelRevision      string `json:"model_revision_digest"`
		ModelManifest      string `json:"model_manifest_digest"`
		ModelContent       string `json:"model_content_digest"`
		Topology           string `json:"topology_digest"`
	} `json:"runtime"`
	Workload struct {
		PromptCorpus string `json:"prompt_corpus_digest"`
		SeedScheme   string `json:"prompt_seed_scheme"`
		Cells        []struct {
			ID           string `json:"cell_id"`
			InputTokens  int    `json:"input_tokens"`
			OutputTokens int    `json:"output_tokens"`
			Concurrency  int    `json:"concurrency"`
			TimedReads   int    `json:"timed_reads"`
		} `json:"cells"`
	} `json:"workload"`
	Capacity struct {
		QueueDepth            int `json:"max_queue_depth"`
		QueueAge              int `json:"max_queue_age_blocks"`
		Screens               int `json:"max_active_screens"`
		Qualifications        int `json:"max_active_qualifications"`
		Cohort                int `json:"max_cohort_size"`
		ScreenRetries         int `json:"screen_retry_limit"`
		QualificationRetries  int `json:"qualification_retry_limit"`
		InfrastructureRetries int `json:"infrastructure_retry_limit"`
	} `json:"capacity"`
	Screens struct {
		Crownable bool `json:"crownable"`
		Stages    []struct {
			Stage   string `json:"stage"`
			Timeout int    `json:"timeout_ms"`
		} `json:"stages"`
	} `json:"screens"`
	ClosedTargets       []string `json:"closed_targets"`
	QualificationPolicy string   `json:"qualification_policy_digest"`
	Provider            string   `json:"provider_digest"`
}

func parseArenaManifest(data []byte) (*Arena, error) {
	var m arenaManifest
	if err := jsonfile.Decode(data, &m, "arena_invalid"); err != nil {
		return nil, err
	}
	var c arenaCheck
	c.require(m.SchemaVersion == 2, "the arena manifest has schema_version %d; this release reads 2", m.SchemaVersion)
	if c.faults == nil {
		m.checkRuntime(&c)
		m.checkWorkload(&c)
		m.checkPolicy(&c)
	}
	if c.faults != nil {
		return nil, c.faults
	}
	m.ClosedTargets = orEmpty(m.ClosedTargets)

	a := DefaultArena()
	a.Name, a.Architecture, a.WorldSize = m.Runtime.ArenaID, m.Runtime.Architecture, m.Runtime.TensorParallelSize
	a.Closed = map[string]string{}
	for _, id := range m.ClosedTargets {
		a.Closed[id] = closedWithoutReason
	}
	a.fieldsDigest, a.manifestDigest = a.Digest(), canonjson.MustDigest("cacheon.arena.service", m)
	return a, nil
}

func (m *arenaManifest) checkRuntime(c *arenaCheck) {
	r := m.Runtime
	c.name("arena_id", r.ArenaID)
	c.architecture("target_architecture", r.Architecture)
	c.name("topology_class", r.TopologyClass)
	c.positive("gpu_count", r.GPUs)
	c.positive("tensor_parallel_size", r.TensorParallelSize)
	c.require(r.TensorParallelSize <= r.GPUs, "tensor_parallel_size exceeds gpu_count")
	c.digest("runtime_digest", r.Runtime)
	c.digest("base_engine_digest", r.BaseEngine)
	c.digest("validator_overlay_digest", r.ValidatorOverlay)
	c.digest("worker_distribution_digest", r.WorkerDistribution)
	c.digest("model_revision_digest", r.ModelRevision)
	c.digest("model_manifest_digest", r.ModelManifest)
	c.digest("model_content_digest", r.ModelContent)
	c.digest("topology_digest", r.Topology)
}

func (m *arenaManifest) checkWorkload(c *arenaCheck) {
	c.digest("prompt_corpus_digest", m.Workload.PromptCorpus)
	c.name("prompt_seed_scheme", m.Workload.SeedScheme)
	var ids []string
	for _, cell := range m.Workload.Cells {
		ids = append(ids, cell.ID)
		c.name("cell_id", cell.ID)
		c.positive("input_tokens", cell.InputTokens)
		c.positive("output_tokens", cell.OutputTokens)
		c.positive("concurrency", cell.Concurrency)
		c.positive("timed_reads", cell.TimedReads)
	}
	c.require(len(ids) > 0 && distinct(ids), "the workload needs one or more cells, each with its own cell_id")
}

func (m *arenaManifest) checkPolicy(c *arenaCheck) {
	limits := m.Capacity
	c.positive("max_queue_depth", limits.QueueDepth)
	c.positive("max_queue_age_blocks", limits.QueueAge)
	c.positive("max_active_screens", limits.Screens)
	c.positive("max_active_qualifications", limits.Qualifications)
	c.positive("max_cohort_size", limits.Cohort)
	c.positive("screen_retry_limit", limits.ScreenRetries)
	c.positive("qualification_retry_limit", limits.QualificationRetries)
	c.positive("infrastructure_retry_limit", limits.InfrastructureRetries)
	c.require(limits.Cohort <= limits.Qualifications, "max_cohort_size exceeds max_active_qualifications")

	c.require(!m.Screens.Crownable, "screens.crownable must be false")
	var stages []string
	for _, s := range m.Screens.Stages {
		stages = append(stages, s.Stage)
		c.positive("timeout_ms", s.Timeout)
	}
	want := []string{"static", "build", "abi", "graph", "abbreviated_serving"}
	c.require(slices.Equal(stages, want), "the screens' stages must be %s, in that order", strings.Join(want, ", "))

	for _, id := range m.ClosedTargets {
		c.name("a closed target", id)
	}
	c.require(slices.Equal(m.ClosedTargets, ordered.Set(m.ClosedTargets)), "closed_targets must be sorted, without repeats")
	c.digest("qualification_policy_digest", m.QualificationPolicy)
	c.digest("provider_digest", m.Provider)
}

func (c *arenaCheck) name(key, s string) {
	c.require(isID(s) && s == strings.ToLower(s) && len(s) <= 256 && !strings.ContainsAny(s[:1], "._-"),
		"%s is %q; want up to 256 lower-case letters, digits, '.', '_' or '-', starting with a letter or digit", key, s)
}

func (c *arenaCheck) digest(key, s string) {
	c.require(canonjson.IsDigest(s) && strings.Trim(s, "0") != "", "%s must be 64 lower-case hex digits, not all zero", key)
}
