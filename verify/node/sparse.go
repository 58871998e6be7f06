package node

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify"
)

// withDenseAttention leaves out the indexer of a model with DeepSeek's sparse attention, since it
// runs only on GPU kernels. On a request of usual length here it would choose every token anyway.
func (m *model) withDenseAttention() *model {
	if m.Latent == 0 || m.Indexed < contextLength || m.weights != nil {
		return m
	}
	dense := *m
	dense.sparse, dense.whole, dense.config = true, m.unshrunk(), maps.Clone(m.config)
	text := dense.config
	var nested map[string]json.RawMessage
	if json.Unmarshal(text["text_config"], &nested) == nil && nested != nil {
		text = nested
		defer func() { dense.config["text_config"], _ = json.Marshal(text) }()
	}
	text["index_topk"] = json.RawMessage("null")
	// The config classes of these two insist on an indexer, and otherwise add nothing to DeepSeek-V3's.
	if kind := string(text["model_type"]); kind == `"glm_moe_dsa"` || kind == `"deepseek_v32"` {
		text["model_type"] = json.RawMessage(`"deepseek_v3"`)
	}
	return &dense
}

// holdsIndexer reports whether, on the real model, a row's node would use the indexer and write its cache.
func (t *trial) holdsIndexer(row int) bool {
	address := catalog.Address(t.rows[row].Slot)
	return t.model.sparse && slices.ContainsFunc(t.served.Modules, func(m module) bool {
		return strings.HasSuffix(m.Name, ".attn_mqa") && address.Overlaps(catalog.Address(m.Name))
	})
}

// withoutUngraded takes back the pass of each row whose node has state that was not there to grade.
func (t *trial) withoutUngraded(rows []verify.Row) []verify.Row {
	for i := range rows {
		if row := &rows[i]; row.Outcome.Passed() && t.holdsIndexer(i) {
			row.Outcome, row.ParityOutcome = verify.NoDecision, verify.NoDecision
			row.Problems = append(row.Problems, ungraded("the results and KV rows of "+row.Slot+
				" are right, but on the real model it must also write the indexer's cache, which only SGLang's GPU kernels keep").In(t.rows[i].Place()))
		}
	}
	return rows
}

func ungraded(why string) problem.Problem { return problem.Errorf("state_not_graded", "%s", why) }
