package server

import (
	"github.com/danielgtaylor/huma/v2"

	"allot.dev/allot/internal/model"
)

// rebalanceForm stands in for model.Rebalance, whose JSON is a boolean or a word.
type rebalanceForm string

// Schema implements huma.SchemaProvider.
func (rebalanceForm) Schema(huma.Registry) *huma.Schema {
	word := &huma.Schema{Type: huma.TypeString}
	word.Enum = append(word.Enum, string(model.RebalanceGentle))
	return &huma.Schema{OneOf: []*huma.Schema{{Type: huma.TypeBoolean}, word}}
}
