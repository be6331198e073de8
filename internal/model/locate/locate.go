// Package locate finds the row that an event replaces or deletes, where the event does not say under which join key that is.
//
// The stored rows are the directory. Those of the messages that are still on their way to Postgres are kept in memory. Each
// partition is sent just the deletes that its own rows call for, so it does not matter how far the others have got.
package locate

import (
	"context"
	"slices"
	"time"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/decode"
)

// Question asks for the stored rows that an event names. Limit is set for copies, of which there may be very many.
type Question struct {
	Event catalog.Event
	Limit int
}

// Row is a stored row that answers a Question. Its Key and ID are in their short forms.
type Row struct {
	Question, Route, Partition int
	Key, ID                    []byte
	// Deleted marks one that stays only for its Version, which is a record of one field.
	Deleted bool
	Version []byte
	// Time is set if the join has a cutoff.
	Time *int64
}

// Finder answers questions about one input. It leaves out the copies and versions that have expired by a stream time.
type Finder func(ctx context.Context, input int, asked []Question, at time.Time) ([]Row, error)

// Progress has, for each partition, the last place in the lane that it has had.
type Progress []catalog.Place

// ProgressOf gives that of a lane's positions.
func ProgressOf(positions []catalog.Position) (p Progress) {
	for _, at := range positions {
		p = append(p, at.Reached())
	}
	return p
}

func (p Progress) has(partition int, at catalog.Place) bool { return at.Compare(p[partition]) <= 0 }

// Locator serves one reading of one lane. It is for one goroutine.
type Locator struct {
	inputs       []catalog.Input
	partitioning decode.Partitioning
	// saved is where the partitions stood when the reading began, and resolved how far it has come.
	saved    Progress
	resolved catalog.Place
	// coming has the versions of the results being loaded, while any partition is ahead.
	coming  map[versionName]bool
	entries map[name]*entry
	// flights are in the lane's order. An entry goes with its last one.
	flights []flight
	// truncated has the last truncate of each input.
	truncated map[int]catalog.Place
}

// name is what events call a row: its id, or a digest of its fields. Or it is a key under which there can be only one row.
type name struct {
	input int
	isKey bool
	text  string
}

type versionName struct {
	name
	version string
}

type entry struct {
	// live has the rows of the name, and version the greatest that it has had.
	live    []row
	version []byte
	// taken has the copies whose deletes may not be committed yet.
	taken []row
	// owner is the id that has last been put under a key.
	owner   string
	flights int
}

// row is a Row, or one that a message is about to store or delete.
type row struct {
	Row
	by catalog.Place
}

// flight is a message that has used an entry, and that some partitions have to commit.
type flight struct {
	name       name
	at         catalog.Place
	partitions []int
}

// New gives nil if the join has nothing to look up.
func New(spec catalog.Spec, saved Progress) *Locator {
	if !slices.ContainsFunc(spec.Inputs, func(in catalog.Input) bool { return in.Locate != nil }) {
		return nil
	}
	return &Locator{
		inputs: spec.Inputs, partitioning: decode.PartitioningOf(spec), saved: saved, resolved: slices.MinFunc(saved, catalog.Place.Compare),
		entries: map[name]*entry{}, truncated: map[int]catalog.Place{},
	}
}

// Horizon is the sequence up to which one call of Load should go, so that it can tell a stored version that a partition has
// had early from one that makes a message stale. l may be nil.
func (l *Locator) Horizon() uint64 {
	if l == nil || !slices.ContainsFunc(l.inputs, func(in catalog.Input) bool { return in.Locate != nil && in.Event.Version != "" }) {
		return 0
	}
	return slices.MaxFunc(l.saved, catalog.Place.Compare).Seq
}

// Load prepares for results, which are the next to be resolved. committed must have been true before the call. l may be nil.
func (l *Locator) Load(ctx context.Context, results []decode.Result, at time.Time, committed Progress, find Finder) error {
	if l == nil {
		return nil
	}
	l.land(committed)
	l.coming = nil
	if l.resolved.Compare(slices.MaxFunc(l.saved, catalog.Place.Compare)) < 0 {
		l.coming = map[versionName]bool{}
	}
	asked, order := map[name]*Question{}, make([][]name, len(l.inputs))
	for i := range results {
		for _, e := range l.located(&results[i]) {
			n, copies := l.nameOf(e), l.inputs[e.Input].Locate.Copies
			if l.coming != nil {
				l.coming[versionName{n, string(decode.Version(l.inputs[e.Input], *e))}] = true
			}
			isNew := l.entries[n] == nil
			if isNew {
				l.use(n, catalog.Place{}, nil)
			}
			if asked[n] == nil && (isNew || copies) {
				asked[n], order[e.Input] = &Question{Event: *e}, append(order[e.Input], n)
			}
			if copies && e.Delete {
				asked[n].Limit++
			}
		}
	}
	for input, names := range order {
		if err := l.ask(input, names, asked, committed, func(questions []Question) ([]Row, error) { return find(ctx, input, questions, at) }); err != nil {
			return err
		}
	}
	return nil
}

func (l *Locator) ask(input int, names []name, asked map[name]*Question, committed Progress, find func([]Question) ([]Row, error)) error {
	var questions []Question
	var entries []*entry
	var named []name
	for _, n := range names {
		q, e := *asked[n], l.entries[n]
		if l.inputs[input].Locate.Copies {
			isStored := func(r row) bool { return committed.has(r.Partition, r.by) }
			e.live, e.taken = slices.DeleteFunc(e.live, isStored), slices.DeleteFunc(e.taken, isStored)
			if q.Limit == 0 {
				continue
			}
			q.Limit += len(e.taken) + len(e.live)
		}
		questions, entries, named = append(questions, q), append(entries, e), append(named, n)
	}
	if questions == nil {
		return nil
	}
	found, err := find(questions)
	known := map[rowName]bool{}
	for _, e := range entries {
		for _, r := range slices.Concat(e.live, e.taken) {
			known[r.name()] = true
		}
	}
	for _, r := range found {
		e := entries[r.Question]
		if !committed.has(r.Partition, l.truncated[input]) || known[r.name()] {
			continue
		}
		version := decode.OnlyValue(r.Version)
		if isAhead := l.saved[r.Partition].Compare(l.resolved) > 0; !isAhead || !l.coming[versionName{named[r.Question], string(version)}] {
			e.raise(l.inputs[input], version)
		}
		if !r.Deleted {
			e.live = append(e.live, row{Row: r})
		}
	}
	return err
}

type rowName struct {
	route   int
	key, id string
}

func (r Row) name() rowName { return rowName{r.Route, string(r.Key), string(r.ID)} }

// raise keeps the greater version.
func (e *entry) raise(input catalog.Input, version []byte) {
	if version != nil && (e.version == nil || decode.CompareVersions(input, version, e.version) > 0) {
		e.version = version
	}
}

// located lists the events of a result whose rows have to be looked up.
func (l *Locator) located(r *decode.Result) (events []*catalog.Event) {
	if r.Vacated != nil {
		events = append(events, r.Vacated)
	}
	if !r.Ignored && r.Rejection == nil && !r.Event.Truncate {
		events = append(events, &r.Event)
	}
	return slices.DeleteFunc(events, func(e *catalog.Event) bool {
		// A delete without an id names the one row of its key.
		how := l.inputs[e.Input].Locate
		return how == nil || e.ID == nil && !how.Copies
	})
}

func (l *Locator) nameOf(e *catalog.Event) name {
	if input := l.inputs[e.Input]; input.Locate.Copies {
		return name{input: e.Input, text: string(decode.RowDigest(input.Event, e.Fields))}
	}
	return name{input: e.Input, text: string(e.ID)}
}

// use gives an entry, which then stays until the partitions have committed a message.
func (l *Locator) use(n name, at catalog.Place, partitions []int) *entry {
	if l.entries[n] == nil {
		l.entries[n] = new(entry)
	}
	l.flights = append(l.flights, flight{n, at, partitions})
	l.entries[n].flights++
	return l.entries[n]
}

// land forgets the entries that say no more than the stored rows do.
func (l *Locator) land(committed Progress) {
	for ; len(l.flights) > 0; l.flights = l.flights[1:] {
		f := l.flights[0]
		if slices.ContainsFunc(f.partitions, func(partition int) bool { return !committed.has(partition, f.at) }) {
			return
		}
		if l.entries[f.name].flights--; l.entries[f.name].flights == 0 {
			delete(l.entries, f.name)
		}
	}
}
