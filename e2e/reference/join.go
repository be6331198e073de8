package reference

import (
	"slices"
	"time"
)

// identity tells a row from all others.
type identity struct {
	side    Side
	key, id string
}

// row is a stored row.
type row struct {
	identity
	fields Fields
	time   Value
	// origin is the same for the two rows that a self-join makes of one event.
	origin            string
	nullKey, nullTime bool

	arrived, changed time.Duration
	// arrival and change order those moments, which stream time may not tell apart.
	arrival, change int

	// hadPartner ends the pending TTL. fixedPartner keeps the row matched for good.
	hadPartner, fixedPartner bool
	// forgotten only hides the row from its id and from `pending`. It goes on joining, so a product that forgets a
	// row while it still matters gives other results.
	forgotten bool

	// partner is the choice of an asof join's left row.
	partner *row
	// next is the end of a lifetime that lasts until the next row.
	next int64
	// covered holds the lifetimes of an overlap join's frozen partners.
	covered []span
}

func (r *row) unmatchable() bool { return r.nullKey || r.nullTime }

// memory is the version of a delete or of a filtered event.
type memory struct {
	version int64
	time    Value
	at      time.Duration
}

// Ledger says what became of the messages read.
type Ledger struct{ Read, Applied, Duplicate, Filtered, Ignored, Rejected int }

// Join is the state of a join after the messages it has been given.
type Join struct {
	Ledger      Ledger
	DeadLetters map[Reason]int

	def Definition
	now time.Duration
	// rows are the live rows, and held those that a delay keeps back, each in order of arrival.
	rows, held []*row
	remembered map[identity]memory
	fixed      []*fixed
	// lastLoss is when each key last lost a row or a memory.
	lastLoss map[string]time.Duration
	changes  int
	clocks   clocks
	ended    bool
}

// New returns an empty join.
func New(def Definition) *Join {
	return &Join{
		DeadLetters: map[Reason]int{},
		def:         def,
		remembered:  map[identity]memory{},
		lastLoss:    map[string]time.Duration{},
	}
}

// Advance moves stream time on.
func (j *Join) Advance(to time.Duration) {
	j.now = max(j.now, to)
	j.expireDue()
	j.moveQuietClocks()
	j.release()
	j.forget()
}

// Apply takes the next message of the log.
func (j *Join) Apply(m Message) {
	j.Advance(m.Stored)
	if m.End {
		j.ended = true
	} else {
		j.read(m)
	}
	j.release()
	j.forget()
}

// arrive makes a row live.
func (j *Join) arrive(r *row) {
	j.changes++
	r.arrived, r.changed, r.arrival, r.change = j.date(), j.date(), j.changes, j.changes
	j.supersede(r, func() { j.rows = append(j.rows, r) })
	j.reworkEnds(r, r.time)
	switch {
	case j.def.Kind == Once:
		j.takeUnused(r)
	case j.leftDecidesOnArrival() && r.side == Left:
		j.decide(r)
	}
	j.settle()
}

// correct gives a live row the content of another.
func (j *Join) correct(r, with *row) {
	j.changes++
	before := r.time
	j.supersede(r, func() {
		r.fields, r.time, r.nullTime, r.origin = with.fields, with.time, with.nullTime, with.origin
		r.changed, r.change = j.date(), j.changes
	})
	j.reworkEnds(r, before, r.time)
	if j.def.Kind == Once && !r.fixedPartner {
		j.takeUnused(r)
	}
	j.settle()
}

// withdraw takes out a live or held row because a message says so.
func (j *Join) withdraw(r *row) {
	live := slices.Contains(j.rows, r)
	j.remove(r, j.now)
	if live {
		j.reworkEnds(r, r.time)
		j.settle()
	}
}

func (j *Join) remove(gone *row, at time.Duration) {
	is := func(r *row) bool { return r == gone }
	j.rows, j.held = slices.DeleteFunc(j.rows, is), slices.DeleteFunc(j.held, is)
	j.noteLoss(gone.key, at)
}

// settle follows each change to the live rows.
func (j *Join) settle() {
	j.chooseAgain()
	for _, p := range j.pairs() {
		p[Left].hadPartner, p[Right].hadPartner = true, true
	}
}

// live lists the live rows of a side in order of arrival.
func (j *Join) live(side Side) []*row {
	return keep(j.rows, func(r *row) bool { return r.side == side })
}

func keep[T any](all []T, wanted func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(item T) bool { return !wanted(item) })
}
