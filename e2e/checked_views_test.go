package e2e

import (
	_ "embed"
	"fmt"
	"slices"
	"strings"

	ref "github.com/pgjoin/pgjoin/e2e/reference"
)

var (
	//go:embed testdata/feed_sum.sql
	feedSumSQL string
	//go:embed testdata/broken_invariants.sql
	brokenInvariantsSQL string
	//go:embed testdata/times_as_ticks.sql
	timesAsTicksSQL string
)

// checkedViews is all that a run is held to: the join's views, its feed and its invariants.
func checkedViews(j *randomJoin, schema string, h history) []view {
	views := expectedViews(j, schema, h)
	for i, v := range views {
		// A forgotten row leaves `pending` when the sweeper takes it.
		views[i].swept = v.swept || v.name == "pending" && j.Forgets()
		switch {
		case v.name == "dead_letters" && j.Forgets():
			// Whether a forgotten row also expires is up to the sweeper.
			views[i].query += " HAVING reason <> 'expired'"
			views[i].want = slices.DeleteFunc(v.want, func(r ref.Record) bool { return r[string(ref.Expired)] != nil })
		case v.name == "pending" && j.SelfJoin:
			// Both sides show under the one event's name.
			views[i].query = strings.Replace(v.query, "'expires_' || event", "'expires'", 1)
			for _, r := range v.want {
				for _, event := range eventNames {
					if at, ok := r["expires_"+event]; ok {
						r["expires"], r["expires_"+event] = at, nil
					}
				}
			}
		}
	}
	if j.changes {
		views = append(views, feedViews(j, schema, h)...)
	}
	if j.unit == second {
		for i, v := range views {
			views[i].query = fmt.Sprintf(timesAsTicksSQL, v.query, logStart.Unix())
		}
	}
	return append(views, view{name: "the list of faults", query: fmt.Sprintf(brokenInvariantsSQL, schema)})
}

// feedViews expects the feed to have no gap, and to sum to each relation as it would be without ttl.results.
func feedViews(j *randomJoin, schema string, h history) []view {
	views := []view{{name: "the list of gaps in the feed", query: fmt.Sprintf(
		`SELECT jsonb_build_object('partition', partition) FROM %s.changes GROUP BY partition
		HAVING min(seq) <> 1 OR max(seq) <> count(*) OR count(DISTINCT seq) <> count(*)`, schema)}}

	unexpiring := *j
	unexpiring.storeResults, unexpiring.TTL.Results, unexpiring.AsFed = true, ref.Forever, true
	for _, v := range expectedViews(&unexpiring, schema, h) {
		// A group that expires and starts afresh is in the feed twice.
		if v.name == "results" || j.Aggregates[v.name].Keyed && j.TTL.Results == ref.Forever {
			views = append(views, view{name: "the feed of " + v.name, query: fmt.Sprintf(feedSumSQL, schema, v.name), want: v.want})
		}
	}
	return views
}
