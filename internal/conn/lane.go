package conn

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// Lane picks one lane's messages from a stream.
//
// The stream may hold messages that its transform did not mark, and every lane of a split source reads all of those.
// Lane 0 keeps the ones from before the transform, whose token need not be a key. Of the rest, a lane keeps the ones
// that the transform would have given it.
type Lane struct {
	// Filters match every message that may be the lane's.
	Filters []string
	// UnfilteredTo is the sequence up to which a consumer should have no filter. Unmarked subjects may hold keys, and
	// under several filters the server searches all the subjects of a storage block for each message.
	UnfilteredTo uint64
	// SplitAfter is the last sequence that is known to be older than a split source's transform.
	SplitAfter uint64

	// published is nil if the filters say it all.
	published []string
	split     definition.Split
	number    int
}

// FindLane looks at what the stream holds. The answer stands until the stream's subject transform changes.
func FindLane(ctx context.Context, stream jetstream.Stream, source definition.Source, spec catalog.Lane) (Lane, error) {
	info := stream.CachedInfo()
	// This makes the client ask the leader, and not a replica that may be behind.
	info.Config.AllowDirect = false
	first, err := stream.GetMsg(ctx, 1, jetstream.WithGetMsgSubject(definition.LanePrefix+".>"))
	if err != nil && !errors.Is(err, jetstream.ErrMsgNotFound) {
		return Lane{}, fmt.Errorf("look for marked messages in stream %s: %w", info.Config.Name, err)
	}
	switch anyMarked := err == nil; {
	case source.Split.Count > 0:
		lane := Lane{
			Filters: slices.Concat(spec.Subjects, source.Subjects), UnfilteredTo: info.State.LastSeq,
			published: source.Subjects, split: source.Split, number: spec.Partition,
		}
		if anyMarked {
			lane.UnfilteredTo = first.Sequence - 1
		}
		if lane.UnfilteredTo >= max(info.State.FirstSeq, 1) {
			lane.SplitAfter, err = lastUnmapped(ctx, stream, source, lane.UnfilteredTo)
			return lane, err
		}
		return lane, nil
	case anyMarked:
		filters := slices.Concat(spec.Subjects, definition.Marked("*", spec.Subjects))
		return Lane{Filters: filters, UnfilteredTo: math.MaxUint64, published: spec.Subjects}, nil
	}
	return Lane{Filters: spec.Subjects}, nil
}

// lastUnmapped finds the last message that the transform would have marked, or gives upTo if that is less. Lanes must
// agree on this whenever they look, so the end of a stream that has no marked message yet would not do.
func lastUnmapped(ctx context.Context, stream jetstream.Stream, source definition.Source, upTo uint64) (uint64, error) {
	last, err := stream.GetLastMsgForSubject(ctx, source.Mapping().From)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return 0, nil
	} else if err != nil {
		return 0, fmt.Errorf("look for unmarked messages in stream %s: %w", source.Stream, err)
	}
	return min(last.Sequence, upTo), nil
}

// FiltersAfter gives the filters for a consumer that starts after a sequence.
func (l Lane) FiltersAfter(seq uint64) []string {
	if seq < l.UnfilteredTo {
		return nil
	}
	return l.Filters
}

// TakeAt gives a stored subject without its mark, and whether the message at that sequence is this lane's.
func (l Lane) TakeAt(stored string, seq uint64) (subject string, own bool) {
	if l.published == nil {
		return stored, true
	}
	var bucket int
	subject, marked := strings.CutPrefix(stored, definition.LanePrefix+".")
	if marked {
		var text string
		text, subject, _ = strings.Cut(subject, ".")
		bucket, _ = strconv.Atoi(text)
	} else if l.split.Count > 0 && seq > l.SplitAfter {
		bucket = BucketOf(subject, l.split.Token)
	}
	return subject, bucket%max(l.split.Count, 1) == l.number && overlap(l.published, []string{subject})
}

// BucketOf works out what NATS's partition() makes of a token. A subject too short to have it is in bucket 0.
func BucketOf(subject string, token int) int {
	tokens := strings.Split(subject, ".")
	if len(tokens) < token {
		return 0
	}
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(tokens[token-1]))
	return int(hash.Sum32() % definition.Buckets)
}

func overlap(some, others []string) bool {
	return slices.ContainsFunc(some, func(a string) bool {
		return slices.ContainsFunc(others, func(b string) bool { return definition.Overlaps(a, b) })
	})
}
