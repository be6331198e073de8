package ingest

import (
	"context"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/conn"
	"github.com/pgjoin/pgjoin/internal/model/catalog"
)

// history compares saved positions with the messages that a stream holds now.
type history struct {
	stream jetstream.Stream
	info   *jetstream.StreamInfo
	known  audit
}

// backdated reports whether the stream is another than the one read in an epoch, although it says that it was created
// by a time of that epoch. Its server's clock may be behind, but its Created may also have moved, as conn.Began tells.
// So a new Created counts only along with other evidence.
func (h history) backdated(epoch int, at time.Time) bool {
	info, created := h.info, h.known.createdIn(epoch)
	if created.IsZero() || created.Equal(info.Created) || storedAfter(info.Created, at) || conn.Began(info).Before(info.Created) {
		return false
	}
	otherStart := !h.known.FirstTime.IsZero() && info.State.Msgs > 0 &&
		info.State.FirstSeq <= h.known.First && storedAfter(info.State.FirstTime, h.known.FirstTime)
	return otherStart || storedAfter(at, info.TimeStamp)
}

// oldUntil gives the time up to which the stream's messages may be those that an epoch had stored by a time. What a
// re-created stream stored itself is new even if its server's clock is behind; what a mirror copied keeps its time.
func (h history) oldUntil(epoch int, at time.Time) time.Time {
	if h.backdated(epoch, at) {
		return h.info.Created.Add(-time.Microsecond)
	}
	return at
}

// relocate returns nil if every position is a place in the stream, and otherwise the positions of a new epoch.
// Partitions enter an epoch one by one, so it also completes a change that was cut short.
func (h history) relocate(ctx context.Context, saved []catalog.Position) ([]catalog.Position, error) {
	newest := slices.MaxFunc(saved, comparePositions).Epoch
	epoch := newest
	holds := make([]bool, len(saved))
	for i, at := range saved {
		var err error
		if i > 0 && at.Seq == saved[i-1].Seq && at.StoredAt.Equal(saved[i-1].StoredAt) {
			holds[i] = holds[i-1]
		} else if holds[i], err = h.holds(ctx, at, saved); err != nil {
			return nil, err
		}
		if !holds[i] && at.Epoch == newest {
			epoch = newest + 1
		}
	}
	if checkpoint(saved).Epoch == epoch {
		return nil, nil
	}

	moved := slices.Clone(saved)
	for i := range moved {
		at := &moved[i]
		at.Epoch = epoch
		if holds[i] {
			continue
		}
		at.StoredAt = h.oldUntil(saved[i].Epoch, at.StoredAt)
		last, err := h.lastStoredBy(ctx, at.StoredAt)
		if err != nil {
			return nil, err
		}
		at.Seq, at.Within = 0, catalog.Place{}
		if last != nil {
			at.Seq, at.StoredAt = last.Sequence, last.Time
		}
	}
	return moved, nil
}

// holds reports whether a position's sequence still means the message that it meant.
func (h history) holds(ctx context.Context, at catalog.Position, saved []catalog.Position) (bool, error) {
	state := h.info.State
	if at.Seq == 0 {
		// Its stored time, if it has one, is that of the last message of an earlier epoch.
		return at.StoredAt.IsZero() || state.Msgs == 0 || storedAfter(state.FirstTime, at.StoredAt), nil
	}
	if at.Seq > state.LastSeq {
		return false, nil
	}
	msg, err := messageFrom(ctx, h.stream, at.Seq, ">")
	if err != nil {
		return false, err
	}
	if msg != nil && msg.Sequence == at.Seq {
		return msg.Time.UnixMicro() == at.StoredAt.UnixMicro(), nil
	}
	switch {
	case h.backdated(at.Epoch, at.StoredAt):
		return false, nil
	case state.Msgs > 0 && state.FirstSeq < at.Seq:
		// The message is gone. It was this stream's unless a message before it is younger.
		return !storedAfter(state.FirstTime, at.StoredAt), nil
	}
	return h.continues(at.Epoch, saved), nil
}

// continues reports whether a stream that has dropped all up to a position is the one that was read in its epoch.
func (h history) continues(epoch int, saved []catalog.Position) bool {
	info := h.info
	// A stream with messages from before its Created says nothing by it.
	if h.known.createdIn(epoch).Equal(info.Created) || conn.Began(info).Before(info.Created) {
		return true
	}
	// The epoch's stream was still there at seenAt, and had come as far as head.
	var head uint64
	var seenAt time.Time
	if h.known.Epoch == epoch {
		head, seenAt = h.known.Head, h.known.HeadTime
	}
	for _, at := range saved {
		if at.Epoch == epoch {
			head, seenAt = max(head, at.Seq), later(seenAt, later(at.StoredAt, at.StreamTime))
		}
	}
	// Only by chance would a new stream start just where the old one ended.
	return !storedAfter(info.Created, seenAt) || info.State.Msgs > 0 && info.State.FirstSeq == head+1
}

// lastStoredBy finds the last message stored at or before a time, or nil.
func (h history) lastStoredBy(ctx context.Context, at time.Time) (last *jetstream.RawStreamMsg, err error) {
	for low, high := max(h.info.State.FirstSeq, 1), h.info.State.LastSeq; low <= high; {
		middle := low + (high-low)/2
		msg, err := messageFrom(ctx, h.stream, middle, ">")
		if err != nil {
			return nil, err
		}
		if msg == nil || storedAfter(msg.Time, at) {
			high = middle - 1
		} else {
			last, low = msg, msg.Sequence+1
		}
	}
	return last, nil
}

// storedAfter compares at the precision that Postgres keeps.
func storedAfter(a, b time.Time) bool { return a.UnixMicro() > b.UnixMicro() }
