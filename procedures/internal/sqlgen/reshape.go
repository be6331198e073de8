package sqlgen

import (
	"reflect"
	"slices"

	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// NextSuffix ends the name of a join's successor, which is filled beside it and then takes its place.
const NextSuffix = "__next"

// Reshape gives the SQL that makes a join's successor from its stored rows, and swaps it in. It returns "" if what is stored
// cannot suffice.
func Reshape(from, to definition.Join) (string, error) {
	if from.Kind == definition.Custom {
		return "", nil
	}
	to.Name += NextSuffix
	if from.Kind == definition.Query || to.Kind == definition.Query {
		return "", nil
	}
	r := newReshaping(newStep(from), newStep(to))
	if !r.possible() {
		return "", nil
	}
	r.carriedOver = true
	fill := sequence(
		run("carry over", r),
		when(r.KeepsResults() && r.changesResults(), run("carry results", r), when(r.Evaluates(), run("require all results", r))),
		each(r.fresh, func(a *aggregate) Statement { return run("sum up results", a) }),
		run("swap", r))
	return r.plan().create(mapped(fill.Body, Statement.String))
}

// reshaping is how a successor's tables come from its join's.
type reshaping struct {
	*step
	Old *step
	// Same are the tables that are copied, each column from the one of its name.
	Same []string
	// sources has, for each output, the old output that holds it, or "" if it must be worked out.
	sources []string
	// fresh are the aggregates that are summed up from the results.
	fresh []*aggregate
}

func newReshaping(old, next *step) *reshaping {
	r := &reshaping{step: next, Old: old}
	keep := func(tables []Table) {
		r.Same = append(r.Same, mapped(tables, func(t Table) string { return t.Name })...)
	}
	for _, side := range next.Sides {
		keep(side.storage.tables())
	}
	if old.Departs() && next.Departs() {
		r.Same = append(r.Same, "_departures")
	}
	r.sources = mapped(next.Outputs, func(o output) string {
		if i := slices.IndexFunc(old.Outputs, o.holdsTheSame); i >= 0 {
			return ident(old.Outputs[i].Name)
		}
		return ""
	})
	if next.KeepsResults() && !r.changesResults() {
		r.Same = append(r.Same, "_results")
	}
	for _, a := range next.Groups {
		if slices.ContainsFunc(old.Groups, func(b *aggregate) bool { return a.holdsTheSame(b) }) {
			keep(a.tables())
		} else {
			r.fresh = append(r.fresh, a)
		}
	}
	return r
}

func (a *aggregate) holdsTheSame(other *aggregate) bool {
	x, y := a.Aggregate, other.Aggregate
	x.Access = y.Access
	return reflect.DeepEqual(x, y)
}

// changesResults reports whether a column of the results is not the old one of its name.
func (r *reshaping) changesResults() bool {
	return !slices.EqualFunc(r.sources, r.Outputs, func(source string, o output) bool { return source == ident(o.Name) })
}

// Evaluates reports whether an output has to be worked out from the stored rows.
func (r *reshaping) Evaluates() bool { return slices.Contains(r.sources, "") }

// Carried lists where the columns of a result come from.
func (r *reshaping) Carried() []string {
	list := mapped(r.identity("", "", "").Names(), func(name string) string { return "_old." + name })
	for i, source := range r.sources {
		list = append(list, either(source == "", "_result."+ident(r.Outputs[i].Name), "_old."+source))
	}
	return list
}

func (r *reshaping) possible() bool {
	if !r.Old.KeepsResults() {
		startsFeed := r.Changes.Record && !r.Old.Changes.Record
		return !r.KeepsResults() && !r.Evaluates() && len(r.fresh) == 0 && !startsFeed &&
			(!r.Changes.Record || reflect.DeepEqual(r.Old.Select, r.Select))
	}
	return r.KeepsResults() && (!r.Evaluates() || !r.Unrepeatable)
}
