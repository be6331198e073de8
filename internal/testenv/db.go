package testenv

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgjoin/pgjoin/internal/conn"
)

// DB runs a test's SQL, and ends the test if that fails. It can be used in a cleanup too.
type DB struct {
	URL  string
	Pool *pgxpool.Pool
	t    testing.TB
}

// Connect opens a pool as a worker does, so that a test can lend it to one.
func Connect(t testing.TB, url string) DB {
	t.Helper()
	pool, err := conn.Postgres(t.Context(), url)
	Must(t, err)
	t.Cleanup(pool.Close)
	return DB{url, pool, t}
}

// Session opens one plain connection, which keeps its settings, plans and advisory locks.
func Session(t testing.TB, url string) DB {
	t.Helper()
	config, err := pgxpool.ParseConfig(url)
	Must(t, err)
	config.MaxConns = 1
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	Must(t, err)
	t.Cleanup(pool.Close)
	return DB{url, pool, t}
}

// Exec runs one statement or several.
func (d DB) Exec(sql string) {
	d.t.Helper()
	_, err := d.Pool.Exec(context.Background(), sql)
	Must(d.t, err)
}

// Query prints rows as `psql -At` does.
func (d DB) Query(sql string) string {
	d.t.Helper()
	rows, _ := d.Pool.Query(context.Background(), sql, pgx.QueryExecModeSimpleProtocol)
	lines, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (string, error) {
		return string(bytes.Join(row.RawValues(), []byte("|"))), nil
	})
	if err != nil {
		d.t.Fatalf("%s: %v", sql, err)
	}
	return strings.Join(lines, "\n")
}

// Column returns the values of a query that has one column.
func Column[T any](d DB, sql string) []T {
	d.t.Helper()
	rows, _ := d.Pool.Query(context.Background(), sql)
	values, err := pgx.CollectRows(rows, pgx.RowTo[T])
	if err != nil {
		d.t.Fatalf("%s: %v", sql, err)
	}
	return values
}

// Number returns the one value that a query gives.
func (d DB) Number(sql string) (n int) {
	d.t.Helper()
	Must(d.t, d.Pool.QueryRow(context.Background(), sql).Scan(&n))
	return n
}

// Expect ends the test unless Query gives the wanted rows.
func (d DB) Expect(sql, want string) {
	d.t.Helper()
	Must(d.t, d.compare(sql, want))
}

// Want ends the test unless a condition, which may go on with FROM, is true.
func (d DB) Want(condition string) {
	d.t.Helper()
	d.Expect("SELECT "+condition, "t")
}

// Await waits until Query gives the wanted rows.
func (d DB) Await(sql, want string) {
	d.t.Helper()
	Eventually(d.t, func() error { return d.compare(sql, want) })
}

func (d DB) compare(sql, want string) error {
	d.t.Helper()
	if got := d.Query(sql); got != want {
		return fmt.Errorf("%s\n got: %s\nwant: %s", sql, got, want)
	}
	return nil
}
