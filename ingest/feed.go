package ingest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/decode"
	"github.com/pgjoin/pgjoin/procedures"
)

const (
	pageRows, pageBytes = 1000, 512 << 10
	// idleFeedTick is long because a tick is a call for each partition, from a lane for each upstream partition.
	idleFeedTick = 10 * time.Second
	// A lane that timers wait for ticks whenever stream time passes a multiple of timeGrain. So do the lanes downstream,
	// whose delays then don't add up. It is less than timerTickEvery, so that each tick upstream passes one.
	timeGrain = 200 * time.Millisecond
)

var errFeedGap = errors.New("the chain would be wrong, so create it again along with its upstream")

// feedLog is the Log of one partition of an upstream join's feed.
type feedLog struct {
	join   *procedures.Join
	lane   int
	watch  *feedWatch
	caller *caller
	status *status
}

// feedReading is one Read of a feedLog.
type feedReading struct {
	*feedLog
	sink Sink
	head procedures.FeedHead
	// last is the sequence of the last row added, and ticked what it was at the last tick.
	last, ticked       uint64
	lookedAt, tickedAt time.Time
	// passedOn is the stream time of the last tick.
	passedOn time.Time
	limit    int
	updates  updates
}

func (l *feedLog) spec() catalog.Lane { return l.join.Spec.Lanes[l.lane] }

func (l *feedLog) Read(ctx context.Context, saved []catalog.Position, sink Sink) error {
	r := &feedReading{feedLog: l, sink: sink, last: checkpoint(saved).Seq, lookedAt: time.Now(), limit: pageRows}
	for {
		heads, err := l.watch.next(ctx, l.join, l.status.hurry)
		if err != nil {
			return err
		}
		if r.head, err = l.headIn(heads); err != nil {
			return err
		}
		if r.head.Seq < r.last {
			return r.gap(r.last)
		}
		for r.last < r.head.Seq {
			if err := r.readPage(ctx); err != nil {
				return err
			}
		}
		sink.CaughtUp(r.head.StreamTime)
		r.look()
	}
}

func (l *feedLog) headIn(heads []procedures.FeedHead) (procedures.FeedHead, error) {
	spec := l.spec()
	if spec.Partition >= len(heads) {
		return procedures.FeedHead{}, fmt.Errorf("%w: the definition of %s has changed", procedures.ErrRefused, spec.Upstream)
	}
	return heads[spec.Partition], nil
}

func (r *feedReading) gap(seq uint64) error {
	return fmt.Errorf("partition %d of the feed of %s lacks row %d; %w", r.spec().Partition, r.spec().Upstream, seq, errFeedGap)
}

// page reads rows that follow a sequence. They may go beyond the head.
func (r *feedReading) page(ctx context.Context, after uint64) (page []procedures.FeedRow, err error) {
	err = r.caller.call(ctx, func(ctx context.Context) (err error) {
		page, err = r.join.ReadFeed(ctx, r.lane, after, r.limit, pageBytes)
		return err
	})
	return page, err
}

func (r *feedReading) readPage(ctx context.Context) error {
	page, err := r.page(ctx, r.last)
	if err != nil {
		return err
	}
	if len(page) == 0 {
		return r.gap(r.last + 1)
	}
	if r.limit = nextLimit(r.limit, len(page)); r.last+uint64(len(page)) >= r.head.Seq {
		r.limit = pageRows
	}

	flushed := true
	for i := range page {
		if flushed {
			if err := awaitRoom(ctx, r.sink, r.look); err != nil {
				return err
			}
		}
		if page[i].Seq != r.last+1 {
			return r.gap(r.last + 1)
		}
		isUpdate, err := r.isUpdate(ctx, page[i:])
		if err != nil {
			return err
		}
		r.last++
		if flushed = r.sink.Add(r.message(&page[i], isUpdate)); flushed {
			r.sink.Flush()
		}
	}
	r.sink.Flush()
	return nil
}

// nextLimit is how many rows to ask for, since Postgres also works on those that do not fit in a page.
func nextLimit(limit, got int) int { return min(max(got+got/4+1, limit/2), pageRows) }

// awaitRoom has the reader look now and then while it waits.
func awaitRoom(ctx context.Context, sink Sink, look func()) error {
	for {
		look()
		full := sink.Full()
		if full == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-full:
		case <-time.After(tickEvery):
		}
	}
}

// look ticks and reports the lag, as far as either is due.
func (r *feedReading) look() {
	timeMoved := r.join.Spec.Timers && r.head.StreamTime.Truncate(timeGrain).After(r.passedOn)
	if !timeMoved && time.Since(r.lookedAt) < tickEvery {
		return
	}
	r.lookedAt = time.Now()
	lag := r.status.current().LagEvents
	busy := r.last != r.ticked || r.last < r.head.Seq || lag == nil || *lag > 0
	if busy || timeMoved || time.Since(r.tickedAt) >= idleFeedTick {
		r.ticked, r.tickedAt, r.passedOn = r.last, r.lookedAt, r.head.StreamTime
		r.status.looked(audit{}, r.head.SeenAt, max(r.head.Seq, r.last)-r.last)
		r.sink.Tick()
	}
}

func (r *feedReading) message(row *procedures.FeedRow, isUpdate bool) Stored {
	ready := &readyMessage{streamTime: row.StreamTime}
	keyless := row.Event.Keys[0] == nil && row.Event.Keys[1] == nil
	switch {
	// A keyless row was set aside when it came, so there is nothing to delete when it goes.
	case !row.Wanted, keyless && row.Event.Delete:
		ready.Ignored = true
	case isUpdate:
		ready.Event, ready.Ignored, ready.replaced = row.Event, true, true
	case keyless:
		event := r.join.Spec.Inputs[row.Event.Input].Event
		reason, role := catalog.NoKey, "key"
		if row.NullField == event.Time {
			reason, role = catalog.Invalid, "time"
		}
		ready.Rejection = &catalog.Rejection{
			Reason: reason, Event: event.Name, Field: row.NullField, Key: row.KeyJSON,
			Detail: fmt.Sprintf("the %s field %s is null", role, row.NullField),
		}
	case row.Event.Fields == nil && !row.Event.Delete:
		ready.Rejection = &catalog.Rejection{
			Reason: catalog.Invalid, Event: r.join.Spec.Inputs[row.Event.Input].Event.Name,
			Detail: fmt.Sprintf("the row takes more than %d MB, which is too much for a chain", catalog.MaxFeedRow>>20),
		}
	default:
		ready.Event = row.Event
	}
	return Stored{
		Message: catalog.Message{Body: row.Body}, Seq: row.Seq, StoredAt: row.At,
		// Where a write replaces rows by others, one batch should take both, or a join further down would see a gap.
		Backlog: r.head.Seq > row.Seq+backlogRows || row.Seq < r.updates.until, ready: ready,
	}
}

// eventKey gives an event's key as JSON, for its dead letter.
func eventKey(input catalog.Input, e procedures.Event) []byte {
	if input.Upstream.Join == "" {
		return decode.EventKey(input, e.Event)
	}
	// Only Postgres knows the types of a feed's fields, so the key is cut from the row's JSON.
	var fields map[string]json.RawMessage
	if json.Unmarshal(e.Message.Body, &fields) != nil {
		return nil
	}
	route := input.Routes[0]
	if e.Keys[0] == nil {
		route = input.Routes[1]
	}
	key := map[string]json.RawMessage{}
	for _, name := range route.Key {
		key[name] = fields[name]
	}
	text, _ := json.Marshal(key) // What was just parsed always marshals.
	return text
}

// feedEnd is the End of a feedLog: its last sequence and, if timers wait for that, its stream time.
type feedEnd struct {
	seq        uint64
	streamTime time.Time
}

func (l *feedLog) End(ctx context.Context) (End, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	heads, err := l.join.FeedHeads(ctx, l.spec().Upstream)
	if err != nil {
		return nil, err
	}
	head, err := l.headIn(heads)
	end := feedEnd{seq: head.Seq}
	if l.join.Spec.Timers {
		end.streamTime = head.StreamTime.Truncate(timeGrain)
	}
	return end, err
}

func (e feedEnd) Reached(_ context.Context, saved []catalog.Position) (bool, error) {
	return checkpoint(saved).Seq >= e.seq && allReach(saved, e.streamTime), nil
}
