package deadletters

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/decode"
)

// history learns from the streams which of a pass's dead letters a later message has superseded. The join's tables cannot
// say: a delete and a filtered correction leave no row.
type history struct {
	*replay
	// tails has an entry for each lane whose source has a dead letter.
	tails map[int]*tail
	// latest is the last message to leave each watched mark, other than one that is itself a dead letter.
	latest map[mark]moment
	// lastLetter is the rank in the pass of the last dead letter to leave each mark, and ranks those of the dead letters by id.
	lastLetter map[mark]int
	ranks      map[int64]int
	// dead holds the messages of the pass's dead letters.
	dead map[lanePlace]bool
}

type moment struct {
	catalog.Place
	stored int64
}

type lanePlace struct {
	lane int
	catalog.Place
}

// sighting is a message that leaves a watched mark.
type sighting struct {
	moment
	mark mark
}

func furthest(positions []catalog.Position) catalog.Position {
	last := slices.MaxFunc(positions, func(a, b catalog.Position) int {
		return cmp.Or(cmp.Compare(a.Epoch, b.Epoch), a.Reached().Compare(b.Reached()))
	})
	// A message that has been begun counts as read.
	last.Seq = last.Reached().Seq
	return last
}

// watch asks for the messages after a dead letter to be searched for its rows. Dead letters come in the order of the pass.
func (h *history) watch(l *deadLetter, positions [][]catalog.Position) {
	spec := h.join.Spec
	for _, e := range l.events {
		leaves, yieldsTo := marks(spec.Inputs[e.Input], e)
		if len(yieldsTo) == 0 {
			continue
		}
		h.latest[unreadable(e.Input)] = moment{}
		h.ranks[l.id] = len(h.ranks)
		for _, m := range leaves {
			h.lastLetter[m] = h.ranks[l.id]
		}
		for _, m := range yieldsTo {
			h.latest[m] = moment{}
		}
		for i, lane := range spec.Lanes {
			if lane.Source != spec.Lanes[l.lane].Source {
				continue
			}
			if h.tails[i] == nil {
				h.tails[i] = &tail{source: spec.SourceOf(lane), spec: lane, epoch: furthest(positions[i]).Epoch, last: math.MaxUint64}
			}
		}
		inEpoch := h.tails[l.lane].hasSeq(l)
		if inEpoch {
			h.dead[lanePlace{l.lane, l.inStream()}] = true
		}
		for i, t := range h.tails {
			if spec.Lanes[i].Source == spec.Lanes[l.lane].Source {
				t.include(l, inEpoch)
			}
		}
	}
}

// readTo reads on until every message that any partition has had was seen.
func (h *history) readTo(ctx context.Context, positions [][]catalog.Position) error {
	for lane, t := range h.tails {
		var seen []sighting
		flush := func() (err error) {
			err, seen = h.record(ctx, lane, t.epoch, seen), nil
			return err
		}
		err := t.readTo(ctx, h.js, furthest(positions[lane]), func(msg catalog.Message, at moment) error {
			const mostSightings = 20_000
			for _, element := range h.reader.lanes[lane].message.Elements(msg) {
				at.Element = element.Element
				seen = h.sight(seen, lane, element, at, positions[lane])
			}
			if len(seen) < mostSightings {
				return nil
			}
			return flush()
		})
		if err != nil {
			return err
		}
		if err := flush(); err != nil {
			return err
		}
	}
	return nil
}

func (h *history) sight(seen []sighting, lane int, msg catalog.Message, at moment, positions []catalog.Position) []sighting {
	if h.dead[lanePlace{lane, at.Place}] {
		return seen
	}
	decoders := h.reader.lanes[lane]
	events, rejection := decoders.name(msg)
	if rejection != nil {
		inputs := h.reader.names.Inputs
		named := slices.IndexFunc(inputs, func(in catalog.Input) bool { return in.Event.Name == rejection.Event })
		for i := range inputs {
			if _, watched := h.latest[unreadable(i)]; watched && (named < 0 || named == i) {
				seen = append(seen, sighting{at, unreadable(i)})
			}
		}
	}
	for _, e := range events {
		leaves, _ := marks(h.reader.names.Inputs[e.Input], e)
		for _, m := range leaves {
			if _, watched := h.latest[m]; !watched {
				continue
			}
			read := slices.ContainsFunc(e.Keys[:], func(key []byte) bool {
				return key != nil && at.Compare(positions[decode.PartitioningOf(h.join.Spec).Of(key)].Reached()) <= 0
			})
			// A message that is about to become a dead letter supersedes nothing.
			if read || decoders.message.Decode(msg).Rejection == nil {
				seen = append(seen, sighting{at, m})
			}
		}
	}
	return seen
}

// record keeps the sightings of messages that were not rejected.
func (h *history) record(ctx context.Context, lane, epoch int, seen []sighting) error {
	if len(seen) == 0 {
		return nil
	}
	seqs, since := make([]uint64, len(seen)), seen[0].stored
	for i, s := range seen {
		seqs[i], since = s.Seq, min(since, s.stored)
	}
	rows, _ := h.pool.Query(ctx, `SELECT seq, coalesce(headers -> $6 ->> 0, '') FROM pgjoin._dead_letters
		WHERE join_name = $1 AND at >= $2 AND lane = $3 AND epoch = $4 AND seq = ANY ($5::bigint[])`,
		h.join.Name, time.UnixMicro(since), lane, epoch, seqs, catalog.ElementHeader)
	dead := map[catalog.Place]bool{}
	var seq uint64
	var element string
	_, err := pgx.ForEachRow(rows, []any{&seq, &element}, func() error {
		n, _ := strconv.Atoi(element) // A whole message has none.
		dead[catalog.Place{Seq: seq, Element: n}] = true
		return nil
	})
	for _, s := range seen {
		if !dead[s.Place] && !dead[catalog.Place{Seq: s.Seq}] && s.Compare(h.latest[s.mark].Place) > 0 {
			h.latest[s.mark] = s.moment
		}
	}
	return err
}

// covers reports whether the stream still holds every message that followed a dead letter, and each names its row.
func (h *history) covers(l *deadLetter) bool {
	if t := h.tails[l.lane]; t != nil && !t.covers(l) {
		return false
	}
	return !slices.ContainsFunc(l.events, func(e catalog.Event) bool { return h.obscured(l, e) })
}

// obscured reports whether a later message that cannot be read now may have named the row of a dead letter's event.
func (h *history) obscured(l *deadLetter, e catalog.Event) bool {
	_, named := decode.RowID(h.join.Spec.Inputs[e.Input], e)
	return named && h.tails[l.lane] != nil && h.leftAfter(l, unreadable(e.Input))
}

// leftAfter reports whether a message after a dead letter has left a mark.
func (h *history) leftAfter(l *deadLetter, m mark) bool {
	if h.tails[l.lane].hasSeq(l) {
		return h.latest[m].Compare(l.inStream()) > 0
	}
	return h.latest[m].stored >= l.at.UnixMicro()
}

// supersedes reports whether a later message has named the row of one of a dead letter's events.
func (h *history) supersedes(l *deadLetter, e catalog.Event) bool {
	_, yieldsTo := marks(h.join.Spec.Inputs[e.Input], e)
	return slices.ContainsFunc(yieldsTo, func(m mark) bool {
		// Where stored rows must decide, one written by this replay would pass for newer. So only the last dead letter goes.
		if (!h.tails[l.lane].covers(l) || h.obscured(l, e)) && h.lastLetter[m] > h.ranks[l.id] {
			return true
		}
		return h.leftAfter(l, m)
	})
}

func (h *history) close(ctx context.Context) {
	for _, t := range h.tails {
		t.close(ctx)
	}
}
