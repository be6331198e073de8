package sqlgen

import (
	"slices"
	"strings"
)

// apply is what a worker calls with a batch.
func (s *step) apply() Function {
	return function(s.applyHead(),
		each(s.Sides, (*side).prepare),
		when(s.Delay != nil, run("add releases", s)),
		ifSQL("_start IS NOT NULL", s.findSuspects(), s.findDeadlines(), each(s.Sides, (*side).mergeCorrections), s.rounds()),
		run("write outcome", s),
		when(s.Self(), run("count once", s)),
		when(s.Cutoff != nil, ifSQL("_outcome.late <> '{}'", each(s.Inputs, func(in *input) Statement { return run("reject late", in) }))),
		s.rejectFailed(),
		run("end batch", s))
}

func (s *side) prepare() Statement {
	return ifSQL("cardinality("+s.Events()+") > 0", run("prepare", s).
		sets(s.Object("_change")+"[]", "_"+s.Which+"s").sets("timestamptz", "_start", "_stop").sets("integer", optional(s.Merges(), s.Known())...))
}

func (s *step) findDeadlines() Statement {
	return sequence(run("span changes", s).sets("pgjoin._moment", "_last"),
		ifSQL("_moment.now < _last.now", run("find deadlines", s).sets("pgjoin._deadline[] := '{}'", "_deadlines")))
}

func (s *step) rounds() Statement {
	return run("for each round", s).sets("record", "_round").sets(s.Object("_outcome"), "_outcome").loop(
		run("enter round", s),
		s.catchUp(),
		s.trySuspects(),
		each(s.Sides, func(side *side) Statement { return run("handle", side) }))
}

func (s *step) applyHead() Statement {
	return run("apply", s).
		sets("pgjoin._moment := "+render("begin batch", s), "_moment").
		sets("pgjoin._moment := pgjoin._end_of(_batch, _moment)", "_end").
		sets("int8multirange := pgjoin._amended(_moment, _batch.lane)", optional(s.L != nil && len(s.chained()) > 0, "_amended")...)
}

// catchUp does for a round's ids and keys what the sweeper may not have done yet.
func (s *step) catchUp() Statement {
	looks := s.HasKeyedGroups() || s.freezes() || s.Timed()
	forgetting := each(those(s.Identifying(), (*side).Forgets), func(side *side) Statement {
		return sequence(side.finds("forgotten ids"), ifSQL("_keys IS NOT NULL", when(looks, s.flush()), side.forget()))
	})
	return sequence(
		when(looks, ifSQL("_round.follows_expiry", run("flush before expiry", s))),
		when(len(s.Identifying()) > 0, ifSQL("_round.revisits", run("returning ids", s), forgetting)),
		when(s.HasKeyedGroups(), ifSQL(s.groupsOverdue(), run("returning keys", s).sets("bytea[]", "_keys"))))
}

// Identifying lists the sides whose events can refer to a stored row.
func (s *step) Identifying() []*side { return those(s.Sides, (*side).Identified) }

// flush writes the deltas so far, ahead of the end of the batch.
func (s *step) flush() Statement { return run("flush", s) }

// Arguments declares those of apply that hold events.
func (s *step) Arguments() []string {
	return mapped(s.Inputs, func(in *input) string { return in.Events() + " " + in.EventType() + "[]" })
}

// SplitArguments are those of pgjoin._split_batch.
func (s *step) SplitArguments() []string {
	return filled("_moment, _end, _lefts, _rights, _deadlines",
		only(s.Serial != "", "_serial => "+s.Serial), only(s.SerialRevisions, "_serial_revisions => true"),
		only(s.OneKey, "_one_key => true"), only(s.R.Passive, "_picked => true"), only(s.screens(), "_suspects => _suspects"))
}

// EventKey is the key under which the side takes an event.
func (s *side) EventKey() string {
	return either(s.Self() && !s.IsLeft(), "event.second_key", "event.key")
}

// EventTime is its time, in ticks.
func (s *side) EventTime() string {
	return s.ticks(s.Event.Time, "(event.fields)."+ident(s.Event.Time))
}

// EventID is the id of its row.
func (s *side) EventID() string { return either(s.OwnID() == "", "event.id", "row_id") }

// OwnID is the id that the side gives a row, if that is not the event's. A row without one goes by its arrival number.
func (s *side) OwnID() string {
	const arrival = "int8send(_moment.arrivals + event.n)"
	switch {
	case s.Single && s.Outer && len(s.Key) > 0:
		key := mapped(s.Key, func(name string) string { return "(event.fields)." + ident(name) })
		return "CASE WHEN num_nulls(" + strings.Join(key, ", ") + ") = 0 THEN ''\n     ELSE coalesce(event.id, " + arrival + ") END"
	case s.Single:
		return "''::bytea"
	}
	return only(!s.Identified(), arrival)
}

// Entrance is the function through which apply reaches the side's handler.
func (s *side) Entrance() string { return either(s.Delay != nil, s.Own("guarded"), s.Handler()) }

// ChecksAllKeys says that a key may have groups to come, from rows that are not yet results.
func (s *step) ChecksAllKeys() bool { return slices.ContainsFunc(s.Sides, (*side).Deferred) }
