package manifest

import (
	_ "embed"
	"sync"

	"github.com/cacheon-go/cacheon/internal/text/document"
)

var (
	//go:embed schema/manifest.schema.json
	manifestSchemaText string
	//go:embed schema/metadata.schema.json
	metadataSchemaText string

	manifestSchema = document.NewSchema(manifestSchemaText)
	metadataSchema = document.NewSchema(metadataSchemaText)
)

// startUp compiles the schemas on another core while the first load reads the built-in rules.
var startUp = sync.OnceFunc(func() {
	go func() {
		manifestSchema.Compile()
		metadataSchema.Compile()
	}()
})

// Schema returns the JSON Schema that manifest.toml is held to, for editors.
func Schema() []byte { return []byte(manifestSchemaText) }

// MetadataSchema returns the JSON Schema that metadata files are held to, for editors.
func MetadataSchema() []byte { return []byte(metadataSchemaText) }
