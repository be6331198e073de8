package reference

import (
	"cmp"
	"slices"
	"time"
)

// step is the grain in which rows are dated.
const step = 100 * time.Millisecond

func (j *Join) date() time.Duration { return (j.now + step - 1).Truncate(step) }

// expireDue lets everything expire whose time has come, in order.
func (j *Join) expireDue() {
	for overdue := j.overdue(); len(overdue) > 0; overdue = j.overdue() {
		first := slices.MinFunc(overdue, func(a, b *row) int { return cmp.Compare(j.deadline(a), j.deadline(b)) })
		j.expire(first, j.deadline(first))
	}
	for who, m := range j.remembered {
		if deadline := m.at + j.def.TTL.State; deadline <= j.now {
			delete(j.remembered, who)
			j.noteLoss(who.key, deadline)
		}
	}
	for _, f := range j.fixed {
		if j.lastLoss[f.key]+j.def.TTL.Results <= j.now && !j.holds(f.key) {
			f.groupsGone = true
		}
	}
}

// supersede makes a change to a row. If that beats the newest right row, the TTL of the beaten one starts anew.
func (j *Join) supersede(r *row, change func()) {
	before := j.newest(j.rivals(r.key))
	change()
	if before != nil && before != r && j.spared(r) {
		before.changed = j.date()
	}
}

func (j *Join) overdue() []*row {
	return keep(j.rows, func(r *row) bool { return j.deadline(r) <= j.now && !j.spared(r) })
}

func (j *Join) spared(r *row) bool {
	return (j.def.Kind == AsOf || j.def.Kind == Latest) && r == j.newest(j.rivals(r.key))
}

func (j *Join) awaitsFirstPartner(r *row) bool { return j.waits(r.side) && !r.hadPartner }

func (j *Join) deadline(r *row) time.Duration {
	if j.awaitsFirstPartner(r) {
		return r.arrived + min(j.def.TTL.Pending, j.def.TTL.State)
	}
	return r.changed + j.def.TTL.State
}

func (j *Join) expire(r *row, at time.Duration) {
	if j.awaitsFirstPartner(r) && !j.def.How.Outer(r.side) {
		j.DeadLetters[Expired]++
	}
	for _, row := range j.current(func(other *row) bool { return other == r }) {
		if row.rows[r.side] == r {
			j.fix(row)
		}
	}
	for _, f := range j.fixed {
		if f.rows[r.side] == r && !f.frozen {
			f.frozen, f.at = true, at
		}
	}
	j.remove(r, at)
}

func (j *Join) noteLoss(key string, at time.Duration) { j.lastLoss[key] = max(j.lastLoss[key], at) }

// holds reports whether anything is stored under a key.
func (j *Join) holds(key string) bool {
	for who := range j.remembered {
		if who.key == key {
			return true
		}
	}
	return slices.ContainsFunc(slices.Concat(j.rows, j.held), func(r *row) bool { return r.key == key })
}
