package manifest

import (
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/internal/text/pytext"
)

// The vocabulary of capability fields, each list sorted.
var (
	countFields = []string{
		"alignment", "batch_size", "block_size", "ep_size", "exp_tokens", "head_dim", "hidden_dim", "init_blocks",
		"intermediate_dim", "kv_len", "last_dim", "local_blocks", "num_experts", "num_kv_heads", "num_q_heads",
		"num_tokens", "page_size", "q_block_size", "q_len", "top_k", "tp_size", "world_size",
	}
	textFields = []string{"architecture", "dtype", "graph_mode", "layout", "model", "phase", "quant", "runtime"}
)

func isCountField(field string) bool { return slices.Contains(countFields, field) }
func isTextField(field string) bool  { return slices.Contains(textFields, field) }

// IsContextField reports whether a capability field describes the deployment,
// as dtype and world_size do, and not the shape of one call.
func IsContextField(field string) bool {
	return isTextField(field) || field == "ep_size" || field == "tp_size" || field == "world_size"
}

func fold(s string) string { return strings.ReplaceAll(pytext.Lower(pytext.Trim(s)), "-", "_") }

// normalField returns the one spelling of a field's name.
func normalField(name string) string {
	switch name = fold(name); name {
	case "arch":
		return "architecture"
	case "dtype_name":
		return "dtype"
	case "ep", "tp", "world":
		return name + "_size"
	case "worldsize":
		return "world_size"
	}
	return name
}

// normalText returns the one spelling of a text field's value.
func normalText(field, value string) string {
	if field == "model" {
		return pytext.Trim(value)
	}
	value = fold(value)
	switch field {
	case "architecture":
		if rest, ok := strings.CutPrefix(value, "sm_"); ok {
			return "sm" + rest
		}
	case "dtype":
		switch value {
		case "bf16", "torch.bfloat16":
			return "bfloat16"
		case "fp16", "torch.float16":
			return "float16"
		case "fp32", "torch.float32":
			return "float32"
		}
	case "graph_mode":
		switch value {
		case "capture", "capturing", "graph", "graphs_on", "on", "replay":
			return "cuda_graph"
		case "graphs_off", "off":
			return "eager"
		}
	case "phase":
		if value == "extend" {
			return "prefill"
		}
	case "quant":
		if value == "none" || value == "unquantized" {
			return "dense"
		}
	}
	return value
}

// normalTexts returns the values normalised, without repeats, in their order.
func normalTexts(field string, values []string) []string {
	var out []string
	for _, v := range values {
		out = append(out, normalText(field, v))
	}
	return distinct(out)
}

func distinct[T comparable](values []T) []T {
	if len(values) < 2 {
		return values
	}
	seen := make(map[T]bool, len(values))
	return slices.DeleteFunc(values, func(v T) bool {
		repeat := seen[v]
		seen[v] = true
		return repeat
	})
}
