package rebuild

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/conn"
	"github.com/pgjoin/pgjoin/internal/model/definition"
)

//go:embed losses.sql
var lossesSQL string

//go:embed new_losses.sql
var newLossesSQL string

//go:embed positions.sql
var positionsSQL string

// position is a row of positions.sql.
type position struct {
	Seq      uint64
	StoredAt time.Time
}

// checkStreams fails if the successor cannot be given what it needs of its streams, and notes where those end.
func (r *rebuilding) checkStreams(ctx context.Context) error {
	// This comes first, because finding a stream creates one that is missing.
	if err := r.refuseLoss(ctx, r.losses); err != nil {
		return err
	}
	for _, source := range r.next.Spec.Sources {
		stream, err := conn.FindStream(ctx, r.JetStream, source, source.Mapping())
		if err == nil {
			// This comes before any advice to edit the stream, which would stop the live join.
			err = r.refuseErased(ctx, stream, source)
		}
		if err == nil {
			// This also refuses a stream that is still split for a source that no longer is.
			err = conn.CheckMapping(stream.CachedInfo().Config, source)
		}
		if err != nil {
			return err
		}
		if last := stream.CachedInfo().State.LastTime; last.After(r.end) {
			r.end = last
		}
	}
	if r.seeded {
		return nil
	}
	past, err := r.live.Past(ctx)
	if past.Erased {
		fmt.Fprintf(r.Meter, "warning: rows have been erased from %s, and come back if their messages are still in the stream; "+
			"run `pgjoin erase` again afterwards\n", r.Join)
	}
	return cmp.Or(err, r.refuseLoss(ctx, r.gaps))
}

// gaps lists all that the successor's streams no longer hold, but for the messages that an erasure has deleted.
func (r *rebuilding) gaps(ctx context.Context) ([]string, error) {
	gaps, err := r.losses(ctx)
	if err != nil {
		return nil, err
	}
	for _, name := range r.streams() {
		stream, err := r.JetStream.Stream(ctx, name)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("look up stream %s: %w", name, err)
		}
		state := stream.CachedInfo().State
		discarded := max(state.FirstSeq, 1) - 1
		before, err := r.next.ErasedMessages(ctx, name, 0, discarded)
		within, failure := r.next.ErasedMessages(ctx, name, discarded, state.LastSeq)
		if err := cmp.Or(err, failure); err != nil {
			return nil, err
		}
		if discarded > before {
			gaps = append(gaps, fmt.Sprintf("stream %s starts at message %d", name, state.FirstSeq))
		}
		if deleted := uint64(state.NumDeleted); deleted > within {
			gaps = append(gaps, fmt.Sprintf("stream %s has had %d of its messages deleted", name, deleted-within))
		}
	}
	return gaps, nil
}

// streams leaves out buckets, which have every key's last value.
func (r *rebuilding) streams() (names []string) {
	for _, source := range r.next.Spec.Sources {
		if !source.IsBucket() {
			names = append(names, source.Stream)
		}
	}
	return names
}

// refuseErased fails, unless forced, if the source picks messages by a token that lanes have kept out of the stream.
func (r *rebuilding) refuseErased(ctx context.Context, stream jetstream.Stream, source definition.Source) error {
	if r.Force || r.seeded {
		return nil
	}
	filter, count, err := conn.Erased(ctx, stream, source)
	if err != nil || count == 0 {
		return err
	}
	return fmt.Errorf("%s is unchanged, because stream %s stored %d of its messages with _ for the token that split it "+
		"into lanes, and %s cannot match those.\nPut * at that token in source %s. To rebuild without those messages, "+
		"and lose their rows, add --force", r.Join, source.Stream, count, filter, source.Name)
}

// replacement says why a stream is not the one that the live join has read, or gives "". The lanes cannot be relied on
// for this, because they notice only while a worker runs.
func (r *rebuilding) replacement(ctx context.Context, name string) (string, error) {
	rows, _ := r.Pool.Query(ctx, positionsSQL, r.Join, name)
	positions, err := pgx.CollectRows(rows, pgx.RowToStructByPos[position])
	if err != nil || len(positions) == 0 {
		return "", err
	}
	stream, err := r.JetStream.Stream(ctx, name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return fmt.Sprintf("stream %s no longer exists", name), nil
	} else if err != nil {
		return "", fmt.Errorf("look up stream %s: %w", name, err)
	}
	info := stream.CachedInfo()
	// Only the leader is sure to have the newest messages, and any replica answers a direct get.
	info.Config.AllowDirect = false
	replaced := fmt.Sprintf("stream %s was re-created or rewound", name)
	for _, at := range positions {
		if at.Seq > info.State.LastSeq {
			return replaced, nil
		}
		switch msg, err := stream.GetMsg(ctx, at.Seq); {
		case errors.Is(err, jetstream.ErrMsgNotFound):
			// A discarded message is a gap, which gaps and the lanes report.
		case err != nil:
			return "", fmt.Errorf("get message %d of stream %s: %w", at.Seq, name, err)
		case msg.Time.UnixMicro() != at.StoredAt.UnixMicro():
			return replaced, nil
		}
	}
	return "", nil
}

// losses lists the streams that have been replaced, and what the lanes know to be lost. A successor that has started from the
// stored rows lacks only what it has lost since, and the join has not.
func (r *rebuilding) losses(ctx context.Context) (gaps []string, err error) {
	if r.seeded {
		rows, _ := r.Pool.Query(ctx, newLossesSQL, r.Join, r.next.Name)
		return pgx.CollectRows(rows, pgx.RowTo[string])
	}
	for _, name := range r.streams() {
		if gap, err := r.replacement(ctx, name); err != nil {
			return nil, err
		} else if gap != "" {
			gaps = append(gaps, gap)
		}
	}
	rows, _ := r.Pool.Query(ctx, lossesSQL, r.Join, r.next.Name, r.streams())
	return pgx.AppendRows(gaps, rows, pgx.RowTo[string])
}

// refuseLoss fails, unless forced, if find gives anything.
func (r *rebuilding) refuseLoss(ctx context.Context, find func(context.Context) ([]string, error)) error {
	if r.Force {
		return nil
	}
	gaps, err := find(ctx)
	if err != nil || len(gaps) == 0 {
		return err
	}
	slices.Sort(gaps)
	return fmt.Errorf("%s is unchanged, because its history is no longer all there:\n  %s\n"+
		"To rebuild from what is left, and lose the rows that came from the rest, add --force",
		r.Join, strings.Join(slices.Compact(gaps), "\n  "))
}
