package status

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/pgjoin/pgjoin/internal/term"
	"github.com/pgjoin/pgjoin/migrations"
	"github.com/pgjoin/pgjoin/procedures"
)

const shownRefusals = 5

// Target is a row of pgjoin.into_tables.
type Target struct {
	Join     string `json:"-"`
	Relation string `json:"relation"`
	Table    string `json:"table"`
	// Comparing says that the whole table is being compared with its view.
	Comparing bool `json:"comparing"`
	// Backlog counts the changes not yet written, and Refused the keys that could not be.
	Backlog   int64   `json:"backlog"`
	Refused   int64   `json:"refused"`
	LastError *string `json:"last_error"`
	// Refusals are the first of those, for a role that may see them.
	Refusals []Refusal `json:"refusals,omitempty" db:"-"`
}

// Refusal is a row of pgjoin.refused_rows.
type Refusal struct {
	Key   string `json:"key"`
	Cause string `json:"cause"`
}

// Targets lists the `into` tables of all joins, without their Refusals.
func Targets(ctx context.Context, db migrations.Querier) ([]Target, error) {
	if shown, err := procedures.MayRead(ctx, db, "pgjoin.into_tables"); !shown {
		return nil, err
	}
	rows, _ := db.Query(ctx, "SELECT join_name, relation, table_name, comparing, backlog, refused, last_error FROM pgjoin.into_tables ORDER BY 1, 2")
	return pgx.CollectRows(rows, pgx.RowToStructByPos[Target])
}

func (t *Target) readRefusals(ctx context.Context, db migrations.Querier) error {
	shown, err := procedures.MayRead(ctx, db, "pgjoin.refused_rows")
	if shown && t.Refused > 0 {
		rows, _ := db.Query(ctx, "SELECT left(key::text, 500), cause FROM pgjoin.refused_rows WHERE join_name = $1 AND relation = $2 ORDER BY key LIMIT $3",
			t.Join, t.Relation, shownRefusals)
		t.Refusals, err = pgx.CollectRows(rows, pgx.RowToStructByPos[Refusal])
	}
	return err
}

func (t Target) String() string {
	text := fmt.Sprintf("%s from %s, %s to write", t.Table, t.Relation, term.Count(t.Backlog, "change"))
	if t.Comparing {
		text += ", and it is being compared as a whole"
	}
	return text
}

// Faults says why the table is not equal to its view, a line for each cause.
func (t Target) Faults() (lines []string) {
	if t.LastError != nil {
		lines = append(lines, t.Table+" cannot be written to: "+*t.LastError)
	}
	for _, r := range t.Refusals {
		lines = append(lines, fmt.Sprintf("%s is out of date for the key %s: %s", t.Table, r.Key, r.Cause))
	}
	if rest := t.Refused - int64(len(t.Refusals)); rest > 0 {
		lines = append(lines, fmt.Sprintf("%s is out of date for %s in all, which pgjoin.refused_rows lists", t.Table, term.Count(t.Refused, "key")))
	}
	return lines
}
