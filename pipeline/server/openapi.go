package server

import (
	"context"
	_ "embed" // for the description
	"fmt"

	"go.yaml.in/yaml/v3"

	"github.com/winnowfeed/winnow/ingest/message"
)

// openAPI describes the JSON API. It is kept as YAML, which is easier to read and to
// change, and served as JSON, which more tools take.
//
//go:embed openapi.yaml
var openAPI []byte

func describeAPI(context.Context, message.Object) (any, error) {
	var description map[string]any
	if err := yaml.Unmarshal(openAPI, &description); err != nil {
		return nil, fmt.Errorf("reading the OpenAPI description: %w", err)
	}
	return description, nil
}
