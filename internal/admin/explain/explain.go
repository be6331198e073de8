// Package explain tells what became of the events of one key.
package explain

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgjoin/pgjoin/internal/conn"
	"github.com/pgjoin/pgjoin/migrations"
)

//go:embed explain.sql
var explainSQL string

// mostFieldBytes bounds the fields of one story, which a worker may be holding in memory.
const mostFieldBytes = 8 << 20

// Story is all that a join knows of a key, oldest first. Its JSON names are a public format.
type Story struct {
	Rows []Row `json:"rows"`
	// Similar lists stored keys that are spelt nearly like one that has no rows.
	Similar [][]string `json:"similar,omitempty"`
	join    string
	key     []string
}

// Row is a pgjoin.explanation.
type Row struct {
	At         *time.Time      `json:"at"`
	Event      *string         `json:"event"`
	ID         *string         `json:"id"`
	Status     string          `json:"status"`
	Detail     string          `json:"detail"`
	Until      *time.Time      `json:"until"`
	Fields     json.RawMessage `json:"fields"`
	Side       *string         `json:"side"`
	RowID      *string         `json:"row_id"`
	Partners   []string        `json:"partners"`
	Unit       *string         `json:"unit"`
	EventTime  *int64          `json:"event_time"`
	WindowFrom *int64          `json:"window_from"`
	WindowTo   *int64          `json:"window_to"`
}

// Key explains a key, given as one value for each of its fields.
func Key(ctx context.Context, db migrations.Querier, join string, key []string) (Story, error) {
	rows, _ := db.Query(ctx, explainSQL, join, key, mostFieldBytes)
	found, err := pgx.CollectRows(rows, pgx.RowToStructByPos[Row])
	for _, row := range found {
		for _, moment := range []*time.Time{row.At, row.Until} {
			if moment != nil {
				*moment = moment.UTC()
			}
		}
	}
	story := Story{Rows: found, join: join, key: key}
	if err == nil && len(found) == 0 && len(key) > 0 {
		story.Similar, err = similar(ctx, db, join, key)
	}
	return story, err
}

// similar finds none on the previous release's schema, or with its grants.
func similar(ctx context.Context, db migrations.Querier, join string, key []string) ([][]string, error) {
	var may bool
	err := db.QueryRow(ctx, "SELECT has_function_privilege(to_regproc('pgjoin.similar_keys'), 'EXECUTE') IS TRUE").Scan(&may)
	if !may {
		return nil, err
	}
	rows, _ := db.Query(ctx, "SELECT pgjoin.similar_keys($1, VARIADIC $2::text[])", join, key)
	return pgx.CollectRows(rows, pgx.RowTo[[]string])
}

// Read is Key on the database at url, with errors worded for a person.
func Read(ctx context.Context, url, join string, key []string) (Story, error) {
	pool, err := conn.Postgres(ctx, url)
	if err != nil {
		return Story{}, err
	}
	defer pool.Close()
	story, err := Key(ctx, pool, join, key)
	cause, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return story, err
	}
	const noJoin, noFunction, noSchema = "42704", "42883", "3F000"
	switch cause.Code {
	case noJoin:
		return story, fmt.Errorf("%s; `pgjoin status` lists the joins", cause.Message)
	case noFunction, noSchema:
		return story, fmt.Errorf("%s; run `pgjoin migrate up`", cause.Message)
	}
	return story, fmt.Errorf("explain %s: %s", join, cause.Message)
}
