package api

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	feedPoll      = 250 * time.Millisecond
	feedHeartbeat = 10 * time.Second
	// feedPatience is how long a client may leave a write unread before it loses its slot.
	feedPatience = 30 * time.Second
	// A batch of changes ends at either of these.
	feedBatch, feedBatchBytes = 1000, 1 << 20
)

// feedCursor holds the last sequence given out of each partition of one feed.
type feedCursor struct {
	// feed tells a feed from an earlier one of the same name, which used the same sequences.
	feed uint32
	seqs []int64
}

func (c feedCursor) String() string {
	text := strconv.AppendUint(nil, uint64(c.feed), 10)
	for _, seq := range c.seqs {
		text = strconv.AppendInt(append(text, '.'), seq, 10)
	}
	return string(text)
}

func parseFeedCursor(text string) (feedCursor, error) {
	malformed := refuse(http.StatusBadRequest, "the cursor must be the id of an event of this feed, or `start`")
	parts := strings.Split(text, ".")
	feed, err := strconv.ParseUint(parts[0], 10, 32)
	if err != nil {
		return feedCursor{}, malformed
	}
	cursor := feedCursor{feed: uint32(feed)}
	for _, part := range parts[1:] {
		seq, err := strconv.ParseInt(part, 10, 64)
		if err != nil || seq < 0 {
			return feedCursor{}, malformed
		}
		cursor.seqs = append(cursor.seqs, seq)
	}
	return cursor, nil
}

func feedHeads(ctx context.Context, tx pgx.Tx, join string) (heads feedCursor, err error) {
	if err := tx.QueryRow(ctx, query("feed_id.sql", ""), join).Scan(&heads.feed); err != nil {
		return heads, err
	}
	rows, _ := tx.Query(ctx, query("heads.sql", ""), join)
	heads.seqs, err = pgx.CollectRows(rows, pgx.RowTo[int64])
	return heads, err
}

// feedPlace reads a cursor, "start" for the oldest changes kept, or "" for the heads.
func feedPlace(ctx context.Context, tx pgx.Tx, join, from string, heads feedCursor) (feedCursor, error) {
	switch from {
	case "":
		return heads, nil
	case "start":
		start := feedCursor{feed: heads.feed, seqs: make([]int64, len(heads.seqs))}
		for partition, head := range heads.seqs {
			if err := tx.QueryRow(ctx, query("oldest.sql.tmpl", join), partition, head).Scan(&start.seqs[partition]); err != nil {
				return start, err
			}
		}
		return start, nil
	}
	return parseFeedCursor(from)
}

type change struct {
	Partition int
	Seq       int64
	JSON      string
	// Bytes is the size of the whole change, even if JSON lacks its fields.
	Bytes int
}

// readFeed gives the place that from stands for, and the next changes after it.
func (b *backend) readFeed(r *http.Request, from string) (cursor feedCursor, changes []change, err error) {
	err = b.readJoin(r, func(ctx context.Context, tx pgx.Tx, j join) error {
		if !j.has("changes") {
			return refuse(http.StatusNotFound, "%s has no feed; turn on `changes` in its definition", j.Name)
		}
		heads, err := feedHeads(ctx, tx, j.Name)
		if err != nil {
			return err
		}
		if cursor, err = feedPlace(ctx, tx, j.Name, from, heads); err != nil {
			return err
		}
		changes, err = changesBetween(ctx, tx, j.Name, cursor, heads)
		return err
	})
	return cursor, changes, err
}

func changesBetween(ctx context.Context, tx pgx.Tx, join string, cursor, heads feedCursor) ([]change, error) {
	const remedy = "connect without a cursor, and read the results again"
	foreign := refuse(http.StatusGone, "the cursor is of another feed, or this one has started over; %s", remedy)
	if cursor.feed != heads.feed || len(cursor.seqs) != len(heads.seqs) {
		return nil, foreign
	}
	var behind []int
	for partition, seq := range cursor.seqs {
		if seq > heads.seqs[partition] {
			return nil, foreign
		}
		if seq < heads.seqs[partition] {
			behind = append(behind, partition)
		}
	}
	var changes []change
	var bytes int
	for _, partition := range behind {
		after, share := cursor.seqs[partition], min(bytes+1+feedBatchBytes/len(behind), feedBatchBytes)
		last := min(heads.seqs[partition], after+int64(1+feedBatch/len(behind)))
		// Only reading a change tells its size, so the pages start small.
		for limit := int64(1); after < last && bytes < share; limit *= 4 {
			rows, _ := tx.Query(ctx, query("changes.sql.tmpl", join), partition, after, min(limit, last-after), rowBytes)
			var c change
			from := after
			_, err := pgx.ForEachRow(rows, []any{&c.Partition, &c.Seq, &c.JSON, &c.Bytes}, func() error {
				if c.Seq == after+1 && bytes < share {
					changes, after, bytes = append(changes, c), c.Seq, bytes+c.Bytes
				}
				return nil
			})
			if err != nil {
				return nil, err
			}
			// A feed has no gaps, and expires from its oldest end.
			if after == cursor.seqs[partition] {
				return nil, refuse(http.StatusGone, "the cursor has expired: ttl.changes has removed change %d of partition %d; %s",
					after+1, partition, remedy)
			}
			if after == from {
				break
			}
		}
	}
	return changes, nil
}

func (b *backend) changes(w http.ResponseWriter, r *http.Request) error {
	free, err := take(b.feeds, w, "feeds")
	if err != nil {
		return err
	}
	defer free()
	cursor, changes, err := b.readFeed(r, cmp.Or(r.Header.Get("Last-Event-ID"), r.URL.Query().Get("after")))
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("X-Accel-Buffering", "no")
	if r.Method == http.MethodHead {
		return nil
	}
	// The first id lets a client resume even if it is cut off before any change.
	out := eventStream{w: w}
	out.printf("event: ready\nid: %s\ndata: {}\n\n", cursor)
	for {
		for _, c := range changes {
			cursor.seqs[c.Partition] = c.Seq
			out.printf("id: %s\ndata: %s\n\n", cursor, c.JSON)
		}
		if time.Since(out.written) >= feedHeartbeat {
			out.printf(": heartbeat\n\n")
		}
		if !out.flush() || len(changes) == 0 && !pause(r.Context(), feedPoll) {
			return nil
		}
		if cursor, changes, err = b.readFeed(r, cursor.String()); err != nil {
			out.fail(refusalFor(err, r, b.log))
			return nil
		}
	}
}

// eventStream writes server-sent events. A failed write shows at the next flush.
type eventStream struct {
	w       http.ResponseWriter
	written time.Time
}

func (s *eventStream) printf(format string, args ...any) {
	s.written = time.Now()
	_ = http.NewResponseController(s.w).SetWriteDeadline(s.written.Add(feedPatience))
	fmt.Fprintf(s.w, format, args...)
}

func (s *eventStream) flush() bool { return http.NewResponseController(s.w).Flush() == nil }

func (s *eventStream) fail(why refusal) {
	event := "failed"
	if why.status == http.StatusGone {
		event = "expired"
	}
	data, _ := json.Marshal(why)
	s.printf("event: %s\ndata: %s\n\n", event, data)
}

func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
