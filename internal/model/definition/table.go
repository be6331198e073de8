package definition

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/pgjoin/pgjoin/internal/model/sqlscan"
)

// Table is one of the user's, in the database of the joins.
type Table struct {
	Schema string `json:"schema"`
	Name   string `json:"name"`
}

// String is for people, and SQL for Postgres.
func (t Table) String() string { return t.Schema + "." + t.Name }

// SQL gives the name in quotes, without the escapes that a regclass cannot read.
func (t Table) SQL() string {
	return `"` + strings.ReplaceAll(t.Schema, `"`, `""`) + `"."` + strings.ReplaceAll(t.Name, `"`, `""`) + `"`
}

// IsTable reports whether the event's rows are a table's.
func (e Event) IsTable() bool { return e.Table != Table{} }

// Lasts reports whether its rows never expire.
func (e Event) Lasts() bool { return e.IsTable() || e.Bucket != "" }

// Mirror names the copy of a table that the joins share. It stays the same while its rows do, wherever those are read from.
func (e Event) Mirror() string {
	shape := sha256.New()
	for _, f := range e.Fields {
		fmt.Fprintf(shape, "%q %s %t\n", f.Name, f.Type, slices.Contains(e.ID, f.Name))
	}
	return fmt.Sprintf("%s_%x", e.Name, shape.Sum(nil)[:8])
}

// Column is the name of a table's column that the field holds.
func (f Field) Column() string { return f.Paths()[0] }

// ParseTable reads a name as SQL would, with public for a schema that is left out.
func ParseTable(text string) (Table, error) {
	tokens, err := sqlscan.Scan(text)
	isName := func(i int) bool { return tokens[i].Kind == sqlscan.Word || tokens[i].Kind == sqlscan.QuotedName }
	switch {
	case err == nil && len(tokens) == 1 && isName(0):
		return Table{"public", tokens[0].Text}, nil
	case err == nil && len(tokens) == 3 && isName(0) && tokens[1].Is(".") && isName(2):
		return Table{tokens[0].Text, tokens[2].Text}, nil
	}
	return Table{}, fmt.Errorf("%q is not a table's name; write it as in SQL, such as public.customers", text)
}

func (v value) table() (table Table) {
	if text, ok := v.text(); ok {
		var err error
		if table, err = ParseTable(text); err != nil {
			v.fail("%v", err)
		}
	}
	return table
}

func readTable(o object) Table {
	table := o.get("table").table()
	o.need("id", "name the table's primary key")
	o.forbid("is for messages, and does not go with table; remove it", "source", "version", "null_values", "protobuf", "bucket")
	return table
}

// checkColumn refuses the options that only a message needs.
func checkColumn(v value, f Field) {
	if v.is(yaml.MappingNode) && (len(f.From) > 1 || f.Outside != Outside{} || len(f.Formats) > 0 || f.StripNUL) {
		v.fail("a table's field takes only type, timezone, and a from that names one column; compute the rest in a query")
	}
}

// checkTableSide is for the left of one_to_many, whose key is all that tells its rows apart.
func checkTableSide(side Side, at value) {
	if e := side.Event; e.Lasts() && slices.ContainsFunc(e.ID, func(name string) bool { return !slices.Contains(side.Key, name) }) {
		at.fail("one_to_many keeps one row of %s for a key, and several may share this one; use kind: equi, or a key that holds its id", e.Name)
	}
}
