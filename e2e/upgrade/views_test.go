package upgrade

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

// viewQueries gives, by name, a query for all that users can read and that the log decides. A format keeps these
// queries, so views and columns that a later release adds do not count against it.
func (d *database) viewQueries() map[string]string {
	d.t.Helper()
	const chains = "(SELECT join_name FROM pgjoin.lanes WHERE upstream IS NOT NULL)"
	queries := map[string]string{
		"pgjoin.ledger": "SELECT * FROM pgjoin.ledger WHERE join_name NOT IN " + chains,
		"pgjoin.ttls":   "SELECT * FROM pgjoin.ttls",
		"pgjoin.lanes":  "SELECT join_name, lane, epoch, position FROM pgjoin.lanes WHERE upstream IS NULL",
	}
	for _, table := range d.lines("SELECT t #>> '{table,name}' FROM pgjoin._joins, jsonb_array_elements(spec -> 'into') t") {
		queries[table] = "TABLE public." + table
	}
	chained := d.lines(chains)
	var join, view string
	var columns []string
	rows, _ := d.Pool.Query(d.t.Context(), d.script("columns.sql"))
	_, err := pgx.ForEachRow(rows, []any{&join, &view, &columns}, func() error {
		from := pgx.Identifier{join, view}.Sanitize()
		var unsettled []string
		switch {
		case view == "changes":
			// Changes that cancel may be left out, so only their sum is fixed.
			queries[join+"."+view] = "SELECT relation, fields, sum(diff) FROM " + from + " GROUP BY 1, 2 HAVING sum(diff) <> 0"
			queries[join+"."+view+" gaps"] = "SELECT partition, max(seq) - min(seq) + 1 - count(*) FROM " + from + " GROUP BY 1"
			return nil
		case view == "dead_letters":
			unsettled = []string{"detail"} // Its wording may improve.
		case view == "pending" && slices.Contains(chained, join):
			unsettled = []string{"since", "expires_at"} // They depend on which of the lanes ran first.
		}
		var list []string
		for _, column := range columns {
			if !slices.Contains(unsettled, column) {
				list = append(list, pgx.Identifier{column}.Sanitize())
			}
		}
		queries[join+"."+view] = "SELECT " + strings.Join(list, ", ") + " FROM " + from
		return nil
	})
	testenv.Must(d.t, err)
	return queries
}

// wholeViews gives a query for every column of every view that an upgrade must leave as it is.
func (d *database) wholeViews() map[string]string {
	d.t.Helper()
	queries := map[string]string{
		"pgjoin.lanes": "SELECT join_name, lane, epoch, position, stream_time, left_clock, right_clock FROM pgjoin.lanes",
		"paused":       "SELECT name, paused FROM pgjoin._joins",
	}
	for _, view := range d.lines(`SELECT format('%I.%I', schemaname, viewname) FROM pg_views
		WHERE schemaname IN (SELECT name FROM pgjoin._joins) OR schemaname = 'public'
		   OR schemaname = 'pgjoin' AND viewname IN ('ledger', 'ttls', 'feeds')`) {
		queries[view] = "TABLE " + view
	}
	return queries
}

// snapshot holds queries with their rows, by name.
type snapshot map[string]answer

type answer struct {
	Query string   `json:"query"`
	Rows  []string `json:"rows"`
}

func (d *database) snapshot(queries map[string]string) snapshot {
	d.t.Helper()
	s := snapshot{}
	for name, query := range queries {
		s[name] = answer{query, d.rows(query)}
	}
	return s
}

// objects describes all that is in pgjoin's schema and the joins'.
func (d *database) objects() snapshot {
	d.t.Helper()
	return d.snapshot(map[string]string{"the schema": d.script("objects.sql")})
}

func (d *database) rows(query string) []string {
	d.t.Helper()
	return d.lines(fmt.Sprintf(`SELECT to_jsonb(v)::text COLLATE "C" FROM (%s) v ORDER BY 1`, query))
}

func (d *database) expect(want snapshot, when string) {
	d.t.Helper()
	if len(want) == 0 {
		d.t.Fatalf("%s, there is nothing to compare with", when)
	}
	for _, name := range slices.Sorted(maps.Keys(want)) {
		if got, want := d.rows(want[name].Query), slices.Sorted(slices.Values(want[name].Rows)); !slices.Equal(got, want) {
			d.t.Errorf("%s, %s has %d rows, and should have %d\nunexpected: %s\nmissing: %s",
				when, name, len(got), len(want), firstMissing(got, want), firstMissing(want, got))
		}
	}
}

func (d *database) expectLines(sql string, want ...string) {
	d.t.Helper()
	if got := d.lines(sql); !slices.Equal(got, want) {
		d.t.Errorf("%s gives %q, want %q", sql, got, want)
	}
}

func firstMissing(rows, others []string) string {
	for _, row := range rows {
		if !slices.Contains(others, row) {
			return row
		}
	}
	return "none"
}
