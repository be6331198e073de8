// Package deadletters lists a join's dead letters by cause, and sends them through the join again.
package deadletters

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/migrations"
	"github.com/pgjoin/pgjoin/procedures"
)

//go:embed causes.sql
var causesSQL string

// CauseSQL is what dead letters are grouped by: the column detail without a leading object or array, whatever is in double
// quotes, and every word with a digit.
const CauseSQL = `regexp_replace(detail, E'^[[{].*[]}…]|"(?:\\\\.|[^"\\\\])*"?|[[:alnum:]_.:+-]*[0-9][[:alnum:]_.:+-]*', '…', 'g')`

// exampleBytes bounds the body of an Example.
const exampleBytes = 2000

// Cause is the dead letters of one join that differ only in their values.
type Cause struct {
	Join   string         `json:"join"`
	Event  string         `json:"event"`
	Reason catalog.Reason `json:"reason"`
	Field  string         `json:"field"`
	// Detail has … in place of each value.
	Detail  string    `json:"detail"`
	Count   int64     `json:"count"`
	First   time.Time `json:"first"`
	Last    time.Time `json:"last"`
	Example Example   `json:"example"`
}

// Example is the newest dead letter of a Cause.
type Example struct {
	Detail  string          `json:"detail"`
	Key     json.RawMessage `json:"key,omitempty"`
	Stream  string          `json:"stream,omitempty"`
	Seq     int64           `json:"seq,omitempty"`
	Subject string          `json:"subject,omitempty"`
	// Body is the start of the message, or of the stored fields where there is none.
	Body string `json:"body"`
}

// Causes lists the causes of one join, or of all if join is empty, the most frequent first.
func Causes(ctx context.Context, pool *pgxpool.Pool, join string) ([]Cause, error) {
	_, err := migrations.CheckCompatible(ctx, pool)
	if err == nil && join != "" {
		_, err = procedures.Find(ctx, pool, join)
	}
	if err != nil {
		return nil, err
	}
	rows, _ := pool.Query(ctx, fmt.Sprintf(causesSQL, CauseSQL), join, exampleBytes)
	causes, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (c Cause, err error) {
		var key, body []byte
		e := &c.Example
		err = row.Scan(&c.Join, &c.Event, &c.Reason, &c.Field, &c.Detail, &c.Count, &c.First, &c.Last,
			&e.Detail, &key, &e.Stream, &e.Seq, &e.Subject, &body)
		c.First, c.Last, e.Key, e.Body = c.First.UTC(), c.Last.UTC(), key, strings.ToValidUTF8(string(body), "\uFFFD")
		return c, err
	})
	if err != nil {
		return nil, fmt.Errorf("list the dead letters: %w", err)
	}
	return causes, nil
}
