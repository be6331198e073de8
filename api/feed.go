package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgjoin/pgjoin/internal/admin/feed"
)

const (
	feedHeartbeat = 10 * time.Second
	// feedPatience is how long a client may leave a write unread before it loses its slot.
	feedPatience = 30 * time.Second
)

// readFeed gives the place that from stands for, and the next changes after it.
func (b *backend) readFeed(r *http.Request, from string) (cursor feed.Cursor, changes []feed.Change, err error) {
	err = b.readJoin(r, func(ctx context.Context, tx pgx.Tx, j join) (err error) {
		if !j.has("changes") {
			return refuse(http.StatusNotFound, "%s %v", j.Name, feed.ErrNone)
		}
		cursor, changes, err = feed.Read(ctx, tx, j.Name, from, rowBytes)
		return err
	})
	if gone, ok := errors.AsType[feed.GoneError](err); ok {
		err = refuse(http.StatusGone, "%v; connect without a cursor, and read the results again", gone)
	} else if errors.Is(err, feed.ErrMalformed) {
		err = refuse(http.StatusBadRequest, "%v", err)
	}
	return cursor, changes, err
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
			cursor.Pass(c)
			out.printf("id: %s\ndata: %s\n\n", cursor, c.JSON)
		}
		if time.Since(out.written) >= feedHeartbeat {
			out.printf(": heartbeat\n\n")
		}
		if !out.flush() || len(changes) == 0 && !feed.Wait(r.Context()) {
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
