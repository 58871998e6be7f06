package node

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// The sizes of a narrowed model.
const (
	narrowHidden     = 128
	narrowFeed       = 256
	narrowState      = 32
	narrowExpert     = 64
	narrowVocabulary = 2048
	narrowPositions  = 4096
)

// A cut says how far a model is shrunk. The size of an attention head and the number
// of experts for a token never change, and neither does the number of a layer.
type cut struct {
	// layers is the least number to keep.
	layers int
	// ranks is how many must be able to share the heads.
	ranks int
	// realWidths keeps all but the layers, the vocabulary and the experts, and the other two keep those.
	realWidths, allVocabulary, allExperts bool
}

// A table is an object of a config.
type table map[string]any

func (t table) number(key string) int {
	n, _ := t[key].(json.Number)
	whole, _ := n.Int64()
	return int(whole)
}

func (t table) child(key string) table {
	child, _ := t[key].(map[string]any)
	return child
}

// A shrinker rewrites a config, and remembers the sizes that it replaced.
type shrinker struct {
	cut
	replaced []int
}

// lower sets each of the keys to n, if it is there and larger.
func (s *shrinker) lower(t table, n int, keys ...string) {
	for _, key := range keys {
		if old := t.number(key); old > n {
			t[key], s.replaced = json.Number(fmt.Sprint(n)), append(s.replaced, old)
		}
	}
}

// shrink returns a model of the same architecture that is small enough for a laptop. Its weights are drawn from the seed.
func (m *model) shrink(c cut) (*model, error) {
	var whole table
	data, _ := json.Marshal(m.config)
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if err := decoder.Decode(&whole); err != nil {
		return nil, err
	}
	text, s := whole, &shrinker{cut: c}
	if nested := whole.child("text_config"); nested != nil {
		text = nested
	}
	s.dropLayers(text)
	if !c.allExperts {
		s.dropExperts(text)
	}
	if !c.allVocabulary {
		s.dropVocabulary(whole, text)
	}
	if !c.realWidths {
		s.narrow(text)
	}
	shrinkVision(whole.child("vision_config"), text.number("hidden_size"))
	// A rotary embedding has a row for each position, but a scaled one may take its factor from their number.
	if kind := text.child("rope_parameters")["rope_type"]; text["rope_scaling"] == nil && (kind == nil || kind == "default") {
		new(shrinker).lower(text, narrowPositions, "max_position_embeddings")
	}

	data, _ = json.Marshal(whole)
	small, err := parseModel(m.name, data)
	if err != nil {
		return nil, err
	}
	small.whole, small.realWidths, small.replaced = m, c.realWidths, s.replaced
	small.shipped, small.quantised = m.shipped, m.quantised
	return small, nil
}

// layerIDs matches the keys that list some layers by number.
var layerIDs = regexp.MustCompile(`(layer_ids|layer_indices|layer_list|_layers)$`)

// dropLayers keeps the first layers: as many as hold two of each kind or, at real widths, one.
// The second shows a bundle that keeps something of one layer for the next.
func (s *shrinker) dropLayers(text table) {
	n := text.number("num_hidden_layers")
	if n < 1 || n > 4096 {
		return
	}
	kinds := make([]string, n)
	var trims []func(kept int)
	for _, t := range []table{text, text.child("linear_attn_config")} {
		// A few families number their layers from 1.
		first := 0
		for key, value := range t {
			if list, _ := value.([]any); layerIDs.MatchString(key) && slices.Contains(list, any(json.Number(fmt.Sprint(n)))) {
				first = 1
			}
		}
		for _, key := range slices.Sorted(maps.Keys(t)) {
			kind, trim := perLayer(t, key, n, first)
			if kind == nil {
				continue
			}
			trims = append(trims, trim)
			// Neither a draft model's taps nor a sparse attention's indexer is served.
			for i := 0; i < n && !strings.Contains(key, "target") && !strings.HasPrefix(key, "indexer"); i++ {
				kinds[i] += fmt.Sprint(kind(i), "\x00")
			}
		}
	}
	each := 2
	if s.realWidths {
		each = 1
	}
	kept, seen := max(2, s.layers, text.child("loop_config").number("core_end")), map[string]int{}
	for i, kind := range kinds {
		if seen[kind]++; seen[kind] <= each {
			kept = max(kept, i+1)
		}
	}
	kept = min(kept, n)
	for _, trim := range trims {
		trim(kept)
	}
	text["num_hidden_layers"] = json.Number(fmt.Sprint(kept))
}

// perLayer reads a key that tells a model's n layers apart. It returns what the key says of
// a layer, and how to rewrite it for the first few. Both are nil for any other key.
func perLayer(t table, key string, n, first int) (kind func(layer int) any, trim func(kept int)) {
	list, isList := t[key].([]any)
	pattern, _ := t[key].(string)
	period, stays := t.number(key), func(int) {}
	switch {
	case isList && layerIDs.MatchString(key):
		id := func(layer int) any { return json.Number(fmt.Sprint(layer + first)) }
		return func(i int) any { return slices.Contains(list, id(i)) }, func(kept int) {
			left := []any{}
			for i := range kept {
				if slices.Contains(list, id(i)) {
					left = append(left, id(i))
				}
			}
			t[key] = left
		}
	case isList && key != "architectures" && !strings.Contains(key, "token") && (len(list) == n || len(list) == n+t.number("num_nextn_predict_layers")):
		return func(i int) any { return list[i] }, func(kept int) { t[key] = slices.Concat(list[:kept], list[n:]) }
	case strings.HasSuffix(key, "_pattern") && len(pattern) == n:
		return func(i int) any { return pattern[i] }, func(kept int) { t[key] = pattern[:kept] }
	case key == "first_k_dense_replace" || key == "num_dense_layers":
		return func(i int) any { return i < period }, stays
	case period > 1 && slices.Contains(periods, key):
		return func(i int) any { return (i+1)%period == 0 }, stays
	}
	return nil, nil
}

// periods are the keys that give every so many layers another kind.
var periods = strings.Fields(`full_attention_interval decoder_sparse_step moe_layer_freq interleave_moe_layer_step
	sliding_window_pattern attn_layer_period expert_layer_period`)

// dropExperts keeps twice as many as a token gets, in whole groups.
func (s *shrinker) dropExperts(text table) {
	chosen, groups := text.number("num_experts_per_tok"), max(1, text.number("n_group"))
	if chosen < 1 {
		return
	}
	// A grouped router scores a group by its best two, and chooses within the best groups alone.
	each := max(2, ceilDiv(max(8, 2*chosen), groups), ceilDiv(chosen, max(1, text.number("topk_group")))+1)
	s.lower(text, each*groups, "num_experts", "num_local_experts", "n_routed_experts")
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }

func (s *shrinker) dropVocabulary(whole, text table) {
	for _, t := range []table{whole, text} {
		s.lower(t, narrowVocabulary, "vocab_size", "unpadded_vocab_size")
		if t.number("pad_token_id") >= narrowVocabulary {
			t["pad_token_id"] = json.Number("0")
		}
	}
}

// narrow keeps a few heads of each kind, and makes the layers between them thin.
func (s *shrinker) narrow(text table) {
	few, hidden := max(2, s.ranks), narrowHidden
	if heads := text.number("num_attention_heads"); heads > 0 && text.number("head_dim") == 0 && text.number("kv_lora_rank") == 0 {
		hidden = text.number("hidden_size") / heads * min(heads, 2*few) // which is what gives a head its size
	}
	s.lower(text, hidden, "hidden_size")
	for _, prefix := range []string{"", "swa_"} {
		heads, shared := prefix+"num_attention_heads", prefix+"num_key_value_heads"
		if text.number(heads) <= 2*few {
			continue
		}
		switch kv := text.number(shared); {
		case kv == text.number(heads):
			s.lower(text, 2*few, shared)
		case kv >= few || kv > 0 && few%kv == 0:
			s.lower(text, few, shared)
		default:
			s.lower(text, 1, shared)
		}
		s.lower(text, 2*few, heads)
	}
	if keys := text.number("linear_num_key_heads"); keys > few {
		s.lower(text, text.number("linear_num_value_heads")/keys*few, "linear_num_value_heads")
		s.lower(text, few, "linear_num_key_heads")
	}
	s.lower(text.child("linear_attn_config"), few, "num_heads")
	// A request's recurrent state grows with the square of these.
	s.lower(text, narrowState, "linear_key_head_dim", "linear_value_head_dim")
	s.lower(text.child("linear_attn_config"), narrowState, "head_dim")
	s.lower(text, narrowFeed, "intermediate_size", "intermediate_size_mlp", "dense_intermediate_size")
	s.lower(text, narrowExpert*few/2, "moe_intermediate_size", "shared_expert_intermediate_size", "moe_hidden_size")
	s.lower(text, narrowHidden, "q_lora_rank")
}

// shrinkVision leaves as little as it can of an image encoder, which no address reaches and no batch calls.
func shrinkVision(vision table, hidden int) {
	s := new(shrinker)
	if vision.number("depth") == 0 || vision.number("num_heads") == 0 {
		return
	}
	s.lower(vision, 1, "depth")
	s.lower(vision, vision.number("hidden_size")/vision.number("num_heads")*maxRanks, "hidden_size")
	s.lower(vision, maxRanks, "num_heads")
	s.lower(vision, narrowFeed, "intermediate_size", "projection_intermediate_size")
	s.lower(vision, hidden, "out_hidden_size")
}
