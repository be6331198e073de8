package conn

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// A database or a role can have any defaults, and behind PgBouncer a session's settings don't last. So each transaction
// that writes starts with these statements. They leave the formats of values alone, which a join's functions set.
const (
	// Partitions take turns by their locks. A stricter level would only make them fail each other.
	readCommitted = "SET transaction_isolation = 'read committed'"
	// One event can take longer than any timeout, and cannot be split, so pgjoin bounds its calls by itself.
	// The rest say how SQL is read. A server has only the settings of its version.
	// Citus passes a call's arguments on as text, so a double needs all its digits.
	overrides = `SELECT set_config(name, value, true)
		FROM (VALUES ('statement_timeout', '0'), ('lock_timeout', '0'), ('transaction_timeout', '0'),
		             ('idle_in_transaction_session_timeout', '0'), ('standard_conforming_strings', 'on'),
		             ('quote_all_identifiers', 'off'), ('array_nulls', 'on'), ('transform_null_equals', 'off'),
		             ('extra_float_digits', '1')) wanted (name, value)
		WHERE current_setting(name, true) <> value`
)

// Overrides lists the statements that set the database's defaults aside until the transaction ends.
func Overrides() []string { return []string{readCommitted, overrides} }

// Writing begins a transaction that starts with Overrides.
var Writing = pgx.TxOptions{BeginQuery: "BEGIN; " + readCommitted + "; " + overrides}

// Snapshot begins one that has Overrides but for the first, and sees one state of the database throughout.
var Snapshot = pgx.TxOptions{BeginQuery: "BEGIN ISOLATION LEVEL REPEATABLE READ; " + overrides}

// Batch starts with Overrides. A batch is one transaction, and takes one round trip.
func Batch() *pgx.Batch {
	var batch pgx.Batch
	for _, sql := range Overrides() {
		batch.Queue(sql)
	}
	return &batch
}

// Exec runs a statement in a Batch.
func Exec(ctx context.Context, pool *pgxpool.Pool, sql string, args ...any) error {
	batch := Batch()
	batch.Queue(sql, args...)
	return pool.SendBatch(ctx, batch).Close()
}

// Value runs a query for one value in a Batch.
func Value[T any](ctx context.Context, pool *pgxpool.Pool, sql string, args ...any) (value T, err error) {
	batch := Batch()
	batch.Queue(sql, args...).QueryRow(func(row pgx.Row) error { return row.Scan(&value) })
	err = pool.SendBatch(ctx, batch).Close()
	return value, err
}

// Rows runs a query in a Batch, and gives each row as a struct.
func Rows[T any](ctx context.Context, pool *pgxpool.Pool, sql string, args ...any) (all []T, err error) {
	batch := Batch()
	batch.Queue(sql, args...).Query(func(rows pgx.Rows) error {
		all, err = pgx.CollectRows(rows, pgx.RowToStructByPos[T])
		return err
	})
	err = pool.SendBatch(ctx, batch).Close()
	return all, err
}

// GaveWay reports a lock timeout, a deadlock or a conflict with a snapshot, after which the same transaction may well pass.
func GaveWay(err error) bool {
	cause, ok := errors.AsType[*pgconn.PgError](err)
	return ok && (cause.Code == "55P03" || cause.Code == "40P01" || cause.Code == "40001")
}
