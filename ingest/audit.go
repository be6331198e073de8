package ingest

import (
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
)

// audit is what a lane remembers of its stream beyond the positions. It is stored as JSON with the lease, so it
// may be a little older or newer than they are.
type audit struct {
	Epoch int `json:"epoch"`
	// Created is when this epoch's stream last said that it was created, and CreatedBefore the same of the last epoch's.
	Created       time.Time `json:"created,omitzero"`
	CreatedBefore time.Time `json:"created_before,omitzero"`
	// Head is the stream's last sequence at the last look, and HeadTime when that message was stored.
	Head     uint64    `json:"head"`
	HeadTime time.Time `json:"head_time"`
	Deleted  int       `json:"deleted"`
	// First is the stream's first sequence at the last look, and FirstTime when that message was stored, if it had one.
	First     uint64    `json:"first"`
	FirstTime time.Time `json:"first_time,omitzero"`
	// Started is false until the lane's first look. What the stream dropped before that was never the lane's.
	Started bool `json:"started"`
	// Losses up to Counted have been reported.
	Counted uint64 `json:"counted"`
	// The stream had nothing for the lane after EmptyFrom, up to EmptyTo.
	EmptyFrom uint64 `json:"empty_from"`
	EmptyTo   uint64 `json:"empty_to"`
	// HeldAt is where stream time waits for a sourced stream's late copies, or zero.
	HeldAt time.Time `json:"held_at,omitzero"`
}

// createdIn gives the creation time of an epoch's stream, or zero if that is not known.
func (a audit) createdIn(epoch int) time.Time {
	switch epoch {
	case a.Epoch:
		return a.Created
	case a.Epoch - 1:
		return a.CreatedBefore
	}
	return time.Time{}
}

// settled is the sequence up to which nothing more can be lost to partitions that have all passed seq.
func (a audit) settled(seq uint64) uint64 {
	if seq >= a.EmptyFrom {
		seq = max(seq, a.EmptyTo)
	}
	return max(seq, a.Counted)
}

// auditor finds the messages that a stream discarded before the lane read them, which a consumer skips silently.
type auditor struct {
	audit
	// exact is set when the lane takes the whole stream, so that every gap in the sequence is a loss.
	exact bool
	// passed is the last sequence that was delivered or otherwise accounted for.
	passed uint64
	// passedBefore is what passed was at the last look.
	passedBefore uint64
	// skipped counts the sequences missed since the last look, the first of them being skippedFrom.
	skipped, skippedFrom uint64
	// wasBehind says that the lane had unread messages at the last look, or was not being read.
	wasBehind bool
}

func newAuditor(remembered audit, from catalog.Position, info *jetstream.StreamInfo, exact bool) *auditor {
	a := &auditor{audit: remembered, exact: exact, wasBehind: true}
	if !a.Started || a.Epoch != from.Epoch {
		a.audit = audit{Epoch: from.Epoch, Started: true, Deleted: info.State.NumDeleted}
		if !remembered.Started && from.Epoch == 0 && from.Seq == 0 {
			a.Counted = max(info.State.FirstSeq, 1) - 1
		}
	}
	a.Created = info.Created
	a.passed = a.settled(from.Seq)
	a.passedBefore = a.passed
	a.skipTo(max(info.State.FirstSeq, 1) - 1)
	return a
}

func (a *auditor) delivered(seq uint64) {
	a.skipTo(seq - 1)
	a.passed = max(a.passed, seq)
}

func (a *auditor) skipTo(seq uint64) {
	if seq <= a.passed {
		return
	}
	if a.skipped == 0 {
		a.skippedFrom = a.passed + 1
	}
	a.skipped += seq - a.passed
	a.passed = seq
}

// look returns how many messages were lost since the last look. last is the last sequence delivered.
func (a *auditor) look(state jetstream.StreamState, last uint64, caughtUp bool) (lost uint64) {
	if caughtUp {
		a.skipTo(state.LastSeq)
		a.EmptyFrom, a.EmptyTo = last, state.LastSeq
	}
	if a.exact {
		lost = a.skipped
	} else {
		// Under a filter gaps are usual. They are suspect where the stream has dropped its start, or has dropped
		// messages from its middle while the lane was behind.
		if a.skipped > 0 && state.FirstSeq > a.skippedFrom {
			lost = min(a.skipped, state.FirstSeq-a.skippedFrom)
		}
		if a.wasBehind {
			unseen := a.skipped - lost + max(state.LastSeq, a.passed) - a.passed
			lost += min(a.newHoles(state), unseen)
		}
	}
	if lost > 0 {
		a.Counted = a.passed
	}
	a.Head, a.HeadTime, a.Deleted = state.LastSeq, state.LastTime, state.NumDeleted
	a.First, a.FirstTime, a.passedBefore = state.FirstSeq, time.Time{}, a.passed
	if state.Msgs > 0 {
		a.FirstTime = state.FirstTime
	}
	a.skipped, a.wasBehind = 0, !caughtUp
	return lost
}

// lookedTo is the last sequence that the last look may have counted as lost.
func (a *auditor) lookedTo() uint64 {
	if a.exact {
		return a.passed
	}
	return a.Head
}

// needsHoles reports whether look would gain from the list of the sequences deleted from the stream's middle.
func (a *auditor) needsHoles(state jetstream.StreamState) bool {
	const longestList = 100_000
	changed := state.NumDeleted != a.Deleted || state.FirstSeq != a.First
	return !a.exact && a.wasBehind && changed && state.NumDeleted > 0 && state.NumDeleted <= longestList
}

// newHoles bounds the unread messages that were deleted from the stream's middle since the last look.
func (a *auditor) newHoles(state jetstream.StreamState) uint64 {
	rise := uint64(max(state.NumDeleted-a.Deleted, 0))
	if len(state.Deleted) == 0 {
		return rise
	}
	var unread, pastHead uint64
	for _, seq := range state.Deleted {
		if seq > a.passedBefore {
			unread++
		}
		if a.Head > 0 && seq > a.Head {
			pastHead++
		}
	}
	// Old holes leave the count as the stream's start passes them, which can hide new ones from the rise.
	return min(unread, max(rise, pastHead))
}

func (a *auditor) describe(stream string, lost uint64) string {
	const remedy = "; they were purged, deleted or dropped by its limits. Publish them again, and keep messages for longer"
	if a.exact {
		return fmt.Sprintf("stream %s discarded %d unread messages"+remedy, stream, lost)
	}
	return fmt.Sprintf("stream %s discarded up to %d messages that this lane may not have read"+remedy, stream, lost)
}

// describeReset cannot give the whole loss: nothing tells what the old stream took in after the lane's last look.
func describeReset(stream string, epoch int, lost uint64) string {
	text := fmt.Sprintf("stream %s was re-created or rewound, and is now read as epoch %d; ", stream, epoch)
	if lost == 0 {
		return text + "the lane had read all that it last saw there, but any messages stored after that are lost"
	}
	return text + fmt.Sprintf("up to %d unread messages were last seen in it, and they and any stored after them are lost", lost)
}
