package ingest

import (
	"context"
	"slices"
	"time"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/procedures"
)

// manualLog is a Log whose stream time comes from Config.Clock.
type manualLog struct {
	Log
	join *procedures.Join
	lane int
	now  func() time.Time
}

// isFeed says that the log's times are its upstream's, which has them from the clock already.
func (m manualLog) isFeed() bool { return m.join.Spec.Lanes[m.lane].Upstream != "" }

func (m manualLog) Read(ctx context.Context, saved []catalog.Position, sink Sink) error {
	return m.Log.Read(ctx, saved, manualSink{sink, m})
}

type manualSink struct {
	Sink
	log manualLog
}

func (s manualSink) Add(msg Stored) bool {
	if !s.log.isFeed() {
		msg.StoredAt = s.log.now()
	}
	return s.Sink.Add(msg)
}

// CaughtUp ticks at once, which costs nothing in the partitions that are level.
func (s manualSink) CaughtUp(at time.Time) {
	if !s.log.isFeed() {
		at = s.log.now()
	}
	s.Sink.CaughtUp(at)
	s.Tick()
}

// manualEnd also waits for the clock's time, whether or not the join has timers.
type manualEnd struct {
	End
	log manualLog
	at  time.Time
}

func (m manualLog) End(ctx context.Context) (End, error) {
	end, err := m.Log.End(ctx)
	return manualEnd{end, m, m.now()}, err
}

func (e manualEnd) Reached(ctx context.Context, saved []catalog.Position) (bool, error) {
	// The log's own end may wait for its server's time, which the clock need never reach.
	timeless := slices.Clone(saved)
	for i := range timeless {
		timeless[i].StreamTime = later(e.at, time.Now().AddDate(1, 0, 0))
	}
	if reached, err := e.End.Reached(ctx, timeless); !reached || !allReach(saved, e.at) {
		return false, err
	}
	if !needsOtherLanes(e.log.join.Spec) {
		return true, nil
	}
	// A quiet lane's clocks follow the events of the other lanes.
	r, err := routerAt(ctx, e.log.join, e.log.lane, saved, e.at)
	return err == nil && r.at.Clocks == checkpoint(saved).Clocks, err
}

// routerAt gives a lane's router as it would stand after a silence up to a time.
func routerAt(ctx context.Context, join *procedures.Join, lane int, saved []catalog.Position, at time.Time) (*router, error) {
	r, err := newRouter(join, lane, saved)
	if err != nil {
		return nil, err
	}
	return r, r.passSilence(ctx, join, lane, at)
}
