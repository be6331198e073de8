package sqlgen

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// aggregate is a definition's aggregate, reading outputs in place of expressions. Where the user's columns are in scope, its
// statements' aliases start with an underscore, which those never do.
type aggregate struct {
	*step
	definition.Aggregate
	by, values []groupColumn
	// ranked has a table for each output that a min or max reads.
	ranked []ranked
}

// groupColumn is a visible column, and the output that it comes from.
type groupColumn struct {
	name, output string
	function     definition.Func
	// sum and count are the stored columns of a sum or an average.
	sum, count string
	// extremes is the table of values of a min or max.
	extremes string
}

func (s *step) newAggregate(def definition.Aggregate) *aggregate {
	a := &aggregate{step: s, Aggregate: def}
	for _, g := range def.GroupBy {
		s.checkOutput(g.Expr, "group")
		a.by = append(a.by, groupColumn{name: ident(g.Name), output: s.outputFor(g.Expr, definition.Expr{})})
	}
	for i, v := range def.Values {
		if v.Expr.SQL == "*" {
			v.Expr.SQL = "1"
		} else {
			s.checkOutput(v.Expr, string(v.Func))
		}
		s.checkOutput(v.Where, "condition")
		c := groupColumn{name: ident(v.Name), output: s.outputFor(v.Expr, v.Where), function: v.Func}
		switch v.Func {
		case definition.Sum, definition.Avg:
			c.sum, c.count = fmt.Sprintf("_sum_%d", i+1), fmt.Sprintf("_count_%d", i+1)
		case definition.Min, definition.Max:
			c.extremes = a.rank(c.output).Table()
		}
		a.values = append(a.values, c)
	}
	return a
}

func (a *aggregate) rank(output string) ranked {
	if i := slices.IndexFunc(a.ranked, func(r ranked) bool { return r.Output == output }); i >= 0 {
		return a.ranked[i]
	}
	a.ranked = append(a.ranked, ranked{a, output, len(a.ranked) + 1})
	return a.ranked[len(a.ranked)-1]
}

func (a *aggregate) part(what string) string { return "_" + a.Name + "_" + what }

// Own names one of the aggregate's tables or functions.
func (a *aggregate) Own(what string) string { return a.Object(a.part(what)) }

// TableNames are those of all the aggregate's tables, qualified.
func (a *aggregate) TableNames() []string {
	return mapped(a.tables(), func(t Table) string { return a.Object(t.Name) })
}

func (a *aggregate) tables() []Table {
	locator := strings.Join(filled(only(a.Keyed, "_key"), only(a.hashed(), "_hash")), ", ")
	groups := Table{Name: a.part("groups"), Create: run("groups table", a), Indexes: []Index{{On: locator, Distinct: true}}}
	if len(a.KeyColumns) > 0 {
		groups.Indexes = append(groups.Indexes, Index{On: strings.Join(mapped(a.KeyColumns, ident), ", "), Distinct: !a.hashed()})
	} else if len(a.by) > 0 {
		groups.Indexes = append(groups.Indexes, Index{On: strings.Join(a.By(""), ", ")})
	}
	return append([]Table{groups}, mapped(a.ranked, func(r ranked) Table {
		return Table{Name: r.Part(), Create: run("values table", r), Indexes: []Index{{On: locator + ", _value"}}}
	})...)
}

func (a *aggregate) view() View {
	return View{a.Name, run(either(a.Keyed && len(a.by) > 0, "keyed groups view", "spread groups view"), a)}
}

func (a *aggregate) write() Function {
	merge := run("merge groups", a).sets(a.Own("groups")+"[]", "_new_groups", "_changed_groups", "_emptied_groups")
	if a.Fed() {
		merge = merge.sets("pgjoin._feed_row[]", "_feed")
	}
	return function(run("aggregate", a),
		each(a.ranked, func(r ranked) Statement {
			return run("count values", r).sets(r.Table()+"[]", r.Variables()...)
		}),
		merge, run("store groups", a), when(a.Fed(), run("feed groups", a)))
}

// hashed reports whether a group is found by a hash of its columns, because the join key alone does not name it.
func (a *aggregate) hashed() bool { return !a.Keyed || len(a.by) > len(a.KeyColumns) }

// Fed reports whether the aggregate's changes go into the feed.
func (a *aggregate) Fed() bool {
	_, fed := a.Changes.Fed(a.Name, nil)
	return a.Keyed && fed
}

// By lists the columns that are grouped by, each after a prefix.
func (a *aggregate) By(prefix string) []string {
	return mapped(a.by, func(c groupColumn) string { return prefix + c.name })
}

func (a *aggregate) outputs() []string {
	return mapped(a.by, func(c groupColumn) string { return "_delta." + c.output })
}

// Grouping is the GROUP BY list for deltas.
func (a *aggregate) Grouping() string {
	list := append(filled(only(a.Keyed, "_delta._key")), a.outputs()...)
	return either(len(list) == 0, "()", strings.Join(list, ", "))
}

// Identity lists the columns that name a delta's group. The hash, which the partition seeds, finds nulls too.
func (a *aggregate) Identity() []string {
	return a.identify("hash_record_extended(ROW(" + strings.Join(append([]string{"_partition"}, a.outputs()...), ", ") + "), 0)")
}

// IdentitySamples give a table those columns, after the partition.
func (a *aggregate) IdentitySamples() []string {
	return append([]string{"0 AS _part"}, a.identify("0::bigint")...)
}

func (a *aggregate) identify(hash string) []string {
	list := used(column{Name: "_key", Value: "_delta._key", used: a.Keyed}, column{Name: "_hash", Value: hash, used: a.hashed()})
	for _, c := range a.by {
		list = append(list, column{Name: c.name, Value: "_delta." + c.output})
	}
	return list.Named()
}

// Same finds the stored rows, under one alias, of the group that a row under another names.
func (a *aggregate) Same(stored, other string) string { return a.find(stored, other, " = %s") }

// Target is Same for an UPDATE or DELETE.
func (a *aggregate) Target(stored, other string) string {
	return a.find(stored, other, " = ANY (ARRAY[%s])")
}

func (a *aggregate) find(stored, other, equals string) string {
	first := either(a.Keyed, "._key", "._hash")
	tuple := func(alias string) string {
		return fmt.Sprintf(either(len(a.by) > 1, "(%s)", "%s"), strings.Join(a.By(alias+"."), ", "))
	}
	return all(stored+"._part = _partition", stored+first+fmt.Sprintf(equals, other+first),
		only(a.Keyed && a.hashed(), stored+"._hash = "+other+"._hash"),
		only(a.hashed() && len(a.by) > 0, tuple(stored)+" IS NOT DISTINCT FROM "+tuple(other)))
}

// Shown lists the visible columns of a group.
func (a *aggregate) Shown(alias string) []string {
	return append(a.By(alias+"."), mapped(a.values, func(c groupColumn) string {
		if c.sum == "" {
			return alias + "." + c.name
		}
		return a.total(c, alias+".") + " AS " + c.name
	})...)
}

// total is a sum or an average, from the stored columns after a prefix.
func (a *aggregate) total(c groupColumn, prefix string) string {
	sum, count := prefix+c.sum, prefix+c.count
	return fmt.Sprintf("CASE WHEN %s > 0 THEN pgjoin._like(%s, (NULL::%s).%s) END",
		count, sum+only(c.function == definition.Avg, " / "+count), a.Object("_output"), c.output)
}

// GroupIdentity is the same for a group when it comes into the feed and when it goes.
func (a *aggregate) GroupIdentity(alias string) string {
	return "sha256(" + alias + "._key" + only(a.hashed(), " || convert_to(ROW("+strings.Join(a.By(alias+"."), ", ")+")::text, 'UTF8')") + ")"
}

// FeedFields is the group _shown as it goes into the feed.
func (a *aggregate) FeedFields() string {
	columns := a.AggregateFields(a.Aggregate)
	for i := len(a.GroupBy); i < len(columns); i++ {
		// Whatever its type, a total is not JSON.
		columns[i].Type = definition.Numeric
	}
	return a.feedFields(a.Name, columns)
}
