package sqlgen

// A forecast says how long a partition can do without ticks and sweeps, unless it gets events or its clocks move.

func (s *step) forecast() Function {
	head := run("forecast", s).sets("timestamptz", "_pending", "_state", "_results", "_changes", "_timer")
	if s.L == nil {
		return function(head, run("oldest in tables", s).sets("pgjoin._expiring", "_table").sets("timestamptz", "_oldest"),
			when(s.Changes.Record, run("oldest change", s)), run("end forecast", s))
	}
	return function(head,
		each(s.Sides, func(side *side) Statement { return run("oldest rows", side) }),
		each(those(s.Sides, (*side).Forgets), func(side *side) Statement { return run("any forgotten", side) }),
		each(those(s.Sides, (*side).Deferred), func(side *side) Statement { return when(!s.Emit.Final, run("first timer", side)) }),
		each(s.folded(), func(r ranked) Statement { return run("oldest value", r) }),
		when(s.HasKeyedGroups(), run("oldest departure", s)),
		when(s.Changes.Record, run("oldest change", s)),
		run("end forecast", s))
}
