package rebuild

import (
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

//go:embed positions.sql
var positionsSQL string

// position is a row of positions.sql.
type position struct {
	Seq      uint64
	StoredAt time.Time
}

// inspectStreams notes where the successor's streams end, and lists what they no longer hold.
func (r *rebuilding) inspectStreams(ctx context.Context) (gaps []string, err error) {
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
			return nil, err
		}
		state := stream.CachedInfo().State
		if state.LastTime.After(r.end) {
			r.end = state.LastTime
		}
		if source.IsBucket() {
			// It has every key's last value.
			continue
		}
		if state.FirstSeq > 1 {
			gaps = append(gaps, fmt.Sprintf("stream %s starts at message %d", source.Stream, state.FirstSeq))
		}
		if state.NumDeleted > 0 {
			gaps = append(gaps, fmt.Sprintf("stream %s has had %d of its messages deleted", source.Stream, state.NumDeleted))
		}
	}
	return gaps, nil
}

// refuseErased fails, unless forced, if the source picks messages by a token that lanes have kept out of the stream.
func (r *rebuilding) refuseErased(ctx context.Context, stream jetstream.Stream, source definition.Source) error {
	if r.Force {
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
			// A discarded message is a gap, which inspectStreams and the lanes report.
		case err != nil:
			return "", fmt.Errorf("get message %d of stream %s: %w", at.Seq, name, err)
		case msg.Time.UnixMicro() != at.StoredAt.UnixMicro():
			return replaced, nil
		}
	}
	return "", nil
}

// refuseLoss fails, unless forced, if there are gaps, a stream has been replaced, or a lane knows of a loss.
func (r *rebuilding) refuseLoss(ctx context.Context, gaps []string) error {
	if r.Force {
		return nil
	}
	var streams []string
	for _, source := range r.next.Spec.Sources {
		if source.IsBucket() {
			continue
		}
		streams = append(streams, source.Stream)
		if gap, err := r.replacement(ctx, source.Stream); err != nil {
			return err
		} else if gap != "" {
			gaps = append(gaps, gap)
		}
	}
	rows, _ := r.Pool.Query(ctx, lossesSQL, r.Join, r.next.Name, streams)
	losses, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if gaps = append(gaps, losses...); err != nil || len(gaps) == 0 {
		return err
	}
	slices.Sort(gaps)
	return fmt.Errorf("%s is unchanged, because its history is no longer all there:\n  %s\n"+
		"To rebuild from what is left, and lose the rows that came from the rest, add --force",
		r.Join, strings.Join(slices.Compact(gaps), "\n  "))
}
