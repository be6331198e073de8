package ingest

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/decode"
)

// Stored is a message at its place in a log.
type Stored struct {
	catalog.Message
	Seq      uint64
	StoredAt time.Time
	// Backlog says that many more messages are ready, so that it pays to wait for full batches.
	Backlog bool
	// foreign marks another lane's message, which only moves the position.
	foreign bool
	// heldAt, unless zero, is as far as the message may take its lane's stream time.
	heldAt time.Time
	// memo is set on a message that several lanes decode.
	memo *decode.Memo
	// decoded has a result for each element of a message that has been loaded.
	decoded []decode.Result
	// ready is set on a row of a feed, which needs no decoding.
	ready *readyMessage
}

type readyMessage struct {
	decode.Result
	// streamTime is how far the row takes its lane, which may be less far than its StoredAt.
	streamTime time.Time
	// replaced marks an event that is ignored only because an update of its row follows.
	replaced bool
}

func (s Stored) streamTime() time.Time {
	if s.ready != nil {
		return s.ready.streamTime
	}
	if !s.heldAt.IsZero() {
		return earlier(s.StoredAt, s.heldAt)
	}
	return s.StoredAt
}

// Log is the ordered messages of one lane.
type Log interface {
	// Read gives sink every message after the least of the partitions' saved positions, until ctx ends or it fails.
	// If the positions are not places in this log, it delivers nothing and returns a *MovedError.
	Read(ctx context.Context, saved []catalog.Position, sink Sink) error
	// End notes what the log holds now.
	End(ctx context.Context) (End, error)
}

// End is where a log ended at some moment.
type End interface {
	// Reached reports whether partitions at these positions have had all that came before the end.
	Reached(ctx context.Context, saved []catalog.Position) (bool, error)
}

// Sink takes a log's messages. It is for one goroutine, and no method waits for a batch.
type Sink interface {
	// Add takes the next message. It reports whether Flush must be called before another is added.
	Add(Stored) (flush bool)
	// Flush passes on what was added. Call it before waiting for more.
	Flush()
	// Full is nil while there is room. Otherwise add nothing, and ask again once it can be received from.
	Full() <-chan struct{}
	// CaughtUp says that every message stored up to a time has been added.
	CaughtUp(at time.Time)
	// Tick flushes and has every partition save the lane's position. A log calls it at a steady rate.
	Tick()
}

// MovedError says that a log was re-created or rewound, and where each partition goes on in the new epoch.
type MovedError struct{ Positions []catalog.Position }

func (*MovedError) Error() string { return "the stream was re-created or rewound" }

// permanentError is a fault that only an operator can fix. A worker keeps trying, but Drain gives up.
type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

func comparePositions(a, b catalog.Position) int {
	return cmp.Or(cmp.Compare(a.Epoch, b.Epoch), a.Reached().Compare(b.Reached()), a.StreamTime.Compare(b.StreamTime),
		slices.Compare(a.Clocks[:], b.Clocks[:]))
}

// checkpoint is the position that every partition has passed.
func checkpoint(saved []catalog.Position) catalog.Position {
	return slices.MinFunc(saved, comparePositions)
}

// allReach reports whether every partition's stream time has come to a time.
func allReach(saved []catalog.Position, at time.Time) bool {
	return !slices.ContainsFunc(saved, func(p catalog.Position) bool { return storedAfter(at, p.StreamTime) })
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
