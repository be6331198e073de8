package sqlgen

// conversion takes a join's tables from layout 1 to layout 2, and back.
type conversion struct{ *step }

// Indexes create those that layout 2 adds.
func (c conversion) Indexes() []string {
	tables := append(mapped(c.Sides, (*side).Rows), optional(c.HasKeyedGroups(), c.Object("_departures"))...)
	return mapped(tables, byDate.Create)
}

// Recount adds the partners that an Inferred row does not count, or takes them away.
func (c conversion) Recount(sign string) string {
	return render("recount later partners", recount{c.step, sign})
}

type recount struct {
	*step
	Sign string
}
