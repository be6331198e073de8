package sqlgen

// conversion takes a join's tables from layout 1 to layout 2, and back.
type conversion struct{ *step }

// Indexes create those that layout 2 adds.
func (c conversion) Indexes() []string {
	tables := append(mapped(c.Sides, (*side).Rows), optional(c.Departs(), c.Object("_departures"))...)
	indexes := mapped(tables, byDate.Create)
	for _, s := range c.Sides {
		indexes = append(indexes, mapped(s.idIndex(), func(i Index) string { return i.Create(s.Rows()) })...)
	}
	return indexes
}

// Recount adds the partners that an Inferred row does not count, or takes them away.
func (c conversion) Recount(sign string) string {
	return render("recount later partners", recount{c.step, sign})
}

type recount struct {
	*step
	Sign string
}
