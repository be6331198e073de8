package reference

import (
	"cmp"
	"slices"
	"time"
)

// clocks holds event time, for each event type.
type clocks struct {
	of [2]Value
	// heard is the stream time of each type's last event, or else of the first message.
	heard [2]time.Duration
	// newest is the greatest time of any event, and newestAt the stream time at which it came.
	newest   Value
	newestAt time.Duration
}

func (j *Join) clock(side Side) Value {
	if j.def.SelfJoin {
		side = Left
	}
	return j.clocks.of[side]
}

func (j *Join) moveClock(side Side, t Value) {
	c := &j.clocks
	c.heard[side] = j.now
	if lower(c.of[side], t) {
		c.of[side] = t
	}
	if lower(c.newest, t) {
		c.newest, c.newestAt = t, j.now
	}
}

func (j *Join) moveQuietClocks() {
	c, quiet := &j.clocks, j.def.QuietAfter
	if !quiet.Valid || !c.newest.Valid {
		return
	}
	to := Int(c.newest.N + (j.now - c.newestAt).Microseconds() - quiet.N)
	for side, heard := range c.heard {
		if (j.now-heard).Microseconds() >= quiet.N && lower(c.of[side], to) {
			c.of[side] = to
		}
	}
}

// reached reports whether a side's clock stands at t or later.
func (j *Join) reached(side Side, t int64) bool { return !lower(j.clock(side), Int(t)) }

// old reports whether a time is behind its side's cutoff.
func (j *Join) old(side Side, t Value) bool {
	return j.def.Cutoff.Valid && t.Valid && j.reached(side, t.N+j.def.Cutoff.N)
}

// closed reports whether no row of a side can still come, or be released, with a time of t or less.
func (j *Join) closed(side Side, t int64) bool {
	return j.reached(side, t+max(j.def.Cutoff.N, j.def.Delay.N))
}

// mustWait reports whether the delay holds a row back. Its own time counts as having moved the clock.
func (j *Join) mustWait(r *row) bool {
	// Where a left row decides on arrival, a row of the other side that is later must not pass it.
	follows := j.def.Kind == Latest || j.def.Unrevised && r.side == Right
	due := r.time.N + j.def.Delay.N
	return j.def.Delay.N > 0 && r.time.Valid && !j.ended && !j.reached(r.side, due) && (!follows || !j.reached(r.side.other(), due))
}

func (j *Join) release() {
	due := keep(j.held, func(r *row) bool { return !j.mustWait(r) })
	j.held = keep(j.held, j.mustWait)
	slices.SortStableFunc(due, func(a, b *row) int {
		if j.def.Unrevised && a.time == b.time {
			return cmp.Compare(b.side, a.side)
		}
		return cmp.Compare(a.time.N, b.time.N)
	})
	for _, r := range due {
		j.arrive(r)
	}
}

// reach is the latest time that a new partner of a row can have.
func (j *Join) reach(r *row) int64 {
	t := r.time.N
	switch def := j.def; {
	case def.Kind == Interval && r.side == Left:
		return t + def.High
	case def.Kind == Interval:
		return t - def.Low
	case def.Kind == Overlap:
		return j.lifetime(r).to - def.Inputs[r.side.other()].Lifetime.Shift - 1
	case def.Kind != AsOf:
		return never
	case def.Direction == Backward && def.Inexact:
		return t - 1
	case def.Direction == Backward:
		return t
	case r.partner != nil:
		return t + distance(r, r.partner)
	case def.Tolerance.Valid:
		return t + def.Tolerance.N
	default:
		return never
	}
}

// beyondReach reports whether no on-time event can give a row a partner or move its end.
func (j *Join) beyondReach(r *row) bool {
	return j.closed(r.side.other(), j.reach(r)) && (!j.def.Inputs[r.side].Lifetime.UntilNext || j.closed(r.side, r.next))
}

// forget marks the rows that the cutoff has made needless.
func (j *Join) forget() {
	if !j.def.Forgets() {
		return
	}
	for who, m := range j.remembered {
		if j.old(who.side, m.time) {
			delete(j.remembered, who)
		}
	}
	pairs := j.pairs()
	for _, r := range j.rows {
		wanting := j.def.How.Outer(r.side) && !matched(r, pairs) || len(j.unmatched(r, pairs)) > 0
		awaitsEmit := j.def.EmitAfter > 0 && r.arrived+j.def.EmitAfter > j.now && wanting
		if !r.forgotten && j.old(r.side, r.time) && !awaitsEmit {
			r.forgotten = j.needless(r)
		}
	}
}

// Forgets reports whether a cutoff removes stored rows.
func (d Definition) Forgets() bool { return d.Cutoff.Valid && d.Kind != Equi && d.Kind != OneToMany }

// needless reports whether no on-time event has any use for an old row.
func (j *Join) needless(r *row) bool {
	switch {
	case j.def.Kind == Once:
		return r.fixedPartner
	case j.leftDecidesOnArrival() && r.side == Left:
		return true
	case j.def.Kind == Latest:
		return slices.ContainsFunc(j.rivals(r.key), func(o *row) bool { return o.change > r.change && j.old(Right, o.time) })
	case j.def.Kind == AsOf && r.side == Right:
		return j.neverClosestAgain(r)
	default:
		return j.beyondReach(r)
	}
}

func (j *Join) neverClosestAgain(r *row) bool {
	bothClosed := func(t int64) bool { return j.closed(Left, t) && j.closed(Right, t) }
	switch tolerance := j.def.Tolerance; {
	case j.def.Direction == Forward:
		return bothClosed(r.time.N)
	case tolerance.Valid && j.def.Direction == Backward && bothClosed(r.time.N+tolerance.N),
		tolerance.Valid && j.def.Direction == Nearest && bothClosed(r.time.N+2*tolerance.N):
		return true
	}
	return j.def.Match == nil && slices.ContainsFunc(j.rivals(r.key), func(o *row) bool {
		return o.time.N > r.time.N && bothClosed(o.time.N+1) && o.changed >= r.changed
	})
}
