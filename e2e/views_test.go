package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	ref "github.com/pgjoin/pgjoin/e2e/reference"
)

// view is something that users can read, with the rows that the reference expects in it.
type view struct {
	name string
	// query gives each row as a JSON object of numbers.
	query string
	want  []ref.Record
	// swept marks a view that is only right once the sweeper has caught up.
	swept bool
}

// expectedViews runs a history through the reference.
func expectedViews(j *randomJoin, schema string, h history) []view {
	model := ref.New(j.Definition)
	for _, m := range h.messages {
		model.Apply(m)
	}
	model.Advance(h.until)

	whole := func(name string) string { return asJSON(schema + "." + name) }
	resultsGo := j.TTL.Results != ref.Forever
	views := []view{ledgerView(schema, model.Ledger), pendingView(schema, model.Pending())}
	if j.storeResults {
		views = append(views, view{"results", whole("results"), model.Results(), resultsGo})
	}
	for _, name := range slices.Sorted(maps.Keys(j.Aggregates)) {
		views = append(views, view{name, whole(name), model.Aggregate(name), resultsGo && j.Aggregates[name].Keyed})
	}

	deadLetters := view{name: "dead_letters", swept: true, query: fmt.Sprintf(
		"SELECT jsonb_build_object(reason, count(*)) FROM %s.dead_letters GROUP BY reason", schema)}
	for reason, n := range model.DeadLetters {
		deadLetters.want = append(deadLetters.want, ref.Record{string(reason): number(n)})
	}
	return append(views, deadLetters)
}

func ledgerView(schema string, l ref.Ledger) view {
	return view{
		name:  "ledger",
		query: fmt.Sprintf("SELECT to_jsonb(t) - 'join_name' FROM (TABLE pgjoin.ledger OFFSET 0) t WHERE join_name = '%s'", schema),
		want: []ref.Record{{
			"read": number(l.Read), "applied": number(l.Applied), "duplicate": number(l.Duplicate),
			"filtered": number(l.Filtered), "ignored": number(l.Ignored), "rejected": number(l.Rejected),
		}},
	}
}

func pendingView(schema string, waiting []ref.Waiting) view {
	v := view{name: "pending", query: fmt.Sprintf(`SELECT fields || jsonb_build_object(
		'expires_' || event, extract(epoch FROM expires_at) - %d) FROM %s.pending`, logStart.Unix(), schema)}
	for _, row := range waiting {
		record := row.Fields.Record()
		record["expires_"+eventNames[row.Side]] = number(int(row.Expires / time.Second))
		v.want = append(v.want, record)
	}
	return v
}

func number(n int) *big.Rat { return big.NewRat(int64(n), 1) }

// difference lists the rows that only Postgres or only the reference has.
func (v view) difference(ctx context.Context, pool *pgxpool.Pool) (string, error) {
	rows, _ := pool.Query(ctx, v.query)
	got, err := pgx.CollectRows(rows, scanRecord)
	if err != nil {
		return "", fmt.Errorf("read %s: %w", v.name, err)
	}
	surplus := map[string]int{}
	for _, record := range got {
		surplus[spell(record)]++
	}
	for _, record := range v.want {
		surplus[spell(record)]--
	}
	var text string
	for _, row := range slices.Sorted(maps.Keys(surplus)) {
		text += strings.Repeat(fmt.Sprintf("  %s lacks  {%s}\n", v.name, row), max(-surplus[row], 0))
		text += strings.Repeat(fmt.Sprintf("  %s has extra {%s}\n", v.name, row), max(surplus[row], 0))
	}
	return text, nil
}

func scanRecord(row pgx.CollectableRow) (ref.Record, error) {
	var columns map[string]json.RawMessage
	if err := row.Scan(&columns); err != nil {
		return nil, err
	}
	record := ref.Record{}
	for name, raw := range columns {
		if strings.HasPrefix(name, "_") || string(raw) == "null" {
			continue
		}
		n, ok := new(big.Rat).SetString(strings.Trim(string(raw), `"`))
		if !ok {
			return nil, fmt.Errorf("%s is %s, which is no number", name, raw)
		}
		record[name] = n
	}
	return record, nil
}

// spell leaves out nulls, and rounds averages to a precision that every SQL type has.
func spell(record ref.Record) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(record)) {
		if n := record[name]; n != nil {
			parts = append(parts, name+"="+strings.TrimSuffix(n.FloatString(9), ".000000000"))
		}
	}
	return strings.Join(parts, " ")
}

// asJSON gives a query for a relation's rows. Without the OFFSET, Citus would call the columns f1, f2 and so on.
func asJSON(relation string) string {
	return "SELECT to_jsonb(t) FROM (TABLE " + relation + " OFFSET 0) t"
}
