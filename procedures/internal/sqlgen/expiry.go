package sqlgen

import "fmt"

// Every statement tests the horizons itself, so it does not matter when expired rows are removed.

// finds is a statement that gives the keys and ids of rows, for expire or forget.
func (s *side) finds(name string) Statement { return run(name, s).sets("bytea[]", "_keys", "_ids") }

// expire removes those of the rows that have expired, and forget all of them.
func (s *side) expire() Statement { return run("call expire", s) }

func (s *side) forget() Statement { return run("forget", s) }

func (s *side) expireRows() Function {
	return function(run("expire", s), removal{side: s, Delete: s.storage.remove()}.run(), s.depart("_lost_sides"))
}

// removal is a DELETE of expired rows.
type removal struct {
	*side
	Delete string
	// Counts adds the rows to _count.
	Counts bool
}

// run deletes the rows and deals with what they leave behind, except for their keys' groups.
func (r removal) run() Statement {
	remove := run("remove", r)
	for _, c := range r.Remains() {
		remove = remove.sets(c.Type, c.Name)
	}
	return sequence(remove,
		when(r.Deferred(), run("emit expired", r).sets(r.Rows()+"[]", r.Variable())),
		when(r.Buffered(), run("leave buffer", settling{r.side, r.Expired(), "", ""})),
		when(r.Waits() && !r.Outer, run("report expired", r)),
		when(r.freezes(), run("freeze results", r)))
}

// Remains are the variables that keep what is needed of the rows, which come under the alias this.
func (r removal) Remains() columns {
	this := r.This()
	return used(
		column{Name: "_count", Type: "integer := 0", Value: "_count + count(*)", used: r.Counts},
		column{Name: r.Expired(), Type: r.Rows() + "[]", Value: "array_agg(" + this.Whole() + ") FILTER (WHERE " + this.Unmatched() + ")", used: r.Buffered()},
		column{Name: "_frozen_rows", Type: "bigint[]", Value: "array_agg(this._row)", used: r.freezes()},
		column{Name: "_frozen_at", Type: "timestamptz[]", Value: "array_agg(" + r.ended() + ")", used: r.freezes()},
		column{Name: "_lost_keys", Type: "bytea[]", Value: "_lost_keys || array_agg(this._key)", used: r.Departs()},
		column{Name: "_lost_sides", Type: "integer[]", Value: fmt.Sprintf("_lost_sides || array_agg(%d)", r.Bit()), used: r.Departs()},
		column{Name: "_lost_at", Type: "timestamptz[]", Value: "_lost_at || array_agg(" + r.ended() + ")", used: r.Departs()},
	)
}

// Expired holds those of the rows that were unmatched.
func (r removal) Expired() string { return "_expired_" + r.Which + "s" }

// ended is when the row This expired.
func (s *side) ended() string { return "least(" + s.This().Deadline() + ", _moment.now)" }

// ExpireArguments declares those of the side's expire function.
func (s *side) ExpireArguments() []string {
	return filled("_partition integer, _moment pgjoin._moment, _keys bytea[], _ids bytea[]",
		only(s.Forgets(), "_forgotten boolean DEFAULT false"))
}

func (s *step) sweep() Function {
	return function(s.sweepHead(),
		each(those(s.Sides, (*side).Forgets), func(side *side) Statement { return sequence(side.finds("find forgotten"), side.forget()) }),
		run("start range", s).sets("timestamptz", "_until"),
		each(s.Sides, func(side *side) Statement { return side.storage.limitSweep() }),
		each(s.Sides, func(side *side) Statement {
			return sequence(side.storage.findCrowd(), removal{side, side.storage.removeRange(), true}.run(), side.expire())
		}),
		s.depart("_lost_sides"),
		when(s.HasKeyedGroups(), run("find due departures", s).sets("bytea[]", "_given"), s.takeDepartures()),
		each(s.Waiting(), func(side *side) Statement { return sequence(side.finds("find overdue"), side.expire()) }),
		run("mark swept", s),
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
		only(s.L != nil && s.Departs() && !s.HasKeyedGroups(), "pgjoin._sweep_departures(_moment, _limit)"),
		only(s.Changes.Record, "pgjoin._sweep_feed(_moment, _read, _limit)"),
		"pgjoin._sweep_dead_letters(_moment, _limit)")...)
}
