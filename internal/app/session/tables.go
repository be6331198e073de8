package session

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/decode"
	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/internal/model/sqlscan"
)

// TableWriter puts the rows of files into the tables that its session created. It is for one goroutine.
type TableWriter struct {
	session *Session
	batch   pgconn.Batch
	rows    int
	bytes   int
}

// TableWriter returns one with nothing to flush.
func (s *Session) TableWriter() *TableWriter { return &TableWriter{session: s} }

// Write inserts, replaces or deletes a row, at the latest with the next Flush.
func (w *TableWriter) Write(ctx context.Context, event definition.Event, row catalog.Event) error {
	if !slices.Contains(w.session.created, event.Table) {
		return fmt.Errorf("the database has %s already, and this command writes only to a table that it has made: leave these rows out", event.Table)
	}
	var columns, values, updates, ids []string
	var params [][]byte
	for _, f := range event.Fields {
		column, isID := sqlscan.QuoteName(f.Column()), slices.Contains(event.ID, f.Name)
		if slices.Contains(columns, column) || row.Delete && !isID {
			continue
		}
		params = append(params, decode.FieldValue(catalog.Input{Event: event}, row, f.Name))
		columns, values = append(columns, column), append(values, fmt.Sprint("$", len(params)))
		updates, ids = append(updates, column+" = excluded."+column), append(ids, fmt.Sprintf("%s = $%d", column, len(params)))
	}
	sql := fmt.Sprintf("DELETE FROM %s WHERE %s", event.Table.SQL(), strings.Join(ids, " AND "))
	if !row.Delete {
		sql = fmt.Sprintf("INSERT INTO %s (%s) VALUES (%s) ON CONFLICT (%s) DO UPDATE SET %s", event.Table.SQL(),
			strings.Join(columns, ", "), strings.Join(values, ", "), idColumns(event), strings.Join(updates, ", "))
	}
	w.batch.ExecParams(sql, params, nil, []int16{pgx.BinaryFormatCode}, nil)
	const mostRows, mostBytes = 1000, 4 << 20
	if w.rows, w.bytes = w.rows+1, w.bytes+len(row.Fields); w.rows < mostRows && w.bytes < mostBytes {
		return nil
	}
	return w.Flush(ctx)
}

// Flush commits what has been written.
func (w *TableWriter) Flush(ctx context.Context) error {
	if w.rows == 0 {
		return nil
	}
	defer func() { *w = TableWriter{session: w.session} }()
	return w.session.Pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error {
		return conn.Conn().PgConn().ExecBatch(ctx, &w.batch).Close()
	})
}
