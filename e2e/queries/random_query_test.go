package queries

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// The queries leave no tie open, and turn no numeric into text, so each has one right answer up to equality.

const randomEvents = `
events:
  a: {id: id, fields: {id: bigint, k: bigint, g: text, x: numeric, at: timestamptz}}
  b: {id: [k, n], version: v, fields: {k: bigint, n: bigint, g: text, x: numeric, v: bigint, at: timestamptz}}
  c: {fields: {k: bigint, g: text, x: numeric, at: timestamptz, items: jsonb}}
  d: {id: g, where: "x is distinct from 3", fields: {g: text, k: numeric, x: bigint, ok: boolean}}
`

type kind int

const (
	number kind = iota
	text
	instant
	truth
)

type column struct {
	sql  string
	kind kind
}

// relation is an item of FROM.
type relation struct {
	sql     string
	columns []column
}

type author struct {
	*rand.Rand
	aliases int
}

func oneOf[T any](r *rand.Rand, options ...T) T { return options[r.IntN(len(options))] }

func (a *author) of(options ...string) string { return oneOf(a.Rand, options...) }

func (a *author) chance(percent int) bool { return a.IntN(100) < percent }

func (a *author) maybe(percent int, sql string) string {
	if a.chance(percent) {
		return sql
	}
	return ""
}

func (a *author) alias() string {
	a.aliases++
	return fmt.Sprintf("t%d", a.aliases)
}

func (a *author) event(name string) relation {
	fields := map[string][]column{
		"a": {{"id", number}, {"k", number}, {"g", text}, {"x", number}, {"at", instant}},
		"b": {{"k", number}, {"n", number}, {"g", text}, {"x", number}, {"at", instant}},
		"c": {{"k", number}, {"g", text}, {"x", number}, {"at", instant}},
		"d": {{"g", text}, {"k", number}, {"x", number}, {"ok", truth}},
	}[name]
	alias := a.alias()
	r := relation{sql: name + " " + alias}
	for _, f := range fields {
		r.columns = append(r.columns, column{alias + "." + f.sql, f.kind})
	}
	return r
}

// from gives an event, or a subquery that is nested at most so deep.
func (a *author) from(depth int) relation {
	if depth <= 0 || a.chance(25) {
		return a.event(a.of("a", "a", "b", "c", "c", "d"))
	}
	return a.named(a.query(depth))
}

// selected is a SELECT whose columns are c0, c1 and so on. The first is a number.
type selected struct {
	sql   string
	kinds []kind
}

func (a *author) named(q selected) relation {
	alias := a.alias()
	r := relation{sql: "(" + q.sql + ") " + alias}
	for i, k := range q.kinds {
		r.columns = append(r.columns, column{fmt.Sprintf("%s.c%d", alias, i), k})
	}
	return r
}

func selectFrom(head string, columns []column, rest string) (q selected) {
	var list []string
	for i, c := range columns {
		list, q.kinds = append(list, fmt.Sprintf("%s as c%d", c.sql, i)), append(q.kinds, c.kind)
	}
	q.sql = "select " + head + strings.Join(list, ", ") + " from " + rest
	return q
}

func list(columns []column) string {
	var items []string
	for _, c := range columns {
		items = append(items, c.sql)
	}
	return strings.Join(items, ", ")
}

// column gives one of a kind, or else a value of that kind that is made from a number.
func (a *author) column(r relation, k kind) string {
	found := slices.DeleteFunc(slices.Clone(r.columns), func(c column) bool { return c.kind != k })
	if len(found) > 0 {
		return oneOf(a.Rand, found...).sql
	}
	return fmt.Sprintf(map[kind]string{
		text: "chr(97 + abs(%s %% 3)::int)", truth: "(%s > 2)", instant: "(timestamptz '2020-01-01' + (%s %% 50)::int * interval '1 hour')",
	}[k], a.column(r, number))
}

func (a *author) value(r relation, k kind) string {
	c := a.column(r, k)
	if a.chance(70) {
		return c
	}
	switch k {
	case number:
		return a.of("("+c+" + 1)", "("+c+" % 3)", "coalesce("+c+", 0)", "floor("+c+"::numeric)", "("+c+" - "+a.column(r, number)+")",
			"length("+a.column(r, text)+")", "case when "+a.test(r)+" then "+c+" else 2 end", "nullif("+c+", 1)")
	case text:
		return a.of("upper("+c+")", "coalesce("+c+", 'it''s $$')", "substring("+c+" from 1 for 1)", "("+c+" || 'a')")
	case instant:
		return a.of("date_trunc('day', "+c+")", "("+c+" + interval '1 hour')", "date_bin('6 hours', "+c+", 'epoch')")
	}
	return "(" + a.test(r) + ")"
}

func (a *author) test(r relation) string {
	n := a.column(r, number)
	switch a.IntN(12) {
	case 0:
		return a.column(r, text) + a.of(" <> 'a'", " in ('a', 'b')", " like 'b%'", " is not null")
	case 1:
		return "(" + a.test(r) + a.of(" or ", " and ", " or not ") + a.test(r) + ")"
	case 2:
		return n + a.of(" is null", " is not null", " between 1 and 4", " not between 2 and 3", " is distinct from 2")
	case 3:
		return n + a.of(" < ", " >= ", " <> ") + a.column(r, number)
	case 4:
		at := a.column(r, instant)
		return a.of(at+" < now() - interval '6 hours'", at+" > now() - interval '20 hours'", "now() - "+at+" >= interval '1 day'",
			at+"::date = current_date", "now() <= "+at+" + interval '9 hours'")
	}
	return fmt.Sprintf("%s %s %d", n, a.of("<", "<=", ">", "<>", "<>"), 1+a.IntN(5))
}

func (a *author) where(r relation) string { return a.maybe(25, " where "+a.test(r)) }

// some gives a number, and then up to so many other values.
func (a *author) some(r relation, most int) []column {
	columns := []column{{a.value(r, number), number}}
	for range a.IntN(most + 1) {
		k := oneOf(a.Rand, r.columns...).kind
		columns = append(columns, column{a.value(r, k), k})
	}
	return columns
}

func both(l, r relation) relation { return relation{columns: slices.Concat(l.columns, r.columns)} }

// key ties two relations by an equality, and perhaps by more.
func (a *author) key(l, r relation) string {
	k := oneOf(a.Rand, number, number, number, text)
	on := a.value(l, k) + " = " + a.value(r, k)
	switch a.IntN(10) {
	case 0:
		return on + " and " + a.column(l, text) + a.of(" = ", " is not distinct from ") + a.column(r, text)
	case 1:
		return on + " and " + a.value(l, number) + a.of(" < ", " >= ", " <> ") + a.value(r, number)
	case 2:
		at := a.column(l, instant)
		return on + " and " + a.column(r, instant) + " between " + at + " and " + at + " + interval '20 hours'"
	case 3:
		return on + " and " + a.of(a.test(l), a.test(r), a.column(l, number)+" + "+a.column(r, number)+" > 3")
	}
	return on
}

// order leaves a tie only between rows that are equal.
func (a *author) order(r relation) string {
	return a.value(r, oneOf(a.Rand, number, number, instant, text)) + a.of("", " desc", " nulls first", " desc nulls last") + ", " + list(r.columns)
}

func (a *author) aggregate(r relation, keyless bool) column {
	filter, n := a.maybe(20, " filter (where "+a.test(r)+")"), a.value(r, number)
	switch choice := a.IntN(14); {
	case choice == 0:
		k := oneOf(a.Rand, text, instant)
		return column{a.of("min(", "max(") + a.value(r, k) + ")" + filter, k}
	case choice == 1:
		return column{a.of("bool_and(", "bool_or(") + a.value(r, truth) + ")" + filter, truth}
	case choice == 2:
		return column{"round(avg(" + a.maybe(20, "distinct ") + n + ")" + filter + ", 4)", number}
	case choice == 3 && !keyless:
		s := a.value(r, text)
		return column{"left(string_agg(" + s + ", ',' order by " + s + ")" + filter + ", 30)", text}
	case choice == 4 && !keyless:
		return column{a.of("percentile_disc(0.5) within group (order by "+n+")"+filter, "jsonb_array_length(jsonb_agg("+n+")"+filter+")"), number}
	}
	return column{a.of("count(*)", "count("+n+")", "sum("+n+")", "sum("+n+")", "min("+n+")", "max("+n+")",
		"count(distinct "+n+")", "sum(distinct "+n+")") + filter, number}
}

func (a *author) query(depth int) selected {
	forms := []func(int) selected{
		a.projection, a.join, a.join, a.join, a.group, a.group, a.group, a.distinct, a.window, a.top,
		a.subquery, a.subquery, a.lateral, a.setOperation, a.expansion, a.rare,
	}
	return oneOf(a.Rand, forms...)(depth - 1)
}

func (a *author) projection(depth int) selected {
	r := a.from(depth)
	return selectFrom("", a.some(r, 3), r.sql+" where "+a.test(r))
}

func (a *author) join(depth int) selected {
	l, r := a.from(depth), a.from(depth-1)
	if a.chance(50) {
		l, r = r, l
	}
	all := both(l, r)
	from := l.sql + a.of(" join ", " join ", " left join ", " left join ", " right join ", " full join ") + r.sql + " on " + a.key(l, r)
	if a.chance(20) {
		third := a.from(0)
		if a.chance(30) {
			return selectFrom("", a.some(both(all, third), 3), l.sql+", "+third.sql+", "+r.sql+" where "+a.key(l, r)+" and "+a.key(r, third))
		}
		from += a.of(" join ", " left join ") + third.sql + " on " + a.key(oneOf(a.Rand, l, r), third)
		all = both(all, third)
	}
	return selectFrom("", a.some(all, 4), from+a.where(all))
}

func (a *author) group(depth int) selected {
	r := a.from(depth)
	keyless := a.chance(15)
	var columns []column
	var by string
	if !keyless {
		columns = a.some(r, 1)
		if by = " group by " + list(columns); a.chance(10) {
			by, keyless = " group by "+a.of("rollup", "cube")+" ("+list(columns)+")", true
			columns = append(columns, column{"grouping(" + list(columns) + ")", number})
		}
	} else {
		columns = []column{{"count(*)", number}}
	}
	for range 1 + a.IntN(3) {
		columns = append(columns, a.aggregate(r, keyless))
	}
	return selectFrom("", columns, r.sql+a.where(r)+by+a.maybe(15, " having count(*) > 1"))
}

func (a *author) distinct(depth int) selected {
	r := a.from(depth)
	if a.chance(50) {
		return selectFrom("distinct ", a.some(r, 2), r.sql+a.where(r))
	}
	on := list(a.some(r, 1))
	return selectFrom("distinct on ("+on+") ", a.some(r, 3), r.sql+" order by "+on+", "+a.order(r))
}

func (a *author) window(depth int) selected {
	r := a.from(depth)
	columns := a.some(r, 2)
	for range 1 + a.IntN(2) {
		n, partition := a.value(r, number), a.maybe(92, "partition by "+list(a.some(r, 1)))
		total := " over (" + partition + " order by " + a.order(r)
		// Equal rows may swap their results, which shows only if a second function tells them apart.
		options := []string{"sum(" + n + ") over (" + partition + ")", a.of("rank()", "dense_rank()", "count(*)") + " over (" + partition + " order by " + n + ")"}
		if !strings.Contains(list(columns), " over (") {
			options = append(options, "row_number()"+total+")", "lag("+n+")"+total+")", "max("+n+")"+total+" rows between 1 preceding and 1 following)")
		}
		columns = append(columns, column{a.of(options...), number})
	}
	return selectFrom("", columns, r.sql+a.where(r))
}

func (a *author) top(depth int) selected {
	r := a.from(depth)
	rank := a.of("row_number() over (partition by @ order by "+a.order(r)+")", "rank() over (partition by @ order by "+a.value(r, number)+" desc)")
	ranked := a.named(selectFrom("", append(a.some(r, 2), column{strings.Replace(rank, "@", list(a.some(r, 1)), 1), number}), r.sql))
	place := ranked.columns[len(ranked.columns)-1].sql
	return selectFrom("", ranked.columns, ranked.sql+" where "+place+a.of(" = 1", " <= 2", " < 4", " = 2"))
}

func (a *author) subquery(depth int) selected {
	r, s := a.from(depth), a.from(depth-1)
	columns, tied, n := a.some(r, 2), " from "+s.sql+" where "+a.key(s, r), a.value(s, number)
	loose := " from " + s.sql + a.where(s)
	total := a.of("count(*)", "sum("+n+")", "max("+n+")", "count("+n+") + 1", "count(distinct "+n+")")
	test := a.of("exists (select"+tied+")", "not exists (select 1"+tied+")", "not exists (select count(*)"+tied+" having count(*) > 1)",
		a.value(r, number)+a.of(" in ", " in ", " not in ", " > any ", " <= all ")+"(select "+n+a.of(loose, tied)+")",
		a.value(r, number)+" < (select "+total+a.of(loose, tied, tied)+")")
	switch a.IntN(6) {
	case 0:
		return selectFrom("", append(columns, column{"(" + test + ")", truth}), r.sql)
	case 1:
		value := a.of("(select "+total+tied+")", "(select "+n+tied+" order by "+a.order(s)+" limit 1)", "cardinality(array(select "+n+tied+"))")
		return selectFrom("", append(columns, column{value, number}), r.sql)
	case 2:
		test += a.of(" or ", " and ") + a.test(r)
	}
	return selectFrom("", columns, r.sql+" where "+test)
}

func (a *author) lateral(depth int) selected {
	r, s := a.from(depth), a.from(depth-1)
	tied := s.sql + " where " + a.key(s, r)
	var inner selected
	switch a.IntN(4) {
	case 0:
		at := a.column(s, instant)
		inner = selectFrom("", a.some(s, 1), tied+" and "+at+" <= "+a.column(r, instant)+" order by "+at+" desc, "+list(s.columns)+" limit 1")
	case 1:
		inner = selectFrom("", []column{{"count(*)", number}, a.aggregate(s, false)}, tied)
	case 2:
		inner = selectFrom("", a.some(both(r, s), 1), tied)
	default:
		inner = selectFrom("", a.some(s, 1), tied+" order by "+a.order(s)+a.of(" limit 1", " limit 2", " limit 2 offset 1"))
	}
	joined := a.named(inner)
	return selectFrom("", append(a.some(r, 1), joined.columns...), r.sql+a.of(" join", " left join")+" lateral "+joined.sql+" on "+a.of("true", "true", a.column(joined, number)+" > 1"))
}

func (a *author) setOperation(depth int) selected {
	l, r := a.from(depth), a.from(depth-1)
	left := selectFrom("", a.some(l, 1), l.sql+a.where(l))
	var columns []column
	for _, k := range left.kinds {
		if columns = append(columns, column{a.value(r, k), k}); a.chance(8) {
			columns[len(columns)-1].sql = "null"
		}
	}
	left.sql += a.of(" union ", " union ", " intersect ", " except ") + a.maybe(50, "all ") + selectFrom("", columns, r.sql+a.where(r)).sql
	return left
}

func (a *author) expansion(depth int) selected {
	if a.chance(40) {
		r, item := a.event("c"), a.alias()
		items := strings.Replace(r.columns[0].sql, ".k", ".items", 1)
		r.columns = append(r.columns, column{item + ".q", number}, column{item + ".s", text})
		return selectFrom("", a.some(r, 3), r.sql+a.of(" join", " left join")+" jsonb_to_recordset("+items+") as "+item+" (q int, s text) on true")
	}
	r, alias := a.from(depth), a.alias()
	n := a.column(r, number)
	switch a.IntN(3) {
	case 0:
		return selectFrom("", append(a.some(r, 1), column{"unnest(array[" + n + ", 1])", number}), r.sql)
	case 1:
		return selectFrom("", append(a.some(r, 1), column{alias, number}), r.sql+", generate_series(1, ("+n+" % 3)::int) "+alias)
	}
	values := "(values (1, 'a'), (2, 'b'), (2, 'c'), (9, null)) " + alias + " (n, s)"
	return selectFrom("", append(a.some(r, 1), column{alias + ".s", text}),
		r.sql+a.of(" join ", " left join ", " right join ", " full join ")+values+" on "+alias+".n = "+n)
}

func (a *author) rare(depth int) selected {
	switch a.IntN(3) {
	case 0:
		r := a.from(depth)
		return selectFrom("", a.some(r, 2), r.sql+" order by "+a.order(r)+a.of(" limit 3", " limit 5 offset 1"))
	case 1:
		name, inner := a.alias(), a.query(depth)
		l, r := a.named(inner), a.named(inner)
		q := selectFrom("", a.some(both(l, r), 2), strings.ReplaceAll(l.sql+" join "+r.sql, "("+inner.sql+")", name)+" on "+a.key(l, r))
		return selected{"with " + name + " as (" + inner.sql + ") " + q.sql, q.kinds}
	}
	l, r := a.event(a.of("a", "b", "c")), a.event(a.of("a", "b", "c", "d"))
	return selectFrom("", []column{{"k", number}, {a.column(l, text), text}, {a.column(r, number), number}},
		l.sql+a.of(" join ", " left join ", " right join ", " full join ")+r.sql+" using (k)")
}
