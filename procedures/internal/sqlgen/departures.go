package sqlgen

// The groups within a join key go one results TTL after the key's last row. The same table remembers which keys have had rows
// expire, so that an event which comes too late to meet those does not go unnoticed.

// Departs reports whether the join has that table.
func (s *step) Departs() bool { return s.HasKeyedGroups() || s.NotesExpiry() }

// NotesExpiry reports whether a row may expire while it could still have found partners.
func (s *step) NotesExpiry() bool { return s.L.Timeless && (!s.L.Event.Lasts() || !s.R.Event.Lasts()) }

func (s *step) departuresTable() Table {
	return Table{Name: "_departures", Create: run("departures table", s), Indexes: []Index{byDate}}
}

// departure is a call that says that _lost_keys lost a row at _lost_at.
type departure struct {
	*step
	// Sides has the Bit of each row that expired.
	Sides string
}

func (s *step) depart(sides string) Statement {
	return when(s.Departs(), run("call depart", departure{s, sides}).sets("bytea[]", "_lost_keys").sets("timestamptz[]", "_lost_at"))
}

// Bit stands for the side in the column _expired.
func (s *side) Bit() int { return either(s.IsLeft(), 1, 2) }

// Missed has the Bit of each side whose expired rows a new row would have met, or replaced.
func (s *side) Missed() int {
	return either(s.Other.Event.Lasts(), 0, s.Other.Bit()) + either(s.Single && !s.Event.Lasts(), s.Bit(), 0)
}

func (s *side) noteReturns() Statement {
	return when(s.NotesExpiry() && s.Missed() > 0, run("note returns", s).sets("bytea[]", "_returned").sets("jsonb", "_example"))
}

// endGroups removes the groups of the keys in _ended that have no rows.
func (s *step) endGroups() Statement { return run("end groups", s).sets("bytea[]", "_ended") }

// takeDepartures does that for those of the keys in _given whose departure is due.
func (s *step) takeDepartures() Statement { return sequence(run("take departures", s), s.endGroups()) }

func (s *step) departFunctions() []Function {
	if !s.HasKeyedGroups() {
		return optional(s.Departs(), function(run("depart", s), run("store departures", s)))
	}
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
