package e2e

import (
	"testing"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

func TestMain(m *testing.M) {
	for name, value := range map[string]string{
		"rapid.checks": "2", "rapid.seed": "1", "rapid.nofailfile": "true",
		// Rapid's shrinking would create a join for each try, so history.shorten does that job.
		"rapid.shrinktime": "0s",
	} {
		testenv.DefaultFlag(name, value)
	}
	// The first pattern is one definition of each kind.
	const quick = "RandomJoins/./^1$|RepeatsAndFiltered|TheCustomExampleRuns|ASelectErrorFails"
	testenv.Suite{Quick: quick, Parallel: 5}.Main(m)
}
