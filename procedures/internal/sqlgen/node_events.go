package sqlgen

import (
	"slices"

	"github.com/pgjoin/pgjoin/internal/model/algebra"
	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/planner"
	"github.com/pgjoin/pgjoin/internal/model/sqlscan"
)

// deleted marks a row that is kept only for its version.
var deleted = &algebra.Column{Name: "_deleted"}

// rest holds the fields that the plan does not use. Erasure, and a rebuild for another text, need them.
var rest = &algebra.Column{Name: "_rest"}

// eventsNode turns an input's events into changes.
type eventsNode struct {
	*node
	Op    *planner.Events
	Input *input
}

func (e eventsNode) field(c *algebra.Column) string {
	return e.Input.Event.Fields[slices.Index(e.Op.Fields, c)].Name
}

// values gives the node's columns from a value of the fields' type.
func (e eventsNode) values(fields string) []string {
	return mapped(e.columns(), func(c *algebra.Column) string {
		switch c {
		case deleted:
			return "false"
		case rest:
			return e.RestFunction() + "(" + fields + ")"
		}
		return "(" + fields + ")." + ident(e.field(c))
	})
}

func (e eventsNode) types() Statement {
	list := e.values("NULL::" + e.Input.Fields())
	for i, name := range e.Names("") {
		list[i] = either(name == rest.Name, "NULL::"+e.Input.Fields(), list[i]) + " AS " + name
	}
	return sequence(e.typeOf(list, ""), when(e.Node.Table != nil, run("correction type", e)))
}

func (e eventsNode) functions() []Function {
	return optional(e.Node.Table != nil, Function{Head: run("rest of fields", e)})
}

// RestFunction gives the column _rest from an event's fields.
func (e eventsNode) RestFunction() string { return e.Object(e.Var() + "_rest") }

// Rest is its value, for the fields $1.
func (e eventsNode) Rest() string {
	used := mapped(e.Node.Columns, e.field)
	values := mapped(e.Input.FieldNames(), func(name string) string {
		return either(slices.Contains(mapped(used, ident), name), "NULL", "($1)."+name)
	})
	return either(len(used) == len(values), "NULL", "ROW("+indent(4, commas(values))+")") + "::" + e.Input.Fields()
}

func (e eventsNode) changes() Statement {
	if e.Node.Table == nil {
		return e.declaring(ifSQL("cardinality("+e.Input.Events()+") > 0", e.rejectLate(), run("take events", e)))
	}
	return e.declaring(ifSQL("cardinality("+e.Input.Events()+") > 0",
		e.rejectLate(),
		run("find stored versions", e).sets(e.Correction()+"[]", e.Var()+"_corrections").sets("integer[]", "_repeats"),
		ifSQL("_repeats IS NOT NULL", run("follow repeats", e).sets("integer", "_i").sets(e.Correction(), e.Var()+"_last")),
		run("correct rows", e),
		e.write(true)))
}

// Correction is the type of an event with the row that it finds.
func (e eventsNode) Correction() string { return e.Object(e.Var() + "_correction") }

// Sent is the row of an event.
func (e eventsNode) Sent() string { return e.Row("1", "event.key", e.ID(), e.values("event.fields")) }

// ID is that of an event's row.
func (e eventsNode) ID() string {
	return either(e.Node.Table == nil, "int8send(_moment.arrivals + event.n)", "event.id")
}

// Passes is the condition that an event is no delete, and passes its where.
func (e eventsNode) Passes() string {
	return either(e.Input.Filtered(), "CASE WHEN event.deleted THEN false ELSE EXISTS (SELECT FROM "+e.Input.Passes()+"(event.fields)) END", "NOT event.deleted")
}

// Version is the name of its column, or "".
func (e eventsNode) Version() string {
	if e.Op.Version == nil {
		return ""
	}
	return e.Op.Version.Name
}

// Live is the condition that a row, which may be null, is one of the input's.
func (e eventsNode) Live(row string) string {
	return either(e.Op.Version == nil, "("+row+")._id IS NOT NULL", "("+row+")._deleted IS FALSE")
}

// Tombstone is what a delete leaves of a row that has a version.
func (e eventsNode) Tombstone() string {
	return e.Row("1", "(sent)._key", "(sent)._id", mapped(e.columns(), func(c *algebra.Column) string {
		switch c {
		case deleted:
			return "true"
		case e.Op.Version:
			return "coalesce((sent)." + c.Name + ", (was)." + c.Name + ")"
		}
		return "(sent)." + c.Name
	}))
}

// Failures is the variable that gathers the rows of this batch's events on which an expression failed.
func (e eventsNode) Failures() string { return e.Var() + "_failures" }

func (e eventsNode) rejectFailed() Statement {
	fails := slices.ContainsFunc(e.readers, func(n *node) bool {
		op, ok := n.Node.Op.(*planner.Map)
		return ok && op.CanFail
	})
	return when(fails, ifSQL(e.Failures()+" IS NOT NULL", run("reject failed events", e)).sets("pgjoin._failure[]", e.Failures()))
}

// unused names the fields that nothing in Postgres looks at.
func (e eventsNode) unused() (names []string) {
	event := e.Input.Event
	if e.Input.Upstream.Join != "" || e.Node.Table != nil {
		return nil
	}
	used := slices.Concat(mapped(e.Node.Columns, e.field), e.Input.Key, event.ID, []string{event.Version, event.Time})
	if sieve := e.sieve(); sieve != nil {
		used = append(used, mapped(sieve.Tests, func(c sqlscan.Comparison) string { return c.Column })...)
	}
	for _, f := range event.Fields {
		// A where may read the whole row.
		if !slices.Contains(used, f.Name) && !e.Input.Filtered() {
			names = append(names, f.Name)
		}
	}
	return names
}

// sieve gives the tests that a worker can make. An event that can correct a row must reach it, whatever it holds.
func (e eventsNode) sieve() *catalog.Sieve {
	if e.Node.Table != nil {
		return nil
	}
	tests := those(sqlscan.Comparisons(e.Input.Event.Where.SQL), func(c sqlscan.Comparison) bool {
		field, declared := e.Input.Event.Field(c.Column)
		return declared && isPlain(c, field.Type)
	})
	if len(tests) == 0 {
		return nil
	}
	return &catalog.Sieve{Tests: tests}
}
