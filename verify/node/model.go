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
	"regexp"
	"slices"
	"strings"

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

//go:embed miniatures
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

	// shipped means that it is an arena's, from the config that this package holds.
	shipped bool
	// whole is the model that this one was made from, if it was shrunk or is sparse.
	whole      *model
	realWidths bool
	// replaced holds the sizes of the whole model that shrinking changed.
	replaced []int
	// sparse means that the indexer of its sparse attention was left out.
	sparse bool
}

func (m *model) unshrunk() *model { return cmp.Or(m.whole, m) }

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
	DenseLayers   int64    `json:"first_k_dense_replace"`
	Latent        int64    `json:"kv_lora_rank"`
	Indexed       int64    `json:"index_topk"`
	// The recurrent state of a request is a matrix for each head.
	StateHeads int64 `json:"linear_num_value_heads"`
	StateWidth int64 `json:"linear_value_head_dim"`
	Linear     struct {
		Heads int64 `json:"num_heads"`
		Width int64 `json:"head_dim"`
	} `json:"linear_attn_config"`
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
		// SGLang runs quantised weights only with its GPU kernels, so others are drawn from the seed.
		if filepath.Ext(entry.Name()) == ".safetensors" && !m.quantised {
			m.weights = append(m.weights, filepath.Join(dir, entry.Name()))
		}
	}
	return m, nil
}

var className = regexp.MustCompile(`^\w+$`)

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
		text.Architectures = m.Architectures
		m.sizes = *text
	}
	switch {
	case len(m.Architectures) == 0:
		return nil, problem.List{unusable(name, `has a broken config.json: it names no "architectures"`)}
	case !className.MatchString(m.Architectures[0]):
		return nil, problem.List{unusable(name, "has a broken config.json: the architecture %.80q is not the name of a class", m.Architectures[0])}
	case m.Vocabulary < 1:
		return nil, problem.List{unusable(name, `has a broken config.json: "vocab_size" must be at least 1`)}
	case slices.Min([]int64{m.Hidden, m.Layers, m.Intermediate, m.ExpertWidth, m.Experts, m.LocalExperts, m.RoutedExperts}) < 0:
		return nil, problem.List{unusable(name, "has a broken config.json: one of its sizes is negative")}
	case m.Positions != 0 && m.Positions < contextLength:
		return nil, problem.List{unusable(name, "takes %d positions, and the longest request needs %d", m.Positions, contextLength)}
	}
	return m, nil
}

func (s *sizes) experts() int64 { return max(s.Experts, s.LocalExperts, s.RoutedExperts) }

// weightCount estimates how many weights the model has.
func (s *sizes) weightCount() float64 {
	hidden, dense := float64(s.Hidden), float64(s.Layers)
	if s.experts() > 0 {
		dense = min(dense, float64(s.DenseLayers))
	}
	feedForward := dense*float64(s.Intermediate) + (float64(s.Layers)-dense)*float64(s.experts())*float64(cmp.Or(s.ExpertWidth, s.Intermediate))
	return hidden * (2*float64(s.Vocabulary) + float64(s.Layers)*4*hidden + 3*feedForward)
}

// stateSize estimates how many numbers a request's recurrent state has in one layer.
func (s *sizes) stateSize() float64 {
	width := float64(max(s.StateWidth, s.Linear.Width))
	return float64(max(s.StateHeads, s.Linear.Heads)) * width * width
}

// isSmall reports whether the model is so narrow that serving it takes little memory, and more Python than arithmetic.
func (m *model) isSmall() bool { return m.Hidden <= 256 }

// requests returns how many the engine can hold. With recurrent state each takes megabytes.
func (m *model) requests() int {
	if m.stateSize() > 0 {
		return maxRequests / 4
	}
	return maxRequests
}

// fits refuses a model for which the workers of all ranks would need more than limit bytes.
func (m *model) fits(limit int64, ranks int) error {
	const (
		software, perRank = 1 << 30, 200 << 20
		// Each worker holds 2 bytes of a weight. Stock's also holds 4, for the answer in float32.
		perWeight = 2 + 2 + 4
		// The candidate's holds the state twice, in order to find stray writes.
		perState = 4 + 4 + 4
	)
	state := m.stateSize() * float64(m.Layers) * float64(m.requests())
	need := software + perRank*float64(ranks-1) + perWeight*m.weightCount() + perState*state
	if need <= float64(limit) {
		return nil
	}
	p := unusable(m.name, "has about %.1f billion weights in %s and would need %.0f GiB, but the workers may use %.0f",
		m.weightCount()/1e9, count(int(m.Layers), "layer"), need/(1<<30), float64(limit)/(1<<30))
	if m.realWidths {
		p.Fix = "Without --real-widths it is narrowed too."
	}
	return problem.List{p}
}

// String names the model for a report.
func (m *model) String() string {
	whole := m.unshrunk()
	var kept []string
	if m.Layers < whole.Layers {
		kept = append(kept, fmt.Sprintf("%d of %d layers", m.Layers, whole.Layers))
	}
	if m.experts() < whole.experts() {
		kept = append(kept, fmt.Sprintf("%d of %d experts", m.experts(), whole.experts()))
	}
	if m.Hidden < whole.Hidden {
		kept = append(kept, fmt.Sprintf("width %d of %d", m.Hidden, whole.Hidden))
	} else if m.realWidths {
		kept = append(kept, "real widths")
	}
	if m.sparse {
		kept = append(kept, "no indexer")
	}
	switch {
	case m.builtIn:
		return "the built-in " + m.name + " miniature"
	case kept != nil:
		return fmt.Sprintf("a miniature of %s (%s)", m.name, strings.Join(kept, ", "))
	case m.weights == nil && !m.shipped:
		return m.name + " with seeded weights"
	}
	return m.name
}
