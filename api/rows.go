package api

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
)

const (
	defaultRows = 100
	mostRows    = 1000
	// pageBytes ends a page of wide rows early.
	pageBytes = 8 << 20
	// rowBytes is the most that Postgres may send of one row or change. An expression can make one of any size.
	rowBytes = 8 << 20
)

type page struct {
	// Rows are as Postgres wrote them, so numbers keep every digit.
	Rows []json.RawMessage `json:"rows"`
	Next *string           `json:"next"`
}

type column struct {
	Name, Type string
	Ordered    bool
}

// pageQuery is what sql/page.sql.tmpl renders.
type pageQuery struct {
	Join, View string
	Columns    []column
	// Lead is the column that orders the rows, if one can.
	Lead    *column
	Filters []column
	After   *rowCursor
	values  []string
	limit   int
}

// rowCursor is a place in a view's order. A view may hold equal rows, so it counts those given at that place.
type rowCursor struct {
	Lead  *string `json:"l"`
	Tie   string  `json:"t"`
	Given uint32  `json:"n"`
}

func (j join) results(ctx context.Context, tx pgx.Tx, r *http.Request) (page, error) {
	if !j.has("results") {
		return page{}, refuse(http.StatusNotFound, "%s stores no results; its aggregates are %q", j.Name, j.aggregates())
	}
	return j.readPage(ctx, tx, "results", r.URL.Query())
}

func (j join) aggregate(ctx context.Context, tx pgx.Tx, r *http.Request) (page, error) {
	name := r.PathValue("name")
	if !slices.Contains(j.aggregates(), name) {
		return page{}, refuse(http.StatusNotFound, "%s has no aggregate named %q; it has %q", j.Name, name, j.aggregates())
	}
	return j.readPage(ctx, tx, name, r.URL.Query())
}

func (j join) readPage(ctx context.Context, tx pgx.Tx, view string, params url.Values) (page, error) {
	rows, _ := tx.Query(ctx, query("columns.sql", ""), pgx.Identifier{j.Name, view}.Sanitize())
	columns, err := pgx.CollectRows(rows, pgx.RowToStructByPos[column])
	if err != nil {
		return page{}, err
	}
	q := pageQuery{Join: j.Name, View: view, Columns: columns, Lead: leadColumn(columns, j.key()), limit: defaultRows}
	if err := q.parse(params); err != nil {
		return page{}, err
	}
	return q.run(ctx, tx)
}

// leadColumn prefers the join's key, which has an index.
func leadColumn(columns []column, key []string) *column {
	var lead *column
	for i, c := range columns {
		if c.Ordered && (lead == nil || len(key) > 0 && c.Name == key[0]) {
			lead = &columns[i]
		}
	}
	return lead
}

func (q *pageQuery) parse(params url.Values) (err error) {
	for _, name := range slices.Sorted(maps.Keys(params)) {
		switch value := params.Get(name); {
		case len(params[name]) > 1:
			return refuse(http.StatusBadRequest, "%q is given more than once", name)
		case name == "limit" && value != "":
			if q.limit, err = strconv.Atoi(value); err != nil || q.limit < 1 || q.limit > mostRows {
				return refuse(http.StatusBadRequest, "limit must be from 1 to %d, not %q", mostRows, value)
			}
		case name == "after" && value != "":
			encoded, err := base64.RawURLEncoding.DecodeString(value)
			if err != nil || json.Unmarshal(encoded, &q.After) != nil {
				return refuse(http.StatusBadRequest, "after must be the `next` of an earlier page")
			}
		case name != "limit" && name != "after":
			// The prefix reaches a column that is itself named limit or after.
			if err := q.filter(strings.TrimPrefix(name, "column."), value); err != nil {
				return err
			}
		}
	}
	return nil
}

func (q *pageQuery) filter(name, value string) error {
	var names []string
	for _, c := range q.Columns {
		if c.Name == name {
			q.Filters, q.values = append(q.Filters, c), append(q.values, value)
			return nil
		}
		names = append(names, c.Name)
	}
	return refuse(http.StatusBadRequest, "%s.%s has no column %q; it has %q", q.Join, q.View, name, names)
}

func (q *pageQuery) run(ctx context.Context, tx pgx.Tx) (page, error) {
	var last rowCursor
	if q.After != nil {
		last = *q.After
	}
	found, skip, size := page{Rows: []json.RawMessage{}}, int64(last.Given), 0
	rows, _ := tx.Query(ctx, query("page.sql.tmpl", q), q.values, last.Lead, last.Tie, skip+int64(q.limit)+1, rowBytes)
	defer rows.Close()
	for rows.Next() {
		var (
			fields string
			place  rowCursor
		)
		if err := rows.Scan(&fields, &place.Lead, &place.Tie); err != nil {
			return found, err
		}
		if place.Tie != last.Tie {
			skip = 0
		} else if place.Given = last.Given; skip > 0 {
			skip--
			continue
		}
		if len(found.Rows) == q.limit || size >= pageBytes {
			encoded, err := json.Marshal(last)
			found.Next = new(base64.RawURLEncoding.EncodeToString(encoded))
			return found, err
		}
		place.Given++
		found.Rows, size, last = append(found.Rows, json.RawMessage(fields)), size+len(fields), place
	}
	return found, rows.Err()
}
