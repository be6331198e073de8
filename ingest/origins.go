package ingest

import (
	"cmp"
	"context"
	"fmt"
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
	// inTouch is the run of looks at which it had heard from them all, and level of those at which it also kept pace.
	inTouch, level streak
	// before is the stream at the last look.
	before *jetstream.StreamInfo
	// next is the hold's next step, or nil.
	next *holdStep
}

// holdStep moves a hold to a time, once all that the origins had stored by then is committed. That ends at a sequence.
type holdStep struct {
	to  time.Time
	seq uint64
	// lifts says that the stream has been level, so that the hold ends.
	lifts bool
}

// hasOrigins reports whether the stream copies other streams.
func hasOrigins(config jetstream.StreamConfig) bool {
	return config.Mirror != nil || len(config.Sources) > 0
}

// originsOf has a nil for each origin that the stream has yet to reach.
func originsOf(info *jetstream.StreamInfo) []*jetstream.StreamSourceInfo {
	if info.Config.Mirror != nil {
		return []*jetstream.StreamSourceInfo{info.Mirror}
	}
	// NATS lists sources in any order, and a cause that names one should stay the same.
	origins := slices.SortedFunc(slices.Values(info.Sources), func(a, b *jetstream.StreamSourceInfo) int { return cmp.Compare(a.Name, b.Name) })
	return append(origins, make([]*jetstream.StreamSourceInfo, max(len(info.Config.Sources)-len(origins), 0))...)
}

// cutOff says which origin the stream has not heard from lately, or gives "". heardAt is when it had last heard from them all.
func cutOff(info *jetstream.StreamInfo) (cause string, heardAt time.Time) {
	heardAt = info.TimeStamp
	for _, origin := range originsOf(info) {
		if origin == nil {
			return "has yet to reach its origin", info.State.LastTime
		}
		at := info.TimeStamp.Add(-origin.Active)
		if origin.Active < 0 {
			at = info.State.LastTime
		}
		heardAt = earlier(heardAt, at)
		if origin.Active < 0 || origin.Active > maxSilence || origin.Error != nil {
			cause = "is cut off from its origin " + origin.Name
		}
	}
	return cause, heardAt
}

// lagging says which origin the stream does not keep pace with, or gives "". It must have reached them all.
func (c *copying) lagging(info *jetstream.StreamInfo) string {
	if c.before == nil {
		return ""
	}
	// A busy stream always has some lag. That is no trouble if it stores as much between two looks.
	pace := info.State.LastSeq - min(c.before.State.LastSeq, info.State.LastSeq)
	// NATS counts no lag for what is on its way, but the times of a mirror's messages show it.
	stale := info.Config.Mirror != nil && pace > 0 && c.before.TimeStamp.Sub(info.State.LastTime) > maxSilence
	for _, origin := range originsOf(info) {
		if origin.Lag > pace || stale {
			return "lags behind its origin " + origin.Name
		}
	}
	return ""
}

// followOrigins gives the time up to which the stream has copied all that its origins stored, if that is known.
// One sign of life proves nothing, since NATS learns of a lag only from the messages that follow it. So the stream
// must have been in touch for a whole margin.
func (r *reading) followOrigins(info *jetstream.StreamInfo, behind bool) (at time.Time, known bool) {
	c, held := &r.copying, &r.auditor.HeldAt
	cause, heardAt := cutOff(info)
	at = heardAt.Add(-r.replicatedMargin)
	inTouch := c.inTouch.reachesBack(info.TimeStamp, cause == "", at)
	if cause == "" {
		cause = c.lagging(info)
	}
	level := c.level.reachesBack(info.TimeStamp, cause == "", at)
	c.before = info
	r.showHold(cause)

	// A sourced message is dated when it is copied, so a late one would itself expire its partner. Messages therefore
	// move no stream time until the late ones are committed: in one batch with later ones, they would.
	if cause != "" && held.IsZero() && info.Config.Mirror == nil {
		*held = later(heardAt, conn.Began(info))
	}
	if held.IsZero() {
		return at, level
	}
	if !inTouch {
		c.next = nil
		return at, false
	}
	r.stepHold(info, holdStep{to: at, lifts: level}, behind)
	if held.IsZero() {
		return at, true
	}
	return earlier(at, *held), true
}

// stepHold lets a hold follow the copying, so that a stream which is never level for long still has its time pass.
func (r *reading) stepHold(info *jetstream.StreamInfo, now holdStep, behind bool) {
	now.seq = info.State.LastSeq
	for _, origin := range info.Sources {
		now.seq += origin.Lag
	}
	step := cmp.Or(r.copying.next, &now)
	// An origin may have dropped what it owed, and the last messages may be another lane's.
	step.seq, step.lifts = min(step.seq, now.seq), step.lifts && now.lifts
	if !behind && step.seq <= info.State.LastSeq {
		step.seq = min(step.seq, r.last)
	}
	if r.copying.next = step; r.status.queues.leastCommitted() < step.seq {
		return
	}
	r.copying.next, r.auditor.HeldAt = nil, later(r.auditor.HeldAt, step.to)
	if step.lifts {
		r.auditor.HeldAt = time.Time{}
	}
}

// showHold makes the cause the lane's error, though the lane goes on with the messages that it gets.
func (r *reading) showHold(cause string) {
	var text string
	if cause != "" {
		text = fmt.Sprintf("%sstream %s %s; see `nats stream info %[2]s`", heldPrefix, r.source.Stream, cause)
	}
	switch shown := r.status.current().LastError; {
	// An error that stops the lane matters more.
	case text == shown, shown != "" && !strings.HasPrefix(shown, heldPrefix):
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
