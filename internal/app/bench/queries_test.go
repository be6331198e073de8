package bench

import (
	"testing"

	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/internal/testenv"
)

func TestQueriesAreMeasuredAndEqualPostgreSQLsOwnResults(t *testing.T) {
	opts := onOutsideServers(t, 1000)
	opts.Queries = []string{"q4", "orders"}
	reports, err := RunQueries(t.Context(), opts)
	testenv.Must(t, err)
	for _, r := range reports {
		if r.Pgjoin.Events != 1000 || r.FloorRatio <= 0 || r.Totals[resultsTotal] == 0 && r.Job != "orders, as a kind" {
			t.Errorf("incomplete report: %+v", r)
		}
	}
	wantInTable(t, reports.WriteTable, "q4", "orders, as a kind", floorName)
}

func TestEveryQueryOfTheBenchmarkCanBePlanned(t *testing.T) {
	for _, s := range suites() {
		if len(s.jobs) == 0 {
			t.Error("a suite has no query")
		}
		for _, j := range s.jobs {
			if _, err := definition.Parse(j.name, []byte(j.definition)); err != nil {
				t.Error(err)
			}
		}
	}
}
