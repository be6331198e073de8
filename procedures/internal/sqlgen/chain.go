package sqlgen

import (
	"cmp"
	"slices"
	"strings"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// chained lists the sides that read another join's feed, but only one of a self-join.
func (s *step) chained() []*side {
	return those(s.Sides, func(side *side) bool { return side.Upstream.Join != "" && (side.IsLeft() || !s.Self()) })
}

// typeCheck has Postgres make sure that fields, whose types only it knows, have one of the allowed types. They must have
// the same, unless both are among Alike.
type typeCheck struct {
	*step
	Place          string
	Values         []string
	Allowed, Alike string
}

func (s *step) chainChecks() Statement {
	if len(s.chained()) == 0 {
		return Statement{}
	}
	field := func(of *side, name string) string {
		return only(name != "", "pg_typeof((NULL::"+of.Fields()+")."+ident(name)+")")
	}
	var checks []typeCheck
	place := "joins." + s.Name
	for i := range s.L.Key {
		checks = append(checks, typeCheck{s, place + ".key", []string{field(s.L, s.L.Key[i]), field(s.R, s.R.Key[i])},
			"text,bigint,numeric,float8,boolean,timestamptz,date,uuid", ""})
	}
	if s.UsesTime() {
		times := filled(field(s.L, s.L.Event.Time), field(s.R, s.R.Event.Time), field(s.L, s.L.Lifetime.Until), field(s.R, s.R.Lifetime.Until))
		allowed := strings.Join(mapped(s.TimeTypes, func(t definition.Type) string { return string(t) }), ",")
		checks = append(checks, typeCheck{s, place + ": time", times, allowed, "timestamptz,date"})
	}
	for _, side := range those(s.Sides, func(side *side) bool { return side.Lifetime.Length == 1 }) {
		checks = append(checks, typeCheck{s, place + "." + side.Which + ": time (a computed date needs lifetime.length)",
			[]string{field(side, side.Event.Time)}, "bigint,timestamptz", ""})
	}
	return sequence(
		each(checks, func(c typeCheck) Statement { return run("check types", c) }),
		when(!s.carriedOver, each(s.chained(), func(side *side) Statement { return run("check feed", side) })))
}

// UpstreamRelation has the columns of an input that reads a join.
func (in *input) UpstreamRelation() string {
	schema := ident(in.Upstream.Join)
	return either(in.Upstream.Aggregate == "", "(SELECT (NULL::"+schema+"._output).*) o", schema+"."+ident(in.Upstream.Aggregate))
}

// FieldNames are quoted.
func (in *input) FieldNames() []string {
	return mapped(in.Event.Fields, func(f definition.Field) string { return ident(f.Name) })
}

// upstream is a join's feed, with the queries that give its rows as events.
type upstream struct {
	*step
	Feed    string
	Readers []Statement
}

// MaxFeedRow is catalog.MaxFeedRow.
func (upstream) MaxFeedRow() int { return catalog.MaxFeedRow }

// readFeed takes the function that gives the query for an input.
func (s *step) readFeed(reader func(*input) Statement) Function {
	var feeds []upstream
	for _, in := range s.fed() {
		i := slices.IndexFunc(feeds, func(u upstream) bool { return u.Feed == in.Upstream.Join })
		if i < 0 {
			i, feeds = len(feeds), append(feeds, upstream{step: s, Feed: in.Upstream.Join})
		}
		feeds[i].Readers = append(feeds[i].Readers, reader(in))
	}
	return function(run("read feed", s), each(feeds, func(u upstream) Statement { return run("read upstream", u) }))
}

// fed lists the inputs that read a feed.
func (s *step) fed() []*input {
	return those(s.Inputs, func(in *input) bool { return in.Upstream.Join != "" })
}

// Placing names the fields without which a row can have no partner.
func (s *side) Placing() []string {
	return append(filled(s.Key...), filled(only(s.UsesTime(), s.Event.Time))...)
}

// NullField is the name of the first key or time field that is null in the row _event.
func (s *side) NullField() string {
	clauses := mapped(s.Placing(), func(name string) string {
		return " WHEN _event." + ident(name) + " IS NULL THEN " + literal(name)
	})
	return either(len(clauses) == 0, "NULL::text", "CASE"+strings.Join(clauses, "")+" END")
}

// FeedKeys are the keys of _event on this side and, in a self-join, on the other. One is null if its side does not take the row.
func (s *side) FeedKeys() []string {
	key := func(of *side) string {
		return either(of.Outer, of.keyBytes("_event"), "CASE WHEN "+of.NullField()+" IS NULL THEN "+of.keyBytes("_event")+" END")
	}
	return []string{key(s), either(s.Self(), key(s.Other), "NULL::bytea")}
}

// keyBytes is the canonical form of the key that a value of the fields' type has.
func (in *input) keyBytes(fields string) string {
	parts := mapped(in.Key, func(name string) string { return "pgjoin._key(" + fields + "." + ident(name) + ")" })
	return cmp.Or(strings.Join(parts, " || "), "''::bytea")
}
