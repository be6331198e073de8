// Package examples embeds the example definitions, so that an installed binary has them outside the checkout.
package examples

import (
	_ "embed"

	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// OrdersYAML is the text of orders/joins.yaml.
//
//go:embed orders/joins.yaml
var OrdersYAML []byte

// Orders returns the definition that joins orders to their payments.
func Orders() (*definition.File, error) {
	return definition.Parse("examples/orders/joins.yaml", OrdersYAML)
}

// StarterYAML is the commented definition that `pgjoin init` writes.
//
//go:embed starter.yaml
var StarterYAML []byte

// CustomYAML is the text of custom/joins.yaml.
//
//go:embed custom/joins.yaml
var CustomYAML []byte

// CustomSQL is the text of custom/totals.sql, which CustomYAML names.
//
//go:embed custom/totals.sql
var CustomSQL []byte
