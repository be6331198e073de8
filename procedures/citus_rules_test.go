package procedures_test

import (
	_ "embed"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/pgjoin/pgjoin/internal/testenv"
	"github.com/pgjoin/pgjoin/internal/testjoin"
)

//go:embed testdata/citus_tables.sql
var citusTablesQuery string

var (
	sqlComment = regexp.MustCompile(`--.*`)
	// tableRead finds a table that a statement reads, updates or deletes from.
	tableRead = regexp.MustCompile(`(?:FROM|JOIN|UPDATE) ("\w+"\.\w*_(?:rows|pending|results|groups|values_\d+|departures|changes)|pgjoin\._(?:partitions|positions|expiry|dead_letters))\b[^(]`)
	onePart   = regexp.MustCompile(`(?:_part|partition) = _partition\b`)
	callsJoin = regexp.MustCompile(`PERFORM |(?:_write|_expire|_expire_groups|_depart|_end_groups|_forecast|_emit|_guarded|\.on_\w+|pgjoin\._(?:mark|freeze|sweep|append|report|end)_\w+)\(`)
	// Citus cannot send a statement whose target, a parameter that it does not use, has a type of ours.
	assignsRows = regexp.MustCompile(`\b_(?:pairs|touched|expired|deltas|\w+_rows|outcome\.deltas)"? := `)
	wholeRow    = regexp.MustCompile(`(?:SELECT|RETURNING) (\w+)(?:,[^\n]*)? FROM "\w+"\.\w+ (\w+)\b`)
	ownFunction = regexp.MustCompile(`[^."\w]_[a-z_]+\(`)
)

// citusFault says which of Citus's rules for a delegated function a statement breaks, if any.
func citusFault(statement string) string {
	reads := len(tableRead.FindAllString(statement, -1))
	for _, match := range wholeRow.FindAllStringSubmatch(statement, -1) {
		if match[1] == match[2] {
			return "takes a whole row, which would have its shard's type"
		}
	}
	switch {
	case len(onePart.FindAllString(statement, -1)) < reads:
		return "reads a table without naming the partition"
	case reads > 0 && callsJoin.MatchString(statement):
		return "calls a function that uses tables from a query on a shard"
	case reads > 0 && assignsRows.MatchString(statement):
		return "assigns rows with := in place of INTO"
	case strings.Contains(statement, "ctid"):
		return "uses ctid"
	case ownFunction.MatchString(statement):
		return "calls a function without its schema"
	}
	return ""
}

func TestEachOfCitussRulesIsCaught(t *testing.T) {
	for _, statement := range []string{
		`DELETE FROM "j"._a_rows s WHERE s._key = k`,
		`SELECT s FROM "j"._a_rows s WHERE s._part = _partition`,
		`PERFORM "j"._a_expire(_moment, array_agg(s._row)) FROM "j"._a_rows s WHERE s._part = _partition`,
		`_pairs := ARRAY(SELECT 1 FROM "j"._a_rows s WHERE s._part = _partition)`,
		`DELETE FROM "j"._a_rows s WHERE s._part = _partition AND ctid = ANY (_places)`,
		`SELECT _dated(now())`,
	} {
		if citusFault(statement) == "" {
			t.Errorf("no fault is found in %s", statement)
		}
	}
}

// This needs no Citus. The tests that run on it are the full check.
func TestGeneratedSQLKeepsToCitussRules(t *testing.T) {
	yaml := planEvents + "joins:\n"
	settings := []string{
		"kind: asof, left: a, how: left, cutoff: 5, delay: 2, emit: final, keep_results: false",
		"kind: latest, left: a, scope: stream, changes: true, " + withAggregates,
	}
	for _, c := range planCases {
		if c.name != customCase {
			settings = append(settings, c.settings)
		}
	}
	for i, s := range settings {
		if !strings.Contains(s, "scope") {
			s = "partitions: 2, " + s
		}
		yaml += fmt.Sprintf("  j%d: {right: b, key: [k], %s}\n", i, s)
	}
	url := testenv.Database(t)
	testjoin.Install(t, url, yaml)
	conn, err := pgx.Connect(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(t.Context())

	statements := 0
	var name, body string
	// explain alone runs on the coordinator, and searches every partition.
	rows, _ := conn.Query(t.Context(), `SELECT p.oid::regproc::text, prosrc FROM pg_proc p
		JOIN pgjoin._joins j ON pronamespace = j.name::regnamespace WHERE proname <> '_explain'`)
	if _, err := pgx.ForEachRow(rows, []any{&name, &body}, func() error {
		// A loop's query ends at LOOP.
		for statement := range strings.SplitSeq(strings.ReplaceAll(sqlComment.ReplaceAllString(body, ""), "LOOP", ";"), ";") {
			if tableRead.MatchString(statement) {
				statements++
			}
			if fault := citusFault(statement); fault != "" {
				t.Errorf("%s %s:%s", name, fault, statement)
			}
		}
		return nil
	}); err != nil {
		t.Fatal(err)
	}
	if statements < 10*len(settings) {
		t.Errorf("only %d statements on tables were recognized", statements)
	}

	rows, _ = conn.Query(t.Context(), citusTablesQuery)
	faults, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil || len(faults) > 0 {
		t.Errorf("tables that Citus could not distribute: %q, %v", faults, err)
	}
}
