package generate

import (
	"maps"
	"slices"

	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// What a database holds can differ from a fresh join of the same definition: a feed has the columns that it ever had, and what was
// added in place is stored last. The record at the end of a migration has the joins in that form.

// withFeedOf keeps the columns that a feed has had, since its readers may go on using them.
func withFeedOf(old, join definition.Join) definition.Join {
	switch {
	case !old.Changes.Record || join.Changes.Only == nil:
	case old.Changes.Only == nil:
		join.Changes.Only = nil
	default:
		join.Changes.Only = withExisting(join, definition.MergeColumns(old.Changes.Only, join.Changes.Only))
	}
	return join
}

// withExisting leaves out the views and columns that a join does not have.
func withExisting(join definition.Join, columns map[string][]string) map[string][]string {
	views := map[string][]definition.Field{"results": join.ResultFields()}
	for _, a := range join.Aggregates {
		views[a.Name] = join.AggregateFields(a)
	}
	maps.DeleteFunc(columns, func(view string, _ []string) bool { return views[view] == nil })
	for view, names := range columns {
		columns[view] = slices.DeleteFunc(names, func(name string) bool { return !slices.Contains(definition.Names(views[view]), name) })
	}
	return columns
}

// eachInput gives a join in which the inputs that the old one has too are changed.
func eachInput(old, join definition.Join, change func(old definition.Side, side *definition.Side)) definition.Join {
	join.Inputs = slices.Clone(join.Inputs)
	sides := []*definition.Side{&join.Left, &join.Right}
	for i := range join.Inputs {
		sides = append(sides, &join.Inputs[i])
	}
	for _, side := range sides {
		for _, was := range old.Reads() {
			if side.Event.Name != "" && was.Event.Name == side.Event.Name && was.Upstream == side.Upstream {
				change(was, side)
				break
			}
		}
	}
	return join
}

// newFields gives those that a side has gained, and reports whether it has all the others as they were.
func newFields(old, side definition.Side) (gained []definition.Field, keepsOthers bool) {
	gained = slices.DeleteFunc(slices.Clone(side.Event.Fields), func(f definition.Field) bool {
		had, ok := old.Event.Field(f.Name)
		return ok && had.Type == f.Type
	})
	return gained, len(side.Event.Fields)-len(gained) == len(old.Event.Fields)
}

func usesAny(join definition.Join, side definition.Side, fields []definition.Field) bool {
	used := join.Uses(side)
	return slices.ContainsFunc(fields, func(f definition.Field) bool { return slices.Contains(used, f.Name) })
}

// withoutUnusedFields leaves out the new fields that a join does not use, and could not take on in place: another join's columns,
// and the fields of a hand-written join's events.
func withoutUnusedFields(old, join definition.Join) definition.Join {
	trimmed := eachInput(old, join, func(was definition.Side, side *definition.Side) {
		if side.Upstream.Join == "" && join.Kind != definition.Custom {
			return
		}
		if gained, keepsOthers := newFields(was, *side); keepsOthers && !usesAny(join, *side, gained) {
			side.Event.Fields = slices.DeleteFunc(slices.Clone(side.Event.Fields), func(f definition.Field) bool {
				return slices.Contains(definition.Names(gained), f.Name)
			})
		}
	})
	if join.Kind == definition.Query {
		// Its text may name a column that its plan does without.
		if _, err := trimmed.Plan(); err != nil {
			return join
		}
	}
	return trimmed
}

// inPlace gives a join as it would be stored after a change in place: the old fields and columns where they are, and new ones last.
func inPlace(old, join definition.Join) definition.Join {
	placed := eachInput(old, join, func(was definition.Side, side *definition.Side) {
		gained, _ := newFields(was, *side)
		hidden := join.Kind == definition.Query && !usesAny(join, *side, gained)
		place := func(f definition.Field) int {
			if i := slices.Index(definition.Names(was.Event.Fields), f.Name); i >= 0 {
				return i
			}
			return len(was.Event.Fields)
		}
		fields := slices.SortedStableFunc(slices.Values(side.Event.Fields), func(a, b definition.Field) int { return place(a) - place(b) })
		for i, f := range fields {
			had, existed := was.Event.Field(f.Name)
			fields[i].Added = had.Added || !existed && hidden
		}
		side.Event.Fields = fields
	})
	last := 0
	for _, c := range old.Select {
		last = max(last, c.Added)
	}
	placed.Select = slices.Clone(join.Select)
	for i, c := range placed.Select {
		if at := slices.IndexFunc(old.Select, func(was definition.Column) bool { return was.Name == c.Name }); at >= 0 {
			placed.Select[i].Added = old.Select[at].Added
		} else {
			last++
			placed.Select[i].Added = last
		}
	}
	return placed
}
