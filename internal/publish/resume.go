package publish

import (
	"context"
	"fmt"
	"maps"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// A file's messages say how far it has come, so that the stream is the only record that is needed:
//
//	Nats-Msg-Id:   pgjoin.FINGERPRINT.ROUND.NUMBER
//	Pgjoin-Stored: THROUGH.FLOOR
//
// The id also lets NATS drop a record that a killed publisher still had on its way.
const (
	idPrefix     = "pgjoin."
	storedHeader = "Pgjoin-Stored"
)

// Mode says what Publish does about files that were sent before.
type Mode int

// The modes. None marks or resumes a pipe, which has no fingerprint until it has been read.
const (
	// Unmarked sends everything, with no headers to resume by.
	Unmarked Mode = iota
	// Resume sends the records that the streams lack.
	Resume
	// Again sends everything, so that Resume can finish it.
	Again
)

// bookmark is which of one file's records one stream has. Records are numbered from 1 within their file.
type bookmark struct {
	fingerprint string
	// round tells one sending of the file from another. It is the stream's last sequence before it began.
	round uint64
	// The stream has all its records up to number through. Any later ones lie after sequence floor.
	through, floor uint64
	// beyond holds the later ones that earlier attempts stored. They may have gaps, since NATS can refuse or lose
	// a message and still take those behind it.
	beyond map[uint64]bool
	// highest is the greatest number that earlier attempts stored, or 0 for none.
	highest uint64
}

func (b *bookmark) has(number uint64) bool { return number <= b.through || b.beyond[number] }

// header marks a record.
func (b *bookmark) header(number uint64) nats.Header {
	return nats.Header{
		jetstream.MsgIDHeader: {fmt.Sprintf("%s%s.%d.%d", idPrefix, b.fingerprint, b.round, number)},
		storedHeader:          {fmt.Sprintf("%d.%d", b.through, b.floor)},
	}
}

// acknowledged must be called in the order of sending, and not after a failure.
func (b *bookmark) acknowledged(number, seq uint64) {
	b.through = number
	if number > b.highest {
		b.floor = max(b.floor, seq)
	}
}

// bookmarks are a stream's, by fingerprint.
type bookmarks map[string]*bookmark

// findBookmarks reads the stream's headers from its end, until it knows how far each file came.
func findBookmarks(ctx context.Context, stream jetstream.Stream, fingerprints []string, mode Mode, searched func(int64)) (bookmarks, error) {
	info, err := stream.Info(ctx)
	if err != nil {
		return nil, err
	}
	all := bookmarks{}
	for _, fingerprint := range fingerprints {
		all[fingerprint] = &bookmark{fingerprint: fingerprint, round: info.State.LastSeq, floor: info.State.LastSeq}
	}
	if mode == Again || info.State.Msgs == 0 {
		return all, nil
	}
	if info.Config.Retention != jetstream.LimitsPolicy {
		return nil, fmt.Errorf("it has %s retention, and so forgets what was read", info.Config.Retention)
	}

	var count int64
	span := uint64(2 * windowMessages)
	for last := info.State.LastSeq; last >= info.State.FirstSeq && !all.complete(last); span *= 4 {
		first := last - min(span, last-info.State.FirstSeq+1) + 1
		err := readHeaders(ctx, stream, first, last, func(header nats.Header) {
			all.read(header)
			count++
			searched(count)
		})
		if err != nil {
			return nil, err
		}
		last = first - 1
	}
	return all, nil
}

// complete reports whether the messages up to sequence unread can add nothing.
func (all bookmarks) complete(unread uint64) bool {
	for _, b := range all {
		if b.highest == 0 || b.floor < unread {
			return unread == 0
		}
	}
	return true
}

// read takes in a message's marks, in any order. It passes over other publishers' messages.
func (all bookmarks) read(header nats.Header) {
	id, ours := strings.CutPrefix(header.Get(jetstream.MsgIDHeader), idPrefix)
	fingerprint, id, _ := strings.Cut(id, ".")
	b := all[fingerprint]
	if !ours || b == nil {
		return
	}
	round, number, idOK := pair(id)
	through, floor, storedOK := pair(header.Get(storedHeader))
	switch {
	case !idOK || !storedOK || b.highest > 0 && round < b.round:
		return
	case b.highest == 0 || round > b.round:
		*b = bookmark{fingerprint: fingerprint, round: round, through: through, floor: floor, beyond: map[uint64]bool{}}
	case through > b.through:
		b.through, b.floor = through, floor
	}
	b.highest = max(b.highest, number)
	if number > b.through {
		b.beyond[number] = true
	}
	// No more than a window of records is ever unacknowledged, so this leaves few.
	if len(b.beyond) > 4*windowMessages {
		maps.DeleteFunc(b.beyond, func(n uint64, _ bool) bool { return n <= b.through })
	}
}

func pair(text string) (a, b uint64, ok bool) {
	left, right, _ := strings.Cut(text, ".")
	a, errA := strconv.ParseUint(left, 10, 64)
	b, errB := strconv.ParseUint(right, 10, 64)
	return a, b, errA == nil && errB == nil
}
