package definition

import (
	"cmp"
	"slices"
	"strings"

	"github.com/pgjoin/pgjoin/internal/model/planner"
	"github.com/pgjoin/pgjoin/internal/model/sqlscan"
)

// Uses names the fields of an input on which the join's results may depend, in their order.
func (j Join) Uses(side Side) []string {
	e := side.Event
	used := slices.Concat(side.Key, e.ID, []string{e.Version, e.Time, side.Lifetime.Until})
	switch j.Kind {
	case Query:
		used = append(used, j.planned(side)...)
	case Custom:
		used = append(used, slices.DeleteFunc(Names(e.Fields), func(name string) bool {
			return !strings.Contains(strings.ToLower(j.SQL), strings.ToLower(name))
		})...)
	}
	exprs := []Expr{e.Where, side.Where, j.Match, j.Filter}
	for _, c := range j.Select {
		exprs = append(exprs, c.Expr)
	}
	for _, a := range j.Aggregates {
		for _, c := range a.GroupBy {
			exprs = append(exprs, c.Expr)
		}
		for _, v := range a.Values {
			exprs = append(exprs, v.Expr, v.Where)
		}
	}
	for _, expr := range exprs {
		used = append(used, j.mentioned(side, expr.SQL)...)
	}
	return slices.DeleteFunc(Names(e.Fields), func(name string) bool { return !slices.Contains(used, name) })
}

func (j Join) planned(side Side) (names []string) {
	plan, err := j.Plan()
	if err != nil {
		return Names(side.Event.Fields)
	}
	n := plan.Inputs[slices.Index(j.InputNames(), side.Event.Name)]
	for _, c := range n.Columns {
		names = append(names, side.Event.Fields[slices.Index(n.Op.(*planner.Events).Fields, c)].Name)
	}
	return names
}

// mentioned errs towards too many: it gives every name that is not plainly the other side's, and all for the whole row.
func (j Join) mentioned(side Side, sql string) (names []string) {
	isOwn := map[string]bool{"l": j.Left.Event.Name == side.Event.Name, "r": j.Right.Event.Name == side.Event.Name, side.Event.Name: true}
	tokens := sqlscan.Code(sql)
	for i := 0; i < len(tokens); i++ {
		own, isRow := isOwn[tokens[i].Text]
		switch {
		case isRow && i+2 < len(tokens) && tokens[i+1].Is(".") && !tokens[i+2].Is("*"):
			if i += 2; own {
				names = append(names, tokens[i].Text)
			}
		case own:
			return Names(side.Event.Fields)
		default:
			names = append(names, tokens[i].Text)
		}
	}
	return names
}

// Mentions reports whether an expression may read the left row, or else the right one.
func (j Join) Mentions(left bool, e Expr) bool {
	side := j.Right
	if left {
		side = j.Left
	}
	return slices.ContainsFunc(j.mentioned(side, e.SQL), func(name string) bool { return slices.Contains(Names(side.Event.Fields), name) })
}

// MayRename reports whether the event has both gained a field and lost one.
func (e Event) MayRename(old Event) bool {
	hasMore := func(a, b Event) bool {
		return slices.ContainsFunc(a.Fields, func(f Field) bool { return !slices.Contains(Names(b.Fields), f.Name) })
	}
	return hasMore(e, old) && hasMore(old, e)
}

// Relation is the view of the upstream that a side reads.
func (u Upstream) Relation() string { return cmp.Or(u.Aggregate, "results") }

// FeedColumns gives, for each view of a join that others read, the columns that they use. It is nil if none does.
func FeedColumns(name string, joins []Join) (columns map[string][]string) {
	for _, j := range joins {
		for _, side := range j.Reads() {
			if side.Upstream.Join == name {
				columns = MergeColumns(columns, map[string][]string{side.Upstream.Relation(): j.Uses(side)})
			}
		}
	}
	return columns
}

// MergeColumns gives the columns of both, sorted.
func MergeColumns(a, b map[string][]string) map[string][]string {
	merged := map[string][]string{}
	for _, columns := range []map[string][]string{a, b} {
		for view, names := range columns {
			merged[view] = append([]string{}, slices.Compact(slices.Sorted(slices.Values(slices.Concat(merged[view], names))))...)
		}
	}
	return merged
}

// Fed picks the columns of a view that go into the feed, and reports whether the view does at all.
func (c Changes) Fed(view string, columns []Field) ([]Field, bool) {
	names, listed := c.Only[view]
	if c.Only == nil {
		return columns, c.Record
	}
	return slices.DeleteFunc(slices.Clone(columns), func(f Field) bool { return !slices.Contains(names, f.Name) }), listed
}

// Copied names the left and the right field of which an expression is plainly a copy. Either may be empty.
func Copied(sql string) (left, right string) {
	if ref, ok := parseReference(sql); ok {
		return ref.left, ref.right
	}
	return "", ""
}
