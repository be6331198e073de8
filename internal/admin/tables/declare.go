package tables

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/pgjoin/pgjoin/internal/conn"
	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/internal/model/sqlscan"
)

//go:embed columns.sql
var columnsSQL string

var (
	plainName  = regexp.MustCompile(`^[a-z][a-z0-9_]*$`)
	notInEvent = regexp.MustCompile(`^_+|[^A-Za-z0-9_]+`)
)

// column is a row of columns.sql.
type column struct {
	Name, Type string
	IsID       bool
	// Unlike is the type of a column that does not compare as its text does.
	Unlike string
}

// Declare writes the `events` of a definition for tables, from what the database knows of them, and a join to start from.
func Declare(ctx context.Context, url string, names []string) (events, joins string, err error) {
	pool, err := conn.Postgres(ctx, url)
	if err != nil {
		return "", "", err
	}
	defer pool.Close()
	events, taken := "events:\n", map[string]bool{}
	for _, name := range names {
		table, err := definition.ParseTable(name)
		if err != nil {
			return "", "", err
		}
		rows, _ := pool.Query(ctx, columnsSQL, table.SQL())
		columns, err := pgx.CollectRows(rows, pgx.RowToStructByPos[column])
		if err != nil {
			return "", "", fmt.Errorf("look up %s: %w", table, err)
		}
		event := eventName(table.Name)
		if taken[event] {
			event = eventName(table.Schema + "_" + table.Name)
		}
		text, err := declaration(event, table, columns)
		if err != nil {
			return "", "", err
		}
		if events, taken[event] = events+text, true; joins == "" {
			joins = fmt.Sprintf("\njoins:\n  # Any SELECT over these tables and your other events will do.\n  row_count:\n    query: |\n      select count(*) from %s\n",
				sqlscan.QuoteName(event))
		}
	}
	return events, joins, nil
}

func eventName(table string) string {
	const longest = 40
	return fmt.Sprintf("%.*s", longest, cmp.Or(notInEvent.ReplaceAllString(table, ""), "rows"))
}

func declaration(event string, table definition.Table, columns []column) (string, error) {
	var id []string
	var fields strings.Builder
	for _, c := range columns {
		name := yamlName(c.Name)
		if strings.HasPrefix(c.Name, "_") {
			// No field's name starts so.
			c.Type, name = fmt.Sprintf("{type: %s, from: %s}", c.Type, name), yamlName("column"+c.Name)
		}
		if c.Unlike != "" {
			c.Type += fmt.Sprintf("  # %q, which is compared and sorted as plain text here", c.Unlike)
		}
		if fmt.Fprintf(&fields, "      %s: %s\n", name, c.Type); c.IsID {
			id = append(id, name)
		}
	}
	if id == nil {
		return "", fmt.Errorf("%s has no primary key, and no unique index on columns that are NOT NULL: add one, so that its rows can be told apart", table)
	}
	name := table.String()
	if !plainName.MatchString(table.Schema) || !plainName.MatchString(table.Name) {
		name = strconv.Quote(table.SQL())
	}
	return fmt.Sprintf("  %s:\n    table: %s\n    id: [%s]\n    # Leave out the columns that no join needs.\n    fields:\n%s",
		yamlName(event), name, strings.Join(id, ", "), &fields), nil
}

func yamlName(name string) string {
	if plainName.MatchString(name) && name != "null" {
		return name
	}
	return strconv.Quote(name)
}
