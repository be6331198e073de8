package sqlgen

// The groups within a join key go one results TTL after the key's last row.

func (s *step) departuresTable() Table {
	return Table{Name: "_departures", Create: run("departures table", s), Indexes: []Index{byDate}}
}

// depart says that _lost_keys lost a row at _lost_at.
func (s *step) depart() Statement {
	return when(s.HasKeyedGroups(), run("call depart", s).sets("bytea[]", "_lost_keys").sets("timestamptz[]", "_lost_at"))
}

// endGroups removes the groups of the keys in _ended that have no rows.
func (s *step) endGroups() Statement { return run("end groups", s).sets("bytea[]", "_ended") }

// takeDepartures does that for those of the keys in _given whose departure is due.
func (s *step) takeDepartures() Statement { return sequence(run("take departures", s), s.endGroups()) }

func (s *step) departFunctions() []Function {
	return []Function{{Head: run("delete groups", s)}, function(run("depart", s), run("note departures", s), s.endGroups())}
}

// expireGroups does for some keys what the sweeper may not have done yet.
func (s *step) expireGroups() Function {
	return function(run("expire groups", s),
		run("find empty keys", s),
		each(s.Sides, func(side *side) Statement { return sequence(side.finds("find rows of keys"), side.expire()) }),
		s.takeDepartures())
}

// groupsOverdue says that the sweeper has left something by which a key's groups may have expired.
func (s *step) groupsOverdue() string { return render("groups overdue", s) }
