package procedures

import (
	"encoding/json"
	"fmt"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// SetSpec gives the call that tells a live join's workers of a change that leaves its tables, inputs and lanes alone.
func SetSpec(join definition.Join) (string, error) {
	changed := Spec(join)
	changed.Versions = catalog.Versions{} // The join keeps those that it has.
	spec, err := specJSON(join.Name, changed)
	if err != nil {
		return "", err
	}
	return call("_require_rebuilt", join) + fmt.Sprintf("SELECT pgjoin._set_spec(%s, %s);\n", literal(join.Name), literal(spec)), nil
}

func specJSON(join string, spec catalog.Spec) (string, error) {
	text, err := json.MarshalIndent(spec, "", "  ")
	if err != nil {
		return "", fmt.Errorf("generate %s: %w", join, err)
	}
	return string(text), nil
}
