package bench

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// job is a workload.
type job struct {
	name string
	// definition is a definition file with one join and no sources.
	definition string
	// sqlFiles are the files that the definition names, by name.
	sqlFiles map[string]string
	// generate sends the same events for the same load, and returns what query must then give.
	generate func(load Load, send sendFunc) (totals, error)
	// query gives one row of bigint columns, named as the totals are.
	query string
	// sql is the join's, if it is a query. Its results are compared with what PostgreSQL gives over the floor's tables.
	sql string
	// copies is how many more joins like it run beside it.
	copies int
}

// sendFunc takes one event, and may keep its body.
type sendFunc func(message) error

// totals are named figures that sum up a database's contents.
type totals map[string]int64

const ledgerQuery = `SELECT DISTINCT read, applied, duplicate, filtered, ignored, rejected FROM pgjoin.ledger`

// check compares what a worker left in the database with what the backlog should give.
func (j job) check(ctx context.Context, pool *pgxpool.Pool, b backlog) error {
	events := int64(b.events)
	ledger := totals{"read": events, "applied": events, "duplicate": 0, "filtered": 0, "ignored": 0, "rejected": 0}
	return errors.Join(b.totals.check(ctx, pool, j.query), ledger.check(ctx, pool, ledgerQuery))
}

// check runs a query and names every column that differs from its total.
func (want totals) check(ctx context.Context, pool *pgxpool.Pool, query string) error {
	rows, _ := pool.Query(ctx, query)
	got, err := pgx.CollectExactlyOneRow(rows, pgx.RowToMap)
	if err != nil {
		return fmt.Errorf("read the totals: %w", err)
	}
	var mismatches []error
	for _, name := range slices.Sorted(maps.Keys(want)) {
		if value, ok := got[name].(int64); !ok {
			mismatches = append(mismatches, fmt.Errorf("the database gives no total named %s", name))
		} else if value != want[name] {
			mismatches = append(mismatches,
				fmt.Errorf("%s is %d in the database, but %d in the input", name, value, want[name]))
		}
	}
	return errors.Join(mismatches...)
}
