package ingest

import (
	"context"
	"time"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/decode"
	"github.com/pgjoin/pgjoin/procedures"
)

// quiet is what `quiet_after` remembers. Its stream times are in Unix microseconds, and zero until they are known.
type quiet struct {
	// since is when each input's silence began.
	since [2]int64
	// newest is the join's greatest event time, and newestAt when that event arrived.
	newest, newestAt int64
}

func quietOf(p catalog.Position) quiet {
	return quiet{since: [2]int64{p.Quiet[0], p.Quiet[1]}, newest: p.Quiet[2], newestAt: p.Quiet[3]}
}

func (q quiet) saveIn(p *catalog.Position) {
	p.Quiet = [4]int64{q.since[0], q.since[1], q.newest, q.newestAt}
}

// begin starts the silence of the inputs that have had no event.
func (q *quiet) begin(at int64) {
	for i, since := range q.since {
		if since == 0 {
			q.since[i] = at
		}
	}
}

func (q *quiet) see(eventTime, at int64) {
	if at != 0 && (q.newestAt == 0 || eventTime > q.newest) {
		q.newest, q.newestAt = eventTime, at
	}
}

// clocks keeps a lane's event time. All its state is in the position, so that a reader can start from any saved one.
type clocks struct {
	catalog.Clock
	inputs []catalog.Input
	// carried are the inputs that the lane can carry.
	carried []int
}

// future gives the rejection of an event that is dated too far past its arrival, or nil.
func (c *clocks) future(e catalog.Event, at time.Time) *catalog.Rejection {
	return decode.Future(&c.Clock, c.inputs, e, at)
}

// hear takes in the message that p stands at, and its date. e is nil unless that is an event.
func (c *clocks) hear(p *catalog.Position, e *catalog.Event, at time.Time) {
	if e != nil && e.HasTime {
		p.Clocks[e.Input] = max(p.Clocks[e.Input], e.Time)
	}
	if c.QuietAfter == nil {
		return
	}
	// Stream time may be held behind the message, and its later jump must not pass for a silence.
	q, now := quietOf(*p), at.UnixMicro()
	q.begin(now)
	if e != nil {
		q.since[e.Input] = now
		if e.HasTime {
			q.see(e.Time, now)
		}
	}
	q.saveIn(p)
}

// idle moves the clocks of the inputs that are quiet at p's stream time. elsewhere is what other readers have seen.
func (c *clocks) idle(p *catalog.Position, elsewhere quiet) {
	if c.QuietAfter == nil || p.StreamTime.IsZero() {
		return
	}
	q, now, wait := quietOf(*p), p.StreamTime.UnixMicro(), c.QuietAfter.Microseconds()
	q.see(elsewhere.newest, elsewhere.newestAt)
	if q.newestAt == 0 {
		return
	}
	// A lane without any message is silent from when another had one.
	q.begin(min(q.newestAt, now))
	q.saveIn(p)
	for _, input := range c.carried {
		if now-q.since[input] >= wait {
			p.Clocks[input] = max(p.Clocks[input], q.newest+(now-q.newestAt)-wait)
		}
	}
}

// needsOtherLanes reports whether a lane's clocks depend on what the join's other lanes have read.
func needsOtherLanes(spec catalog.Spec) bool {
	return spec.Clock != nil && spec.Clock.QuietAfter != nil && len(spec.Lanes) > 1
}

// passSilence moves a router that no lane is running to a time, up to which its log has no more messages.
func (r *router) passSilence(ctx context.Context, join *procedures.Join, lane int, until time.Time) error {
	if needsOtherLanes(join.Spec) {
		if err := r.consultOtherLanes(ctx, join, lane); err != nil {
			return err
		}
	}
	r.caughtUp(until)
	return nil
}

// consultOtherLanes tells the router the newest event time that they have saved. Any goroutine may call it.
func (r *router) consultOtherLanes(ctx context.Context, join *procedures.Join, lane int) error {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	memories, err := join.QuietElsewhere(ctx, lane)
	if err != nil {
		return err
	}
	var all quiet
	for _, memory := range memories {
		q := quietOf(catalog.Position{Quiet: memory})
		all.see(q.newest, q.newestAt)
	}
	r.elsewhere.Store(&all)
	return nil
}
