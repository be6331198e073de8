package sqlgen

// Every statement tests the horizons itself, so it does not matter when expired rows are removed.

// finds is a statement that gives the keys and ids of rows, for expire or forget.
func (s *side) finds(name string) Statement { return run(name, s).sets("bytea[]", "_keys", "_ids") }

// expire removes those of the rows that have expired, and forget all of them.
func (s *side) expire() Statement { return run("call expire", s) }

func (s *side) forget() Statement { return run("forget", s) }

func (s *side) expireRows() Function {
	return function(run("expire", s),
		s.storage.remove(),
		when(s.Deferred(), run("emit expired", s).sets(s.Rows()+"[]", "_waiting")),
		when(s.Buffered(), run("leave buffer", settling{s, "_expired", "", s.This().Unmatched()})),
		when(s.Waits() && !s.Outer, run("report expired", s)),
		when(len(s.Aftermath()) > 0, run("start results ttl", s)))
}

// ExpireArguments declares those of the side's expire function.
func (s *side) ExpireArguments() []string {
	return filled("_partition integer, _moment pgjoin._moment, _keys bytea[], _ids bytea[]",
		only(s.Forgets(), "_forgotten boolean DEFAULT false"))
}

// Aftermath lists the calls that start the results TTL for what expired rows leave behind.
func (s *side) Aftermath() []string {
	return filled(
		only(s.freezes(), "pgjoin._freeze_results(_moment, "+literal(s.Which)+", array_agg(this._row), array_agg(ended))"),
		only(s.HasKeyedGroups(), "pgjoin._note_departures(_moment, array_agg(this._key), array_agg(ended))"))
}

// Ended is when the row This expired.
func (s *side) Ended() string { return "least(" + s.This().Deadline() + ", _moment.now)" }

func (s *step) expireGroups() Function {
	return function(run("expire groups", s),
		run("find empty keys", s),
		each(s.Sides, func(side *side) Statement { return sequence(side.finds("find rows of keys"), side.expire()) }),
		run("delete groups", s))
}

func (s *step) sweep() Function {
	return function(s.sweepHead(),
		each(s.Sides, func(side *side) Statement { return side.storage.sweep() }),
		when(s.HasKeyedGroups(), run("sweep groups", s)),
		run("end sweep", s))
}

func (s *step) sweepHead() Statement {
	return run("sweep", s).
		sets("pgjoin._moment := pgjoin._lock("+literal(s.Name)+", _partition, _generation, _lane => -1)", "_moment").
		sets("integer := 0", "_count")
}

// Sweeps lists what sweep adds up at its end.
func (s *step) Sweeps() []string {
	folds := mapped(s.folded(), func(r ranked) string { return r.Folder() + "(_partition, _moment, _limit)" })
	return append(folds, filled(
		only(s.L != nil && s.freezes(), "pgjoin._sweep_results(_moment, _limit)"),
		only(s.Changes.Record, "pgjoin._sweep_feed(_moment, _read, _limit)"),
		"pgjoin._sweep_dead_letters(_moment, _limit)")...)
}
