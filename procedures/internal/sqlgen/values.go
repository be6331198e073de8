package sqlgen

import (
	"fmt"
	"slices"

	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// ranked is a table of the values that a min or a max chooses from. They are counted, so that one can be taken out.
type ranked struct {
	*aggregate
	Output string
	N      int
}

// Part is the table's own name.
func (r ranked) Part() string { return r.part(fmt.Sprintf("values_%d", r.N)) }

// Table is the qualified name.
func (r ranked) Table() string { return r.Object(r.Part()) }

// Variables hold the values that are new, those whose count changes, and those that go.
func (r ranked) Variables() []string {
	return mapped([]string{"new", "changed", "spent"}, func(word string) string { return fmt.Sprintf("_%s_values_%d", word, r.N) })
}

// Folds reports whether values have to be folded once their results are frozen. Otherwise they go with their join key, or
// with their results. A result that only rows of tables make is never frozen.
func (a *aggregate) Folds() bool {
	return !a.Keyed && !a.DropResults && !slices.ContainsFunc(a.Sides, func(s *side) bool { return s.Event.Lasts() && (s.Outer || s.Other.Event.Lasts()) })
}

// folded lists the tables of values that the sweeper folds.
func (s *step) folded() (tables []ranked) {
	for _, a := range those(s.Groups, (*aggregate).Folds) {
		tables = append(tables, a.ranked...)
	}
	return tables
}

// Folder is the function that does so.
func (r ranked) Folder() string { return r.Own(fmt.Sprintf("fold_%d", r.N)) }

// Ends lists the orders in which a frozen value has to come first in order to be kept.
func (r ranked) Ends() (orders []string) {
	for _, c := range r.values {
		if order := either(c.function == definition.Max, "_kept._value DESC", "_kept._value"); c.extremes == r.Table() && !slices.Contains(orders, order) {
			orders = append(orders, order)
		}
	}
	return orders
}

// ValueTables names the aggregate's.
func (a *aggregate) ValueTables() []string { return mapped(a.ranked, ranked.Table) }
