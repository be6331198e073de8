// Package output prints the rows of a query as a table, CSV, JSON Lines or Parquet, in a stable order and in bounded memory.
package output

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/jackc/pgx/v5/pgconn"
)

// Format is a way to print rows.
type Format string

// The formats.
const (
	Table   Format = "table"
	CSV     Format = "csv"
	JSONL   Format = "jsonl"
	Parquet Format = "parquet"
)

// ChooseFormat returns the format of that name. Without a name it goes by the extension of path, then takes fallback.
func ChooseFormat(name, path string, fallback Format) (Format, error) {
	if name == "" {
		switch extension := strings.ToLower(filepath.Ext(path)); extension {
		case ".csv", ".jsonl", ".parquet":
			return Format(extension[1:]), nil
		case ".ndjson":
			return JSONL, nil
		}
		return fallback, nil
	}
	switch format := Format(name); format {
	case Table, CSV, JSONL, Parquet:
		return format, nil
	}
	return "", fmt.Errorf("there is no format named %q: use parquet, table, csv or jsonl", name)
}

// Query is one SQL statement. Only a table shows the Title.
type Query struct {
	Title string
	SQL   string
	// Ordered says that it reads a view whose order is stable already.
	Ordered bool
}

// encoder takes values as Postgres sends them, where nil is null. They are valid only during the call.
type encoder interface {
	row(values [][]byte) error
	finish() error
}

// Check finds the mistakes in queries without running them. It stops at a statement that may create what later ones use.
func Check(ctx context.Context, conn *pgconn.PgConn, format Format, queries []Query) error {
	for _, query := range queries {
		if _, _, err := plan(ctx, conn, format, query); err != nil {
			return describe(query, err)
		}
		if !parse(query.SQL).selects {
			break
		}
	}
	return nil
}

// Printer is a format with its options.
type Printer struct {
	Format Format
	// Spreadsheet makes CSV keep text that starts like a formula as text.
	Spreadsheet bool
	// Notes is told of a column that Parquet cannot hold in its own type.
	Notes io.Writer
	// Rows, if set, counts the rows as they are written.
	Rows *atomic.Int64
}

// Print is Printer.Print with no options.
func Print(ctx context.Context, conn *pgconn.PgConn, w io.Writer, format Format, queries []Query) error {
	return Printer{Format: format, Notes: io.Discard}.Print(ctx, conn, w, queries)
}

// Print runs the queries in turn and writes their rows. It sets the connection's time zone to UTC.
// A Parquet file holds one query.
func (p Printer) Print(ctx context.Context, conn *pgconn.PgConn, w io.Writer, queries []Query) error {
	const settings = `SET TimeZone = 'UTC'; SET DateStyle = 'ISO'; SET IntervalStyle = 'postgres'; SET bytea_output = 'hex';
		SET client_encoding = 'UTF8'; SET extra_float_digits = 1; SET standard_conforming_strings = on`
	if err := conn.Exec(ctx, settings).Close(); err != nil {
		return err
	}
	out := bufio.NewWriterSize(w, 64<<10)
	for i, query := range queries {
		if p.Format == Table && i > 0 {
			fmt.Fprintln(out)
		}
		if err := p.printOne(ctx, conn, out, query); err != nil {
			return describe(query, err)
		}
		if err := out.Flush(); err != nil {
			return err
		}
	}
	return nil
}

func (p Printer) printOne(ctx context.Context, conn *pgconn.PgConn, out *bufio.Writer, query Query) error {
	sql, columns, err := plan(ctx, conn, p.Format, query)
	if err != nil {
		return err
	}
	if len(columns) == 0 {
		return conn.ExecParams(ctx, sql, nil, nil, nil, nil).Read().Err
	}
	switch p.Format {
	case CSV:
		return p.stream(ctx, conn, sql, nil, newCSV(out, columns, p.Spreadsheet))
	case JSONL:
		return p.stream(ctx, conn, sql, nil, &jsonLines{out: out})
	case Parquet:
		return p.printParquet(ctx, conn, out, sql, columns)
	default:
		return p.stream(ctx, conn, sql, nil, newTable(out, query.Title, columns))
	}
}

// printParquet measures the decimals and reads the rows in one snapshot, so that every value fits.
func (p Printer) printParquet(ctx context.Context, conn *pgconn.PgConn, out io.Writer, sql string, columns []pgconn.FieldDescription) error {
	if idle := conn.TxStatus() == 'I'; idle {
		if err := conn.Exec(ctx, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").Close(); err != nil {
			return err
		}
		defer func() { _ = conn.Exec(ctx, "ROLLBACK").Close() }() // nothing was written that could be lost
	}
	sizes, err := measureDecimals(ctx, conn, sql, columns)
	if err != nil {
		return err
	}
	enc := newParquet(out, parquetColumns(columns, sizes, p.Notes))
	return p.stream(ctx, conn, sql, enc.wireFormats(), enc)
}

func (p Printer) stream(ctx context.Context, conn *pgconn.PgConn, sql string, wireFormats []int16, enc encoder) error {
	// Cancelling spares reading the remaining rows once the output has failed.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	rows := conn.ExecParams(ctx, sql, nil, nil, nil, wireFormats)
	for rows.NextRow() {
		if err := enc.row(rows.Values()); err != nil {
			cancel()
			_, _ = rows.Close()
			return err
		}
		if p.Rows != nil {
			p.Rows.Add(1)
		}
	}
	if _, err := rows.Close(); err != nil {
		return err
	}
	return enc.finish()
}

// plan returns the statement to run in place of a query, and its columns.
func plan(ctx context.Context, conn *pgconn.PgConn, format Format, query Query) (string, []pgconn.FieldDescription, error) {
	sql := query.SQL
	described, err := conn.Prepare(ctx, "", sql, nil)
	if err != nil {
		return "", nil, err
	}
	columns := described.Fields
	if len(columns) == 0 && format != Parquet {
		return sql, nil, nil
	}
	parsed := parse(sql)
	if format == JSONL || format == Parquet {
		if err := checkRecords(format, parsed, columns); err != nil {
			return "", nil, err
		}
	}
	sql = parsed.text
	forms := parsed.stableForms(len(columns))
	if query.Ordered {
		forms = nil
	}
	for _, candidate := range forms {
		if _, err := conn.Prepare(ctx, "", candidate, nil); err == nil {
			sql = candidate
			break
		}
	}
	if format == JSONL {
		sql = asJSON(sql)
	}
	return sql, columns, nil
}

// checkRecords is for the formats that wrap the query in another, and tell columns apart by name.
func checkRecords(format Format, query statement, columns []pgconn.FieldDescription) error {
	if !query.selects || len(columns) == 0 {
		return fmt.Errorf("%s prints the rows of a SELECT, which %q is not: use table or csv", format, query.text)
	}
	seen := map[string]bool{}
	for _, column := range columns {
		if seen[column.Name] {
			return fmt.Errorf("two columns are named %q, and %s keeps only one: rename one with AS", column.Name, format)
		}
		seen[column.Name] = true
	}
	return nil
}

// describe names the query in an error that Postgres found in it, and adds the hint.
func describe(query Query, err error) error {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return err
	}
	if pgErr.Hint != "" {
		err = fmt.Errorf("%w\n  hint: %s", err, pgErr.Hint)
	}
	return fmt.Errorf("query %q: %w", strings.Join(strings.Fields(query.SQL), " "), err)
}
