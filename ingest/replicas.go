package ingest

import (
	"context"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/conn"
	"github.com/pgjoin/pgjoin/internal/model/catalog"
)

// maxPeerSilence is twice the time between a leader's heartbeats.
const maxPeerSilence = 2 * time.Second

// hasQuorum reports whether the stream's leader has lately heard from enough followers to store a message. Without
// them it answers for some seconds more, and dates messages that show up only after they have returned.
func hasQuorum(info *jetstream.StreamInfo) bool {
	if info.Cluster == nil {
		return true
	}
	heard := 0
	for _, peer := range info.Cluster.Replicas {
		if peer.Current && !peer.Offline && peer.Active < maxPeerSilence {
			heard++
		}
	}
	return heard >= info.Config.Replicas/2
}

// streak is a run of looks, with no long pause, that all found something in order. Its times are the server's.
type streak struct{ since, lookedAt time.Time }

// reachesBack adds a look, and reports whether the run had begun by a time.
func (s *streak) reachesBack(now time.Time, inOrder bool, to time.Time) bool {
	if !inOrder {
		*s = streak{}
		return false
	}
	if now.Sub(s.lookedAt) > maxPeerSilence {
		s.since = now
	}
	s.lookedAt = now
	return !to.Before(s.since)
}

// completeUntil gives the time before which the stream will date no further message, if that is known. A follower is
// heard from before it has caught up, so the quorum must have stood for the whole margin.
func (r *reading) completeUntil(info *jetstream.StreamInfo, behind bool) (at time.Time, known bool) {
	at, known = info.TimeStamp.Add(-r.margin), true
	if info.Config.Replicas > 1 {
		at = info.TimeStamp.Add(-r.replicatedMargin)
		known = r.quorum.reachesBack(info.TimeStamp, hasQuorum(info), at)
	}
	if !hasOrigins(info.Config) {
		// An edit may have taken the last origin away.
		r.auditor.HeldAt = time.Time{}
		r.showHold("")
		return at, known
	}
	copied, level := r.followOrigins(info, behind)
	return earlier(at, copied), known && level
}

// settledInfo gives a replicated stream's leader some time to reach a position that was read from another replica.
// Taking its delay for a rewind would apply messages twice.
func settledInfo(ctx context.Context, stream jetstream.Stream, at catalog.Position, patience time.Duration) (*jetstream.StreamInfo, error) {
	const pause = 100 * time.Millisecond
	for ; ; patience -= pause {
		info, err := streamInfo(ctx, stream)
		if err != nil {
			return nil, err
		}
		if info.Config.Replicas <= 1 || info.State.LastSeq >= at.Seq || storedAfter(conn.Began(info), at.StoredAt) || patience <= 0 {
			return info, nil
		}
		if !sleep(ctx, pause) {
			return nil, ctx.Err()
		}
	}
}
