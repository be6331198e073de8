package ingest

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/conn"
	"github.com/pgjoin/pgjoin/internal/model/catalog"
)

const heldPrefix = "stream time is held, so nothing expires: "

// copying is what a reading knows of how a mirror or a sourced stream keeps up with its origins.
type copying struct {
	level streak
	// before is the stream at the last look.
	before *jetstream.StreamInfo
	// lateUntil is the count of the session's messages that a hold must see committed.
	lateUntil uint64
}

// hasOrigins reports whether the stream copies other streams.
func hasOrigins(config jetstream.StreamConfig) bool {
	return config.Mirror != nil || len(config.Sources) > 0
}

// trouble says why the stream may lack messages that its origins have, or gives "". heardAt is when it had last heard
// from them all.
func (c *copying) trouble(info *jetstream.StreamInfo) (cause string, heardAt time.Time) {
	origins := info.Sources
	if info.Config.Mirror != nil {
		origins = []*jetstream.StreamSourceInfo{info.Mirror}
	}
	if len(origins) < len(info.Config.Sources) || slices.Contains(origins, nil) {
		return "has yet to reach its origin", info.State.LastTime
	}
	// A busy stream always has some lag. That is no trouble if it stores as much between two looks.
	pace, stale := uint64(math.MaxUint64), false
	if c.before != nil {
		pace = info.State.LastSeq - min(c.before.State.LastSeq, info.State.LastSeq)
		// NATS counts no lag for what is on its way, but the times of a mirror's messages show it.
		stale = info.Config.Mirror != nil && pace > 0 && c.before.TimeStamp.Sub(info.State.LastTime) > maxSilence
	}
	heardAt = info.TimeStamp
	// NATS lists sources in any order, and the cause should stay the same.
	slices.SortFunc(origins, func(a, b *jetstream.StreamSourceInfo) int { return cmp.Compare(a.Name, b.Name) })
	for _, origin := range origins {
		at := info.TimeStamp.Add(-origin.Active)
		if origin.Active < 0 {
			at = info.State.LastTime
		}
		heardAt = earlier(heardAt, at)
		switch {
		case origin.Active < 0 || origin.Active > maxSilence || origin.Error != nil:
			cause = "is cut off from its origin " + origin.Name
		case origin.Lag > pace || stale:
			cause = cmp.Or(cause, "lags behind its origin "+origin.Name)
		}
	}
	return cause, heardAt
}

// followOrigins gives the time up to which the stream has copied all that its origins stored, if that is known.
// One sign of life proves nothing, since NATS learns of a lag only from the messages that follow it. So the stream
// must have been level for a whole margin.
func (r *reading) followOrigins(info *jetstream.StreamInfo, unread uint64) (at time.Time, known bool) {
	cause, heardAt := r.copying.trouble(info)
	r.copying.before = info
	r.showHold(cause)
	at = heardAt.Add(-r.replicatedMargin)
	known = r.copying.level.reachesBack(info.TimeStamp, cause == "", at)

	// A sourced message is dated when it is copied, so a late one would itself expire its partner. Messages therefore
	// move no stream time until the late ones are committed: in one batch with later ones, they would.
	added, committed, _ := r.status.queues.progress()
	switch held := &r.auditor.HeldAt; {
	case cause != "" && held.IsZero() && info.Config.Mirror == nil:
		*held, r.copying.lateUntil = later(heardAt, conn.Began(info)), math.MaxUint64
	case !known:
		r.copying.lateUntil = math.MaxUint64
	default:
		if r.copying.lateUntil = min(r.copying.lateUntil, added+unread); committed >= r.copying.lateUntil {
			*held = time.Time{}
		}
	}
	return at, known && r.auditor.HeldAt.IsZero()
}

// showHold makes the cause the lane's error, though the lane goes on with the messages that it gets.
func (r *reading) showHold(cause string) {
	var text string
	if cause != "" {
		text = fmt.Sprintf("%sstream %s %s; see `nats stream info %[2]s`", heldPrefix, r.source.Stream, cause)
	}
	switch shown := r.status.current().LastError; {
	case text == shown, text == "" && !strings.HasPrefix(shown, heldPrefix):
		return
	case text == "":
		r.status.log.Info("the stream has caught up with its origin")
	default:
		r.status.log.Warn("the stream is behind its origin", "cause", text)
	}
	r.status.update(func(to *report) { to.LastError = text })
}

// awaitCopy fails while a restored or re-created mirror has yet to copy what the lane has read. Taking that for a
// rewind would apply those messages twice.
func (h history) awaitCopy(ctx context.Context, furthest catalog.Position) error {
	if h.info.Config.Mirror == nil || h.info.State.LastSeq >= furthest.Seq {
		return nil
	}
	last, err := h.lastStoredBy(ctx, furthest.StoredAt)
	if err != nil {
		return err
	}
	var old uint64
	if last != nil {
		old = last.Sequence
	}
	if newer, err := holdsAny(ctx, h.stream, []string{">"}, old, h.info.State.LastSeq); newer || err != nil {
		return err
	}
	return fmt.Errorf("mirror %s has yet to copy message %d, which the lane has read, or a newer one; see `nats stream info %[1]s`",
		h.info.Config.Name, furthest.Seq)
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
