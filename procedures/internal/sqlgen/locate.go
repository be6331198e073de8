package sqlgen

import (
	"slices"
	"strings"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// Copies reports whether the input has no id, and a delete names its row by all the fields. The worker then gives each row an id.
func (in *input) Copies() bool { return in.HasCopies(in.Side) }

// Moves reports whether a row can go to another join key without its message saying which one it had. A table's mirror does say.
func (in *input) Moves() bool {
	outsideID := func(name string) bool { return !slices.Contains(in.Event.ID, name) }
	return in.HasPrimaryKey(in.Side) && !in.Event.IsTable() &&
		slices.ContainsFunc(in.sides(), func(s *side) bool { return slices.ContainsFunc(s.Key, outsideID) })
}

// located reports whether a worker has to look up the input's rows.
func (in *input) located() bool { return in.Moves() || in.Copies() }

// LaterWins reports whether a row may come back with the version of its delete, as it does within one transaction.
func (in *input) LaterWins() bool { return in.IsCaptured(in.Side) && in.HasPrimaryKey(in.Side) }

// sides lists those that take the input, in the order of its routes. A query has none.
func (in *input) sides() []*side {
	if in.L == nil {
		return nil
	}
	return those([]*side{in.L, in.R}, func(s *side) bool { return s.Index == in.Index })
}

// describeIdentity tells a worker how an event names its row.
func (in *input) describeIdentity(to *catalog.Input) {
	to.PrimaryKey, to.LaterWins = in.HasPrimaryKey(in.Side), in.LaterWins()
	// A row that goes by its arrival number cannot be deleted.
	to.Truncates = in.IsCaptured(in.Side) && (in.Identified() || len(in.sides()) == 1 && in.Reader().Single)
	if in.located() {
		to.Locate = &catalog.Locate{Copies: in.Copies(), Cutoff: in.Cutoff}
	}
}

// shelf is a table that has an input's rows as they came: a side's, or the first of a query.
type shelf struct {
	*input
	Route int
	Table string
	// side is nil in a query.
	side       *side
	Tombstones bool
}

func (s *side) shelf() shelf {
	return shelf{&s.input, either(s.Self() && !s.IsLeft(), 1, 0), s.Rows(), s, s.Versioned()}
}

func (f *flow) shelves() (all []shelf) {
	for i, planned := range f.Planned.Inputs {
		if n := f.node(planned); planned.Table != nil {
			all = append(all, shelf{input: f.Inputs[i], Table: n.Rows(), Tombstones: n.HasTombstones()})
		}
	}
	return all
}

// finders are the functions through which a worker finds the rows that a message names only in part.
func (s *step) finders(shelves []shelf) []Function {
	forEach := func(shelves []shelf, name func(shelf) string) Statement {
		return each(shelves, func(sh shelf) Statement { return run(name(sh), sh) })
	}
	located := those(shelves, shelf.located)
	return slices.Concat(
		optional(slices.ContainsFunc(s.Inputs, (*input).located),
			function(run("locate", s).sets("bigint[]", "_hashes").sets("bytea", "_image").sets("record", "_given"),
				run("read ttls", s).sets("record", "_m"),
				forEach(located, func(sh shelf) string { return either(sh.Copies(), "locate copies", "locate ids") }))),
		optional(slices.ContainsFunc(s.Inputs, func(in *input) bool { return in.IsCaptured(in.Side) }),
			function(run("truncate", s), forEach(those(shelves, func(sh shelf) bool { return sh.IsCaptured(sh.Side) }), func(shelf) string { return "page of rows" }))))
}

// idIndex finds a side's rows in all partitions. It is on an expression so that no other statement can take it.
func (s *side) idIndex() []Index {
	return optional(s.located(), Index{On: "(" + s.shelf().Hash("_fields") + ")"})
}

// Name is a record of the fields that name a row.
func (sh shelf) Name(fields string) string {
	names := sh.Event.ID
	if sh.Copies() {
		names = mapped(those(sh.Event.Fields, definition.Field.InRow), func(f definition.Field) string { return f.Name })
	}
	return "ROW(" + strings.Join(mapped(names, func(name string) string { return "(" + fields + ")." + ident(name) }), ", ") + ")"
}

// Hash is that of the Name.
func (sh shelf) Hash(fields string) string { return "hash_record_extended(" + sh.Name(fields) + ", 0)" }

// OfQuery says that equal rows share a key, and have no event time.
func (sh shelf) OfQuery() bool { return sh.side == nil }

// Unexpired says that no TTL has run out for the row `stored`. The newest of a Passive side outlives its TTL.
func (sh shelf) Unexpired() string {
	if sh.side.Passive {
		return "true"
	}
	return "(" + row{sh.side, "stored", "_m"}.Deadline() + " <= _now) IS NOT TRUE"
}

// Time is the column that a cutoff goes by.
func (sh shelf) Time() string { return either(sh.Cutoff != nil, "stored._t", "NULL::bigint") }

// Ranged says that the table's index has the key and the id as one value.
func (sh shelf) Ranged() bool { return sh.side != nil && sh.side.Ranged }
