package pgjointest

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/jackc/pgx/v5"

	"github.com/pgjoin/pgjoin/internal/model/sqlscan"
)

// Null stands for a null among the values of a row.
const Null = "NULL"

// Rows runs a query once the joins have caught up. Each value is the text that Postgres prints, such as 35.50, t or
// 2025-03-04 09:00:00+00, and a null is [Null]. Unless the query ends in an ORDER BY, the rows are sorted as text.
func (e *Env) Rows(sql string, args ...any) [][]string {
	e.t.Helper()
	_, rows := e.query(sql, args)
	return rows
}

// RequireRows fails the test, and prints the difference, unless Rows gives these. Their order counts only if the query has an ORDER BY.
// For no rows, want is nil.
func (e *Env) RequireRows(sql string, want [][]string, args ...any) {
	e.t.Helper()
	columns, got := e.query(sql, args)
	if !isOrdered(sql) {
		want = slices.SortedFunc(slices.Values(want), slices.Compare)
	}
	if !slices.EqualFunc(got, want, slices.Equal) {
		e.t.Fatalf("pgjointest: other rows than expected (- missing, + unexpected) from\n%s\n\n%s",
			strings.TrimSpace(sql), difference(columns, want, got))
	}
}

func (e *Env) query(sql string, args []any) (columns []string, all [][]string) {
	e.t.Helper()
	e.Sync()
	ctx, cancel := e.context()
	defer cancel()
	asText := []any{pgx.QueryExecModeDescribeExec, pgx.QueryResultFormats{pgx.TextFormatCode}}
	rows, _ := e.pool.Query(ctx, sql, append(asText, args...)...)
	for _, field := range rows.FieldDescriptions() {
		columns = append(columns, field.Name)
	}
	all, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (values []string, _ error) {
		for _, value := range row.RawValues() {
			if value == nil {
				value = []byte(Null)
			}
			values = append(values, string(value))
		}
		return values, nil
	})
	e.must(err)
	if !isOrdered(sql) {
		slices.SortFunc(all, slices.Compare)
	}
	return columns, all
}

// isOrdered reports whether a query has an ORDER BY outside all brackets.
func isOrdered(sql string) bool {
	var depth int
	var last sqlscan.Token
	for _, token := range sqlscan.Code(sql) {
		switch {
		case token.Is("("):
			depth++
		case token.Is(")"):
			depth--
		case depth == 0 && last.Is("order") && token.Is("by"):
			return true
		}
		last = token
	}
	return false
}

// difference is a table of the rows of both, in which those that only one has at their place are marked.
func difference(columns []string, want, got [][]string) string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 1, ' ', 0)
	add := func(mark string, row []string) {
		cells := make([]string, len(row))
		for i, value := range row {
			// Otherwise a difference in spaces could not be seen.
			if cells[i] = strconv.Quote(value); value != "" && value == strings.TrimSpace(value) && strings.IndexFunc(value, isUnprintable) < 0 {
				cells[i] = value
			}
		}
		fmt.Fprintf(table, "%s %s\n", mark, strings.Join(cells, "\t| "))
	}
	add(" ", columns)
	for len(want)+len(got) > 0 {
		switch {
		case len(want) > 0 && len(got) > 0 && slices.Equal(want[0], got[0]):
			add(" ", got[0])
			want, got = want[1:], got[1:]
		case len(got) == 0 || len(want) > 0 && !slices.ContainsFunc(got, func(row []string) bool { return slices.Equal(row, want[0]) }):
			add("-", want[0])
			want = want[1:]
		default:
			add("+", got[0])
			got = got[1:]
		}
	}
	_ = table.Flush() // A Builder takes every write.
	return text.String()
}

func isUnprintable(r rune) bool { return !strconv.IsPrint(r) }
