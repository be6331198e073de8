package bench

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/pgjoin/pgjoin/internal/publish"
)

// patience bounds the wait for a reader that has stalled or fallen far behind.
const patience = 3 * time.Minute

// beside runs do while service runs, and then stops the service. Either one's failure ends both.
func beside(ctx context.Context, service, do func(context.Context) error) error {
	group, ctx := errgroup.WithContext(ctx)
	serving, stop := context.WithCancel(ctx)
	defer stop()
	group.Go(func() error {
		if err := service(serving); serving.Err() == nil {
			return err
		}
		return nil
	})
	group.Go(func() error {
		defer stop()
		return do(ctx)
	})
	return group.Wait()
}

// withWorker runs do once a worker holds the database's lanes, and then ends the worker.
func (s *servers) withWorker(ctx context.Context, db *scratch, do func(ctx context.Context, pid int) error) error {
	child, err := s.startWorker(context.WithoutCancel(ctx), db)
	if err != nil {
		return err
	}
	return beside(ctx, func(ctx context.Context) error {
		defer context.AfterFunc(ctx, child.Kill)()
		return errors.Join(errors.New("the worker ended early"), child.Wait())
	}, func(ctx context.Context) error {
		if err := db.await(ctx, `SELECT bool_and(owner IS NOT NULL) FROM pgjoin.lanes`); err != nil {
			return fmt.Errorf("wait for the worker to start: %w", err)
		}
		return do(ctx, child.Cmd.Process.Pid)
	})
}

// await repeats a query until it gives true.
func (db *scratch) await(ctx context.Context, query string, arguments ...any) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		var done pgtype.Bool
		if err := db.pool.QueryRow(ctx, query, arguments...).Scan(&done); err != nil || done.Bool {
			return err
		}
		if err := sleep(ctx, 50*time.Millisecond); err != nil {
			return err
		}
	}
}

func (db *scratch) awaitPosition(ctx context.Context, b backlog) error {
	if err := db.await(ctx, `SELECT min(position) >= $1 FROM pgjoin.lanes`, b.events); err != nil {
		return fmt.Errorf("wait for the worker to catch up: %w", err)
	}
	return nil
}

var errStopped = errors.New("publishing was stopped")

// publishAt sends a job's events to b's stream on a timetable that no delay moves, and tells sent when each was due.
// It stops early, with no totals, once sent returns false.
func (s *servers) publishAt(
	ctx context.Context, b backlog, j job, load Load, rate float64, sent func(m message, due time.Time) (more bool),
) (totals, error) {
	sender := publish.NewSender(s.js)
	var start time.Time
	count := 0
	want, err := j.generate(load, func(m message) error {
		if count == 0 {
			start = time.Now()
		}
		due := start.Add(time.Duration(float64(count) / rate * float64(time.Second)))
		count++
		if err := sleep(ctx, time.Until(due)); err != nil {
			return err
		}
		if err := sender.Send(ctx, &nats.Msg{Subject: b.stream + "." + m.event, Data: m.body}); err != nil {
			return err
		}
		if !sent(m, due) {
			return errStopped
		}
		return nil
	})
	if err != nil && !errors.Is(err, errStopped) {
		return nil, err
	}
	return want, sender.Flush(ctx)
}

func sleep(ctx context.Context, d time.Duration) error {
	if d > 0 {
		select {
		case <-ctx.Done():
		case <-time.After(d):
		}
	}
	return ctx.Err()
}
