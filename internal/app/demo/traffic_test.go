package demo

import (
	"strings"
	"testing"

	"github.com/pgjoin/pgjoin/examples"
	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/internal/testenv"
)

func TestTrafficSuitsTheStarterUntilItsEventsAreRenamed(t *testing.T) {
	check := func(text string) error {
		def, err := definition.Parse("joins.yaml", []byte(text))
		testenv.Must(t, err)
		return CheckTraffic(def)
	}
	testenv.Must(t, check(string(examples.StarterYAML)))
	testenv.WantError(t, check(strings.ReplaceAll(string(examples.StarterYAML), "payment", "refund")), "does not declare")
}
