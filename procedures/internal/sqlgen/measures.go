package sqlgen

import (
	"fmt"
	"slices"

	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// measure is a stored column of a group that changes with its rows.
type measure struct {
	name string
	// sample has the column's type.
	sample string
	// sum is what a batch's deltas add up to, merge is the column's next value, and total combines the partitions' values.
	sum, merge, total string
}

func counter(name, counts string) measure {
	return measure{
		name:   name,
		sample: "0::bigint",
		sum:    "coalesce(sum(_delta._diff)" + only(counts != "", " FILTER (WHERE "+counts+")") + ", 0)",
		merge:  fmt.Sprintf("coalesce(_group.%s, 0) + _sums.%[1]s", name),
		total:  "sum(" + name + ")::bigint",
	}
}

// exactSum is kept in a type in which taking a value out undoes putting it in.
func exactSum(c groupColumn) measure {
	return measure{
		name:   c.sum,
		sample: "pgjoin._exact(_delta." + c.output + ")",
		sum:    fmt.Sprintf("sum(CASE WHEN _delta._diff > 0 THEN pgjoin._exact(_delta.%s) ELSE -pgjoin._exact(_delta.%[1]s) END)", c.output),
		merge:  fmt.Sprintf("coalesce(_group.%s + _sums.%[1]s, _group.%[1]s, _sums.%[1]s)", c.sum),
		total:  "sum(" + c.sum + ")",
	}
}

// extreme is a min or a max.
type extreme struct {
	*aggregate
	Column, Table string
	Greatest      bool
}

func (a *aggregate) extreme(c groupColumn) measure {
	return measure{
		name:   c.name,
		sample: fmt.Sprintf("%s(_delta.%s) OVER ()", c.function, c.output),
		sum:    fmt.Sprintf("%s(_delta.%s)", c.function, c.output),
		merge:  render("next extreme", extreme{a, c.name, c.extremes, c.function == definition.Max}),
		total:  fmt.Sprintf("%s(%s)", c.function, c.name),
	}
}

// measures starts with the count of rows.
func (a *aggregate) measures() []measure {
	list := []measure{counter("_rows", "")}
	if witness, ok := a.witness(); ok {
		list[0] = counter("_rows", "_delta."+witness.output+" IS NULL")
	}
	for _, c := range a.values {
		given := "_delta." + c.output + " IS NOT NULL"
		switch {
		case c.sum != "":
			list = append(list, exactSum(c), counter(c.count, given))
		case c.extremes != "":
			list = append(list, a.extreme(c))
		default:
			list = append(list, counter(c.name, given))
		}
	}
	return list
}

// witness is a min or max that shows whether the group has rows, if the aggregate has nothing else. The count of
// rows can then leave out those that it sees, so a value that beats nothing changes nothing.
func (a *aggregate) witness() (groupColumn, bool) {
	if len(a.values) == 0 || slices.ContainsFunc(a.values, func(c groupColumn) bool { return c.extremes == "" }) {
		return groupColumn{}, false
	}
	return a.values[0], true
}

// HasRows says that the group _next is not empty.
func (a *aggregate) HasRows() string {
	if witness, ok := a.witness(); ok {
		return "((_next)._rows > 0 OR (_next)." + witness.name + " IS NOT NULL)"
	}
	return "(_next)._rows > 0"
}

// Samples give the table of groups its columns.
func (a *aggregate) Samples() []string {
	return append(a.IdentitySamples(), mapped(a.measures(), func(m measure) string { return m.sample + " AS " + m.name })...)
}

// Sums lists what the deltas of one group add up to.
func (a *aggregate) Sums() []string {
	return mapped(a.measures(), func(m measure) string { return m.sum + " AS " + m.name })
}

// HasExtremes reports whether there is a min or a max.
func (a *aggregate) HasExtremes() bool { return len(a.ranked) > 0 }

// Merged lists the columns of a group once the sums are added to it. It keeps the spelling, such as 1.0 or 1.00, under
// which it was first stored.
func (a *aggregate) Merged() []string {
	list := filled("_partition", only(a.Keyed, "_sums._key"), only(a.hashed(), "_sums._hash"))
	for _, c := range a.by {
		list = append(list, fmt.Sprintf("coalesce(_group.%s, _sums.%[1]s)", c.name))
	}
	return append(list, mapped(a.measures(), func(m measure) string { return m.merge })...)
}

// Assignments give a stored group the measures of _next.
func (a *aggregate) Assignments() []string {
	return mapped(a.measures(), func(m measure) string { return m.name + " = _next." + m.name })
}

// Totals lists the columns of a group that has a part in each partition.
func (a *aggregate) Totals() []string {
	totals := mapped(a.measures()[1:], func(m measure) string {
		return either(len(a.by) == 0 && m.sample == "0::bigint", "coalesce("+m.total+", 0)", m.total) + " AS " + m.name
	})
	return slices.Concat(a.By(""), []string{"count(*) AS _parts"}, totals)
}
