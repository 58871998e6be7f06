package catalog

import "slices"

// A Format holds what differs between rule sets in the files of a bundle.
type Format struct {
	// OptionalKeys are the keys that only some sets read: "dep_patches", "ops.aot_exports",
	// "ops.artifact_resources", "metadata.graph_safe", and any "competition.NAME".
	OptionalKeys []string `json:"optional_keys"`
	// UnsettledKeys are keys of [competition] that the validator may or may not
	// accept. They draw a warning.
	UnsettledKeys []string `json:"unsettled_keys,omitempty"`
	// RetiredFeatures are allowed by no target, but are still part of every target's digest.
	RetiredFeatures []Feature `json:"retired_features,omitempty"`
	// BuildSteps are those that rebuild.json may ask for, in the order in which they run.
	BuildSteps []BuildStep `json:"build_steps"`
}

// A BuildStep is one of the validator's build scripts.
type BuildStep struct {
	Feature   Feature `json:"feature"`
	Path      string  `json:"path"`
	PatcherID string  `json:"patcher_id"`
	// PatcherSHA256 is the hash of the script, where it is known.
	PatcherSHA256 string `json:"patcher_sha256,omitempty"`
	// Required says that a bundle with the step's input must ask for the step.
	Required bool `json:"required,omitempty"`
}

// Format returns what c says of a bundle's files.
func (c *Catalog) Format() Format {
	if c.spec.Format == nil {
		return Format{}
	}
	return c.spec.Format.clone()
}

// Reads reports whether the key is among the format's OptionalKeys.
func (c *Catalog) Reads(key string) bool {
	return c.spec.Format != nil && slices.Contains(c.spec.Format.OptionalKeys, key)
}

func (f Format) clone() Format {
	return Format{slices.Clone(f.OptionalKeys), slices.Clone(f.UnsettledKeys), slices.Clone(f.RetiredFeatures), slices.Clone(f.BuildSteps)}
}
