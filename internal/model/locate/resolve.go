package locate

import (
	"bytes"
	"slices"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/decode"
)

// Verdict is the heading of the ledger for a message that no partition can judge by its own rows.
type Verdict uint8

// The verdicts. With none, the event is sent, and counted where it arrives.
const (
	Applied Verdict = iota + 1
	Duplicate
)

// Part is an event for one partition. Its key may be in the short form, which does not tell which.
type Part struct {
	Partition int
	catalog.Event
}

// Outcome is what a message does beside its Event, or in place of it.
type Outcome struct {
	// Deletes come before the Event, and are not counted.
	Deletes []Part
	// With a Verdict or a Rejection the Event is not sent, and the message counts in Home. That depends on the message
	// alone, so that it is counted once however often it is read.
	Verdict   Verdict
	Rejection *catalog.Rejection
	Home      int
}

// resolving is the work on one message.
type resolving struct {
	*Locator
	Outcome
	input catalog.Input
	at    catalog.Place
	clock int64
}

// Resolve takes the results that Load has had, in order. It turns a Vacated that it is meant for into Deletes. clocks are the
// lane's before the message. l may be nil.
func (l *Locator) Resolve(result *decode.Result, at catalog.Place, clocks [2]int64) Outcome {
	if l == nil {
		return Outcome{}
	}
	l.resolved = at
	if result.Event.Truncate {
		l.truncate(result.Event.Input, at)
	}
	events := l.located(result)
	if len(events) == 0 {
		return Outcome{}
	}
	last := events[len(events)-1]
	r := &resolving{Locator: l, input: l.inputs[last.Input], at: at, clock: clocks[min(last.Input, 1)]}
	r.Home = append(l.partitioning.Append(nil, last), l.partitioning.Of(decode.Digest(last.ID)))[0]
	result.Vacated = nil
	switch {
	case !last.Delete && last.HasTime && r.isLate(last.Time):
		// Its partition will reject it.
	case slices.ContainsFunc(events, r.meetsFinalRow):
		r.Rejection = &catalog.Rejection{
			Reason: catalog.Late, Event: r.input.Event.Name, Field: r.input.Event.Time, Key: decode.EventKey(r.input, *last),
			Detail: "the time of the stored row is not after the clock less the cutoff",
		}
	default:
		for _, e := range events {
			r.apply(e, e == &result.Event)
		}
		if r.Verdict == Duplicate && result.IfMissing != nil {
			r.Verdict, r.Rejection = 0, result.IfMissing
		}
	}
	if result.Rejection != nil {
		r.Rejection = nil
	}
	return r.Outcome
}

func (r *resolving) isLate(time int64) bool {
	return r.input.Locate.Cutoff != nil && decode.IsLate(time, *r.input.Locate.Cutoff, r.clock)
}

func (r *resolving) meetsFinalRow(e *catalog.Event) bool {
	return r.input.Locate.Cutoff != nil && slices.ContainsFunc(r.targets(e), func(t row) bool { return t.Time != nil && r.isLate(*t.Time) })
}

// targets gives the live rows that an event deletes or replaces, in the partitions that have yet to have it.
func (r *resolving) targets(e *catalog.Event) (found []row) {
	n := r.nameOf(e)
	if r.input.Locate.Copies {
		return r.oneCopy(e, r.entries[n].live)
	}
	for _, t := range r.entries[n].live {
		key := r.entries[name{e.Input, true, string(t.Key)}]
		isReplaced := key != nil && key.owner != n.text && len(t.ID) == 0
		if !isReplaced && !r.saved.has(t.Partition, r.at) {
			found = append(found, t)
		}
	}
	return found
}

// oneCopy gives a row for each route. Any will do, but the sides of a self-join must lose the same, and so take the least id.
func (r *resolving) oneCopy(e *catalog.Event, live []row) (found []row) {
	if !e.Delete {
		return nil
	}
	for route := range r.input.Routes {
		var best *row
		for i := len(live) - 1; i >= 0 && (best == nil || len(r.input.Routes) > 1); i-- {
			if t := &live[i]; t.Route == route && !r.saved.has(t.Partition, r.at) && (best == nil || bytes.Compare(t.ID, best.ID) < 0) {
				best = t
			}
		}
		if best != nil {
			found = append(found, *best)
		}
	}
	return found
}

func (r *resolving) apply(e *catalog.Event, counts bool) {
	n := r.nameOf(e)
	known, version := r.entries[n], decode.Version(r.input, *e)
	if r.isStale(known, e, version) {
		if counts {
			r.Verdict = Duplicate
		}
		return
	}
	known.raise(r.input, version)
	targets, stored := r.targets(e), r.rowsOf(e)
	var partitions []int
	for _, t := range slices.Concat(targets, stored) {
		partitions = append(partitions, t.Partition)
	}
	for _, t := range targets {
		if !slices.ContainsFunc(stored, t.is) {
			r.remove(e, t.Row, known)
		}
		if r.input.Locate.Copies {
			known.taken = append(known.taken, row{t.Row, r.at})
		}
	}
	known.live = append(r.without(known.live, targets), stored...)
	if e.Delete && len(targets) == 0 && version != nil {
		// The version has to be kept somewhere.
		key := decode.Digest(e.ID)
		partitions = append(partitions, r.partitioning.Of(key))
		r.remove(e, Row{Partition: partitions[0], Key: key, ID: e.ID}, known)
	}
	r.use(n, r.at, partitions)
	if r.input.KeyIsIdentity && len(stored) > 0 {
		r.use(name{e.Input, true, string(stored[0].Key)}, r.at, partitions).owner = n.text
	}
	if e.Delete && counts && len(targets) > 0 {
		r.Verdict = Applied
	} else if e.Delete && counts {
		r.Verdict = Duplicate
	}
}

func (t row) is(other row) bool { return t.name() == other.name() }

// without takes the targets out of a name's rows. Of a row with an id, only those in partitions that are ahead remain.
func (r *resolving) without(live, targets []row) []row {
	if !r.input.Locate.Copies {
		return slices.DeleteFunc(live, func(t row) bool { return !r.saved.has(t.Partition, r.at) })
	}
	for _, t := range targets {
		i := len(live) - 1
		for !t.is(live[i]) {
			i--
		}
		live = slices.Delete(live, i, i+1)
	}
	return live
}

// isStale is the rule of the generated functions. If Load has stopped short of the Horizon, it may go by the version of a
// later message. That only skips a version which would not have lasted.
func (r *resolving) isStale(known *entry, e *catalog.Event, version []byte) bool {
	if known.version == nil || version == nil {
		return known.version != nil && !e.Delete
	}
	order := decode.CompareVersions(r.input, version, known.version)
	return order < 0 || order == 0 && len(known.live) == 0 && !r.input.LaterWins
}

// rowsOf gives the rows that an event stores, in the partitions that have yet to have it.
func (r *resolving) rowsOf(e *catalog.Event) (rows []row) {
	for _, stored := range RowsOf(r.partitioning, r.input, *e) {
		if !e.Delete && !r.saved.has(stored.Partition, r.at) {
			rows = append(rows, row{stored, r.at})
		}
	}
	return rows
}

// RowsOf says where an event's own keys put its row.
func RowsOf(partitioning decode.Partitioning, input catalog.Input, e catalog.Event) (rows []Row) {
	id, _ := decode.RowID(input, e)
	for route, key := range e.Keys {
		if key == nil {
			continue
		}
		stored := Row{Route: route, Partition: partitioning.Of(key), Key: decode.AppendShortKey([]byte{}, key), ID: decode.AppendShortID([]byte{}, id)}
		if e.HasTime {
			stored.Time = new(e.Time)
		}
		rows = append(rows, stored)
	}
	return rows
}

// remove adds the delete of a row. It leaves the version behind, unless the row has only moved.
func (r *resolving) remove(e *catalog.Event, at Row, known *entry) {
	d := Part{at.Partition, catalog.Event{Input: e.Input, Delete: true, ID: at.ID}}
	d.Keys[at.Route] = at.Key
	d.Fields = decode.Record(r.input, func(field string) []byte {
		switch {
		case slices.Contains(r.input.Event.ID, field):
			return decode.FieldValue(r.input, *e, field)
		case field == r.input.Event.Version && e.Delete:
			return known.version
		}
		return nil
	})
	r.Deletes = append(r.Deletes, d)
}

// truncate forgets an input's versions, and its rows but for those that later messages have stored in partitions that are ahead.
func (l *Locator) truncate(input int, at catalog.Place) {
	l.truncated[input] = at
	for n, e := range l.entries {
		if n.input == input {
			e.live, e.version = slices.DeleteFunc(e.live, func(t row) bool { return !l.saved.has(t.Partition, at) }), nil
		}
	}
}

// Spread gives each partition its part of an event that has its keys. e may be nil.
func Spread(partitioning decode.Partitioning, e *catalog.Event) (parts []Part) {
	if e == nil {
		return nil
	}
	for _, partition := range partitioning.Append(nil, e) {
		d := Part{partition, *e}
		partitioning.Narrow(&d.Event, partition)
		parts = append(parts, d)
	}
	return parts
}
