package generate

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/migrations"
	"github.com/pgjoin/pgjoin/procedures"
)

const header = "-- Written by pgjoin generate. Apply it with pgjoin migrate, which runs it in one transaction.\n--\n"

// requireSchema opens each file, since another tool than `pgjoin migrate` may run it on any database.
const requireSchema = `DO $$
BEGIN
    PERFORM pgjoin._begin_migration(_schema => %[1]d);
EXCEPTION
    WHEN invalid_schema_name THEN
        RAISE 'this database lacks pgjoin''s schema: run "pgjoin migrate up", or "pgjoin generate --include-schema" for another tool';
    WHEN undefined_function THEN
        RAISE 'this migration needs version %[1]d of pgjoin''s schema, and the database has %%: run "pgjoin migrate up"',
            (SELECT max(version) FROM pgjoin._own_migrations);
END
$$;
`

// render writes the migration that makes the changes and leads to a state.
func render(changes []Change, after state) (m draft, err error) {
	m = draft{name: defaultName(changes), changes: changes}
	reversed := make([]Change, len(changes))
	for i, c := range changes {
		if reversed[i], err = c.reverse(); err != nil {
			return m, err
		}
	}
	if m.up, err = script(changes); err != nil {
		return m, err
	}
	if m.down, err = script(reversed); err != nil {
		return m, err
	}
	record, err := writeRecord(after)
	m.up += "\n" + record
	return m, err
}

func (c Change) reverse() (Change, error) {
	c.from, c.to = c.to, c.from
	switch c.action {
	case create:
		c.action = drop
	case drop:
		c.action = create
	case upgrade:
		c.undoes = true
	case rebuild:
		if c.undoes = true; c.seeded {
			c.seed()
		}
	case reshape:
		// What a change throws away may not be there to make again.
		sql, err := procedures.Reshape(c.from, c.to)
		if sql == "" {
			c.replay()
			c.seed()
		}
		return c, err
	}
	return c, nil
}

// script drops joins before the ones they read, and then makes joins after the ones they read.
func script(changes []Change) (string, error) {
	var summary strings.Builder
	var old, fresh []definition.Join
	var alterations []string
	sqlOf := map[string]string{}
	for _, c := range changes {
		fmt.Fprintf(&summary, "--   %s\n", strings.Join(strings.Fields(c.String()), " "))
		if cost := c.cost(); cost != "" {
			fmt.Fprintf(&summary, "--     %s\n", cost)
		}
		if c.concernsTables() {
			summary.WriteString("--     If a trigger is added to one of your tables or dropped, its writers wait for the commit, which follows at once.\n")
		}
		if c.action == drop || c.action == recreate {
			old = append(old, c.from)
		}
		sql, err := c.sql()
		if err != nil {
			return "", fmt.Errorf("joins.%s: %w", c.join(), err)
		}
		if c.action == alter && !c.recodes {
			alterations = append(alterations, sql)
		} else if c.action != drop {
			fresh, sqlOf[c.join()] = append(fresh, c.to), sql
		}
	}

	schema, err := migrations.SchemaVersion()
	if err != nil {
		return "", err
	}
	parts := []string{header + summary.String(), fmt.Sprintf(requireSchema, schema)}
	for _, join := range slices.Backward(upstreamFirst(old)) {
		parts = append(parts, procedures.Drop(join))
	}
	for _, join := range upstreamFirst(fresh) {
		parts = append(parts, sqlOf[join.Name])
	}
	// These come last because they hold up a live join's workers until the commit.
	parts = append(parts, alterations...)
	if slices.ContainsFunc(changes, Change.concernsTables) {
		parts = append(parts, procedures.FollowTables)
	}
	for i, part := range parts {
		parts[i] = strings.TrimSpace(part) + "\n"
	}
	return strings.Join(parts, "\n"), nil
}

func (c Change) concernsTables() bool {
	return slices.ContainsFunc(slices.Concat(c.from.Reads(), c.to.Reads()), func(side definition.Side) bool { return side.Event.IsTable() })
}

// cost tells a reviewer which locks a change holds until the commit, and what it does to stored rows.
func (c Change) cost() string {
	switch {
	case c.action == create:
		return "Locks: none that workers or readers wait for. Rows: none are rewritten."
	case c.action == rebuild:
		return "Locks: its workers wait. Rows: none are rewritten; pgjoin rebuild fills a second copy."
	case c.action == alter && c.recodes:
		return c.alterCost()
	case c.action == alter:
		return "Locks: its workers wait. Rows: none are rewritten."
	case c.action == upgrade && procedures.Converts(c.to, c.versions) && c.undoes:
		return "Locks: its workers and readers wait throughout. Rows: all are read, and the left rows of an outer one_to_many rewritten."
	case c.action == upgrade && procedures.Converts(c.to, c.versions):
		return "Locks: its workers wait throughout, as do the readers of a view whose query changes. " +
			"Rows: all are indexed, and the left rows of an outer one_to_many rewritten."
	case c.action == reshape:
		return "Locks: its workers wait throughout, and its readers at the end. Rows: all are copied to new tables."
	case c.action == upgrade:
		return "Locks: its workers wait, as do the readers of a view whose query changes. Rows: none are rewritten."
	case c.action == include:
		return ""
	}
	return "Locks: its workers and readers wait. Rows: all are deleted."
}

func (c Change) alterCost() string {
	switch {
	case rewrites(c.from, c.to):
		return "Locks: its workers and readers wait throughout. Rows: each result is given its new columns, which stay null if it is frozen."
	case fieldCount(c.from) > fieldCount(c.to):
		return "Locks: its workers wait. Rows: they lose the values of the fields that are removed, for good."
	case len(c.from.Select) != len(c.to.Select):
		return "Locks: its workers and readers wait. Rows: none are rewritten."
	}
	return "Locks: its workers wait, also while an index is built or its feed is amended. Rows: none are rewritten."
}

func fieldCount(join definition.Join) (count int) {
	for _, side := range join.Reads() {
		count += len(side.Event.Fields)
	}
	return count
}

// sql gives all of a change but its drop.
func (c Change) sql() (sql string, err error) {
	switch {
	case c.action == drop:
		return "", nil
	case c.action == alter:
		return alterSQL(c)
	case c.action == upgrade && c.undoes:
		return procedures.UndoUpgrade(c.to, c.versions), nil
	case c.action == upgrade:
		return procedures.Upgrade(c.to, c.versions)
	case c.action == reshape:
		sql, err = procedures.Reshape(c.from, c.to)
	case c.action == rebuild:
		sql, err = procedures.Staging{Back: c.undoes, Seeded: c.seeded}.SQL(c.to)
	default:
		return procedures.Create(c.to)
	}
	// A successor takes the TTLs that are in force on its join.
	return procedures.SetTTLs(c.join(), c.from.TTL, c.to.TTL) + sql, err
}

func alterSQL(c Change) (string, error) {
	ttls := procedures.SetTTLs(c.join(), c.from.TTL, c.to.TTL)
	if c.recodes {
		sql, err := procedures.Alter(c.from, c.to)
		return sql + ttls, err
	}
	if reflect.DeepEqual(procedures.Spec(c.from), procedures.Spec(c.to)) {
		return ttls, nil
	}
	spec, err := procedures.SetSpec(c.to)
	return spec + ttls, err
}

func upstreamFirst(joins []definition.Join) []definition.Join {
	var ordered []definition.Join
	seen := map[string]bool{}
	var visit func(name string)
	visit = func(name string) {
		if join, found := find(joins, name); found && !seen[name] {
			seen[name] = true
			for _, side := range join.Reads() {
				visit(side.Upstream.Join)
			}
			ordered = append(ordered, join)
		}
	}
	for _, join := range joins {
		visit(join.Name)
	}
	return ordered
}
