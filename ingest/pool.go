package ingest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgjoin/pgjoin/internal/conn"
)

const (
	// queryTimeout bounds the queries that wait for no partition's lock.
	// Running out costs the connection, so a short one would add reconnecting to the load of a slow server.
	queryTimeout = 10 * time.Second
	// firstCallTimeout doubles each time a call exceeds it: a silent connection is dropped, yet a huge call gets through.
	firstCallTimeout = 30 * time.Second
	// stopGrace is how long a call under way may take once its lane has to stop.
	stopGrace = 5 * time.Second
)

// OpenPool connects to Postgres as a worker needs to. It works through PgBouncer in transaction mode.
// An empty url means the PG* variables; pool_max_conns in it replaces the default of 20.
func OpenPool(ctx context.Context, url string) (*pgxpool.Pool, error) { return conn.Postgres(ctx, url) }

// dropBroken empties the pool after an error that its other connections would repeat one by one.
func dropBroken(pool *pgxpool.Pool, err error) {
	const readOnly = "25006"
	if cause, ok := errors.AsType[*pgconn.PgError](err); ok {
		if strings.HasPrefix(cause.Code, "08") || strings.HasPrefix(cause.Code, "57P") || cause.Code == readOnly {
			pool.Reset()
		}
		return
	}
	_, network := errors.AsType[net.Error](err)
	if network || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, pgconn.ErrConnClosed) {
		pool.Reset()
	}
}

// caller makes one join's calls that take a partition's lock, and so may be slow.
type caller struct {
	pool *pgxpool.Pool
	// A call holds a slot of each. The join's are fewer, so that one blocked join leaves connections for the others.
	joinSlots, workerSlots chan struct{}
	timeout                atomic.Int64
}

func newCaller(pool *pgxpool.Pool, workerSlots chan struct{}) *caller {
	const defaultPartitions = 8
	c := &caller{pool: pool, workerSlots: workerSlots, joinSlots: make(chan struct{}, max(cap(workerSlots)/2, defaultPartitions))}
	c.timeout.Store(int64(firstCallTimeout))
	return c
}

// call starts nothing once ctx has ended, but gives a call under way time to finish.
func (c *caller) call(ctx context.Context, do func(context.Context) error) error {
	return c.callUntil(ctx, ctx, do)
}

// callUntil starts nothing once ctx has ended, and hurries a call under way only once stop has.
func (c *caller) callUntil(ctx, stop context.Context, do func(context.Context) error) error {
	for _, slots := range [...]chan struct{}{c.joinSlots, c.workerSlots} {
		select {
		case slots <- struct{}{}:
			defer func() { <-slots }()
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
	timeout := time.Duration(c.timeout.Load())
	callCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
	defer cancel()
	defer context.AfterFunc(stop, func() {
		sleep(callCtx, stopGrace)
		cancel()
	})()

	err := do(callCtx)
	if err == nil {
		return nil
	}
	dropBroken(c.pool, err)
	if errors.Is(callCtx.Err(), context.DeadlineExceeded) {
		c.timeout.CompareAndSwap(int64(timeout), int64(2*timeout))
		return fmt.Errorf("no answer from Postgres in %s; is a lock held, or the network stalled? %w", timeout, err)
	}
	return err
}
