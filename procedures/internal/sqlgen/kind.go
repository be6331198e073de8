package sqlgen

import "github.com/pgjoin/pgjoin/internal/model/definition"

// kind is all that differs between the built-in kinds of join. Each has a Go file and a template file of its name.
type kind interface {
	// configure sets the traits of a step and its sides.
	configure(s *step)
	// indexes are those by which the kind searches a side's rows.
	indexes(s *side) []Index
	// match finds the pairs that a side's _old_rows break and its _new_rows make, links them, and has the rows stored.
	match(s *side, store Statement) Statement
	// reach is the latest event time that a row's partner can have, or "" if there is no limit.
	reach(r row) string
	// spent says that a row can match no more, by clocks.own_clock and clocks.other_clock.
	spent(r row) string
	// explain gives the kind's part of the facts about the row This.
	explain(s *side) explanation
}

var kinds = map[definition.Kind]kind{
	definition.Equi:      equi{},
	definition.OneToMany: oneToMany{},
	definition.Interval:  intervalJoin{},
	definition.Overlap:   overlap{},
	definition.AsOf:      asOf{},
	definition.Latest:    latestRow{},
	definition.Once:      once{},
}
