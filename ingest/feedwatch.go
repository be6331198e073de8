package ingest

import (
	"context"
	"sync"
	"time"

	"github.com/pgjoin/pgjoin/procedures"
)

const feedPollEvery = 100 * time.Millisecond

// feedWatch polls the end of one upstream's feed for all the lanes of a worker that read it. They wake together, and
// the first one asks Postgres.
type feedWatch struct {
	upstream string
	start    time.Time

	mu    sync.Mutex
	heads []procedures.FeedHead
	// asked is how long after start the poll for heads began.
	asked time.Duration
}

func (w *Worker) watchOf(upstream string) *feedWatch {
	return shared(w, w.watches, upstream, &feedWatch{upstream: upstream, start: time.Now()})
}

// next waits for a poll that begins after the call, so its heads are never behind what the caller has read.
func (f *feedWatch) next(ctx context.Context, reader *procedures.Join, hurry <-chan struct{}) ([]procedures.FeedHead, error) {
	now := time.Since(f.start)
	due := now.Truncate(feedPollEvery) + feedPollEvery
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-hurry:
		due = time.Since(f.start)
	case <-time.After(due - now):
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.asked < due {
		ctx, cancel := context.WithTimeout(ctx, queryTimeout)
		defer cancel()
		asked := time.Since(f.start)
		heads, err := reader.FeedHeads(ctx, f.upstream)
		if err != nil {
			return nil, err
		}
		f.heads, f.asked = heads, asked
	}
	return f.heads, nil
}
