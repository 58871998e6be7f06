package node

import (
	"bytes"
	"cmp"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/cacheon-go/cacheon/internal/text/jsonfile"
	"github.com/cacheon-go/cacheon/problem"
)

// The built-in miniatures, as values of [verify.Options.Model].
const (
	// Dense is a Qwen3 with four layers of width 128.
	Dense = "dense"
	// MoE is the same with eight experts in each layer, of which a token gets two.
	MoE = "moe"
)

//go:embed miniatures/*.json
var miniatures embed.FS

// A model is a Hugging Face model that SGLang is to serve.
type model struct {
	name    string
	builtIn bool
	config  map[string]json.RawMessage
	sizes
	quantised bool // as its config has it; it is served without
	// weights are the paths of its safetensors files. Without any, the weights are drawn from the seed.
	weights []string
}

// sizes is what the judge itself reads of a config.
type sizes struct {
	Architectures []string `json:"architectures"`
	Vocabulary    int64    `json:"vocab_size"`
	Hidden        int64    `json:"hidden_size"`
	Layers        int64    `json:"num_hidden_layers"`
	Intermediate  int64    `json:"intermediate_size"`
	ExpertWidth   int64    `json:"moe_intermediate_size"`
	Experts       int64    `json:"num_experts"`
	LocalExperts  int64    `json:"num_local_experts"`
	RoutedExperts int64    `json:"n_routed_experts"`
	Positions     int64    `json:"max_position_embeddings"`
	// Text holds those of the language model, in a model that also takes images.
	Text *sizes `json:"text_config"`
}

func unusable(name, format string, args ...any) problem.Problem {
	return problem.Errorf("model_unusable", "the model %s %s", name, fmt.Sprintf(format, args...))
}

func builtIn(name string) (*model, error) {
	config, err := miniatures.ReadFile("miniatures/" + name + ".json")
	if err != nil {
		return nil, err
	}
	m, err := parseModel(name, config)
	if err == nil {
		m.builtIn = true
	}
	return m, err
}

// readModel reads a folder that holds a config.json, and perhaps weights.
func readModel(name, dir string) (*model, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	config, err := os.ReadFile(filepath.Join(dir, "config.json"))
	if err != nil {
		return nil, problem.List{unusable(name, "has no config.json that can be read: %v", errors.Unwrap(err))}
	}
	m, err := parseModel(name, config)
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == ".safetensors" {
			m.weights = append(m.weights, filepath.Join(dir, entry.Name()))
		}
	}
	if m.quantised && m.weights != nil {
		return nil, problem.List{unusable(name, "has quantised weights, which SGLang runs only with its GPU kernels").
			WithFix("Give a folder that holds its config.json alone. Its weights are then drawn from the seed, and not quantised.")}
	}
	return m, nil
}

func parseModel(name string, config []byte) (*model, error) {
	m := &model{name: name}
	if err := jsonfile.Decode(config, &m.config, "model_unusable"); err != nil {
		if list, ok := errors.AsType[problem.List](err); ok {
			return nil, problem.List{unusable(name, "has a broken config.json: line %d: %s", list[0].Line, list[0].Message)}
		}
		return nil, err
	}
	// A model's own code is a stranger's, and SGLang has its own for every architecture that it serves.
	delete(m.config, "auto_map")
	m.quantised = bytes.HasPrefix(m.config["quantization_config"], []byte("{"))
	delete(m.config, "quantization_config")
	plain, _ := json.Marshal(m.config)
	if err := json.Unmarshal(plain, &m.sizes); err != nil {
		field := "a value"
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			field = wrong.Field
		}
		return nil, problem.List{unusable(name, "has a broken config.json: %s is of the wrong type", field)}
	}
	if text := m.Text; text != nil {
		text.Architectures, m.sizes = m.Architectures, *text
		m.Architectures = text.Architectures
	}
	switch {
	case len(m.Architectures) == 0:
		return nil, problem.List{unusable(name, `has a broken config.json: it names no "architectures"`)}
	case m.Vocabulary < 1:
		return nil, problem.List{unusable(name, `has a broken config.json: "vocab_size" must be at least 1`)}
	case slices.Min([]int64{m.Hidden, m.Layers, m.Intermediate, m.ExpertWidth, m.Experts, m.LocalExperts, m.RoutedExperts}) < 0:
		return nil, problem.List{unusable(name, "has a broken config.json: one of its sizes is negative")}
	case m.Positions != 0 && m.Positions < contextLength:
		return nil, problem.List{unusable(name, "takes %d positions, and the longest request needs %d", m.Positions, contextLength)}
	}
	return m, nil
}

// fits refuses a model for which the workers would need more than limit bytes.
func (m *model) fits(limit int64) error {
	const (
		software = 1 << 30
		// Each worker holds 2 bytes of a weight. Stock's also holds 4, for the answer in float32.
		perWeight = 2 + 2 + 4
	)
	hidden, experts := float64(m.Hidden), float64(max(m.Experts, m.LocalExperts, m.RoutedExperts))
	feedForward := float64(m.Intermediate)
	if experts > 0 {
		feedForward = experts * float64(cmp.Or(m.ExpertWidth, m.Intermediate))
	}
	weights := hidden * (2*float64(m.Vocabulary) + float64(m.Layers)*(4*hidden+3*feedForward))
	if need := software + perWeight*weights; need > float64(limit) {
		return problem.List{unusable(m.name, "has about %.1f billion weights and would need %.0f GiB, but the workers may use %.0f",
			weights/1e9, need/(1<<30), float64(limit)/(1<<30)).
			WithFix(`Copy its config.json to a folder of its own, lower "num_hidden_layers" or the number of experts there, and give that folder.`)}
	}
	return nil
}

// String names the model for a report.
func (m *model) String() string {
	switch {
	case m.builtIn:
		return "the built-in " + m.name + " miniature"
	case m.weights == nil:
		return m.name + " with seeded weights"
	}
	return m.name
}
