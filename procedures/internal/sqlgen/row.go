package sqlgen

import (
	"fmt"
	"slices"
	"strings"
)

// row is one of a side's rows under an alias. Its methods give conditions, which are empty where they always hold.
type row struct {
	*side
	Alias string
	// moment has the horizons.
	moment string
}

// As gives the side's row an alias.
func (s *side) As(alias string) row { return row{s, alias, "_moment"} }

// This is the row that a statement works on.
func (s *side) This() row { return s.As("this") }

// Partner is a row of the other side that This may be paired with.
func (s *side) Partner() row { return s.Other.As("partner") }

// Stored is a row in the side's storage.
func (s *side) Stored() row { return s.As("stored") }

// Viewed is a row in the pending view. Its aliases are those of format 1, since replacing a view waits for its readers.
func (s *side) Viewed() row { return row{s, "s", "_m"} }

func (r row) inView() bool { return r.moment == "_m" }

// sql puts the row's alias in place of each @.
func (r row) sql(text string) string {
	return strings.NewReplacer("@", r.Alias, "_moment", r.moment).Replace(text)
}

// Field is one of the event's fields.
func (r row) Field(name string) string { return r.sql("(@._fields).") + ident(name) }

// Whole is the row as one value. On Citus, a table's bare alias would have the type of a shard.
func (r row) Whole() string { return r.sql("ROW(@.*)::") + r.Rows() }

// From is where stored rows are read from.
func (r row) From() string { return r.storage.source() + " " + r.Alias }

// Read starts a query for stored rows, each as a whole and by its columns.
func (r row) Read() string { return "SELECT " + r.Whole() + " AS whole, * FROM " + r.From() }

// InPartition must be asked of every stored row, or Citus would search all nodes.
func (r row) InPartition() string { return r.sql("@._part = _partition") }

// InKey finds the stored rows of a key.
func (r row) InKey(key string) string { return and(r.InPartition(), r.sql("@._key = ")+key) }

// InScope finds those among which a key's newest row is sought.
func (r row) InScope(key string) string { return either(r.OneKey, r.InPartition(), r.InKey(key)) }

// Scope is the same for all of those.
func (r row) Scope() string { return r.sql(either(r.OneKey, "@._part", "@._key")) }

// Has finds the stored row with a key and an id.
func (r row) Has(key, id string) string { return and(r.InPartition(), r.Named(key, id)) }

// Named is Has for a query that names the partition by itself.
func (r row) Named(key, id string) string { return r.storage.has(r, key, id, false) }

// Is finds the stored row that another row of the side names.
func (r row) Is(other string) string { return r.Has(other+"._key", other+"._id") }

// Target is Is for an UPDATE or DELETE.
func (r row) Target(other string) string {
	return and(r.InPartition(), r.storage.has(r, other+"._key", other+"._id", true))
}

// Entry finds the row's entry in the pending buffer.
func (r row) Entry() string {
	return "entry._part = _partition AND " +
		r.sql(either(r.Queued, "entry._key = ANY (ARRAY[@._key]) AND entry._row = @._row", "entry._row = ANY (ARRAY[@._row])"))
}

// DatedFrom finds the stored rows with a date or a later one. It has the condition of byDate.
func (r row) DatedFrom(date string) string {
	return and(r.InPartition(), r.sql("@._at < 'infinity' AND @._at >= ")+date)
}

// Alive says that no TTL has run out for the row.
func (r row) Alive() string {
	alive := r.sql("@._at > _moment.state_horizon")
	if r.Passive {
		return "(" + alive + " OR " + r.Newest() + ")"
	}
	return and(alive, only(r.Waits(), r.sql("(@._met OR @._since > _moment.pending_horizon)")))
}

// Deadline is when a TTL runs out for the row.
func (r row) Deadline() string {
	return r.sql(either(r.Waits(),
		"CASE WHEN @._met THEN @._at + _moment.state_ttl ELSE @._since + _moment.pending_ttl END", "@._at + _moment.state_ttl"))
}

// Present says that the row takes part in the join: it is neither a remembered version nor held.
func (r row) Present() string {
	return r.sql(and(only(r.Versioned(), "NOT @._deleted"), only(r.Delay != nil, "NOT @._held")))
}

// Matchable says that neither key nor time is null. Only an outer side stores other rows.
func (r row) Matchable() string {
	keyed := mapped(r.Key, func(name string) string { return r.Field(name) + " IS NOT NULL" })
	return only(r.Outer, and(and(keyed...), r.Dated()))
}

// Dated says that the row has an event time, if the join uses one.
func (r row) Dated() string { return only(r.UsesTime(), r.sql("@._t IS NOT NULL")) }

// Unmatched says that the row, or a part of its lifetime, has no partner.
func (r row) Unmatched() string {
	if r.Spanned {
		return and(r.sql("(@._matches = 0 OR NOT isempty(")+r.Gaps()+"))", r.Present())
	}
	if r.Inferred {
		return and(r.sql("@._matches = 0"), r.Present(), render("no stored partner", r))
	}
	return and(r.sql("@._matches = 0"), r.Present())
}

// Forgotten says that the row can neither be corrected nor match, by clocks.own_clock, clocks.other_clock and clocks.at.
func (r row) Forgotten() string {
	spent := r.kind.spent(r)
	if r.Versioned() {
		spent = r.sql("(@._deleted OR ") + spent + ")"
	}
	awaitsEmit := fmt.Sprintf("NOT (%s AND %s._since + %s > clocks.at)", r.Unmatched(), r.Alias, r.emitWait())
	return all(fmt.Sprintf("%s._t <= pgjoin._behind(clocks.own_clock, %s)", r.Alias, r.CutoffSpan()), r.sql("isfinite(@._at)"), spent,
		only(r.Deferred() && !r.Emit.Final, awaitsEmit))
}

// With spells the row with other values in some columns, given as pairs of name and SQL.
func (r row) With(changed ...string) string {
	values := mapped(r.Columns(), func(c column) string {
		if i := slices.Index(changed, c.Name); i >= 0 {
			return changed[i+1]
		}
		return r.Alias + "." + c.Name
	})
	values[len(values)-1] += ")::" + r.Rows()
	return "ROW(" + indent(4, commas(values))
}

// Pairable says that the changed row This can have partners, and that Partner suits it.
func (s *side) Pairable() string { return and(s.This().Present(), s.This().Matchable(), s.Suits()) }

// Suits is what This and Partner need besides their key and time to be a pair.
func (s *side) Suits() string { return and(s.Distinct(), s.Matches()) }

// Matches says that This and Partner meet the join's `match`.
func (s *side) Matches() string {
	return only(s.Match.SQL != "", "EXISTS (SELECT FROM "+s.Object("_match")+"("+s.Ordered("this._fields", "partner._fields")+"))")
}

// Distinct says that This and Partner of a self-join are not one event's.
func (s *side) Distinct() string {
	if !s.Self() {
		return ""
	}
	if s.L.Single && len(s.Event.ID) == 0 {
		return "this._seq <> partner._seq"
	}
	differ := func(names []string, operator string) []string {
		return mapped(names, func(name string) string { return s.This().Field(name) + operator + s.Partner().Field(name) })
	}
	differences := either(s.L.Single, differ(s.Event.ID, " <> "), []string{"this._id <> partner._id"})
	if !s.sameKeys() {
		differences = append(differences, differ(s.L.Key, " IS DISTINCT FROM ")...)
	}
	return "(" + strings.Join(differences, " OR ") + ")"
}

// Ordered lists a value of this side and one of the other, the left side's first.
func (s *side) Ordered(own, other string) string {
	return either(s.IsLeft(), own+", "+other, other+", "+own)
}
