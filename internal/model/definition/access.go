package definition

import (
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/pgjoin/pgjoin/internal/model/words"
)

// maxIndexColumns is PostgreSQL's limit.
const maxIndexColumns = 32

// Access is how the results of a join, or one of its aggregates, are served beside their view.
type Access struct {
	Indexes [][]string `json:"indexes,omitempty"`
	Into    Into       `json:"into,omitzero"`
}

// Into is a table of the user's that is kept equal to a view.
type Into struct {
	Table Table    `json:"table"`
	Key   []string `json:"key"`
}

// Lookups lists the columns of each index that the view needs. Rows for Into are looked up by its key.
func (a Access) Lookups() [][]string {
	if a.Into.Key == nil || slices.ContainsFunc(a.Indexes, func(index []string) bool { return slices.Equal(index, a.Into.Key) }) {
		return a.Indexes
	}
	return append(slices.Clone(a.Indexes), a.Into.Key)
}

// namedColumn is a column that an Access names. It is checked once the view's columns are known.
type namedColumn struct {
	at    value
	name  string
	isKey bool
}

func (p *parser) readAccess(o object) (a Access, named []namedColumn) {
	read := func(v value, isKey bool) (names []string) {
		for _, item := range v.filledList() {
			name, ok := item.text()
			switch {
			case !ok:
			case slices.Contains(names, name):
				item.fail("%s is listed twice; remove one", name)
			case len(names) == maxIndexColumns:
				item.fail("an index takes at most %d columns; remove the rest", maxIndexColumns)
			default:
				names, named = append(names, name), append(named, namedColumn{item, name, isKey})
			}
		}
		return names
	}
	indexes := o.get("indexes").list()
	if len(indexes) > 1 && !slices.ContainsFunc(indexes, func(v value) bool { return v.is(yaml.SequenceNode) }) {
		o.get("indexes").fail("this could be one index or several; write [[a, b]] for one on two columns, or [[a], [b]] for two")
	}
	for _, v := range indexes {
		if index := read(v, false); !slices.ContainsFunc(a.Indexes, func(other []string) bool { return slices.Equal(other, index) }) {
			a.Indexes = append(a.Indexes, index)
		}
	}
	if v := o.get("into"); v.is(yaml.ScalarNode) {
		v.wrongType("a table and its key", "write it like {table: public.order_totals, key: [order_id]}")
	} else if v.present() {
		into := v.object("table", "key")
		a.Into = Into{p.readTarget(into.need("table", "name one, such as public.order_totals")),
			read(into.need("key", "name the columns that tell its rows apart"), true)}
	}
	return a, named
}

func (p *parser) readTarget(v value) Table {
	table := v.table()
	switch other, taken := p.targets[table]; {
	case table == Table{}:
	case taken:
		v.fail("%s writes to %s too; give each its own table", other, table)
	case table.Schema == "pgjoin" || p.joins[table.Schema] != nil:
		v.fail("the schema %s belongs to pgjoin; put the table in one of your own, such as public", table.Schema)
	default:
		p.targets[table] = v.path
	}
	return table
}

// checkColumns refuses the names that are not among a view's, and those for which objection has a text.
func checkColumns(named []namedColumn, columns []string, objection func(namedColumn) string) {
	for _, c := range named {
		if !slices.Contains(columns, c.name) {
			c.at.fail("there is no column %q; %s", c.name, words.Suggest(c.name, columns))
		} else if text := objection(c); text != "" {
			c.at.fail("%s", text)
		}
	}
}

// checkAccess checks the columns that the join and its aggregates name, in the order of those.
func (j Join) checkAccess(named []namedColumn, ofAggregates [][]namedColumn) {
	checkColumns(named, Names(j.ResultFields()), func(namedColumn) string {
		if !j.StoreResults {
			return "the join has no stored results; remove store_results, or put this on an aggregate"
		}
		return ""
	})
	for i, a := range j.Aggregates {
		checkColumns(ofAggregates[i], Names(j.AggregateFields(a)), func(c namedColumn) string {
			switch {
			case slices.ContainsFunc(a.GroupBy, func(by Column) bool { return by.Name == c.name }):
			case c.isKey:
				return c.name + " changes with the group's rows, so it cannot name the group; use columns of group_by"
			case !a.Keyed:
				return c.name + " is added up from the partitions when it is read, so it cannot be indexed; " +
					"write the aggregate as a query, or give it an into and index that table"
			}
			return ""
		})
	}
}

// Names lists those of some fields.
func Names(fields []Field) (names []string) {
	for _, f := range fields {
		names = append(names, f.Name)
	}
	return names
}
