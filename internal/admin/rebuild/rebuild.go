// Package rebuild fills a join's successor from its stored rows or its stream, and swaps it in. It also pauses and resumes joins.
package rebuild

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/ingest"
	"github.com/pgjoin/pgjoin/internal/conn"
	"github.com/pgjoin/pgjoin/internal/term"
	"github.com/pgjoin/pgjoin/procedures"
)

const (
	poll = 100 * time.Millisecond
	// A round pauses the old join for at most levelWait. If the command is killed, the pause ends after holdFor.
	levelWait, holdFor = 10 * time.Second, 20 * time.Second
	rounds             = 5
	// afterLockTimeout lets through the readers that queued behind the swap.
	afterLockTimeout = time.Second
)

//go:embed lanes.sql
var lanesSQL string

// ErrNotStaged means that the join has no successor.
var ErrNotStaged = errors.New("has no rebuild waiting")

var errBehind = errors.New("the successor did not draw level")

// Options says what to rebuild, and with what.
type Options struct {
	Pool      *pgxpool.Pool
	JetStream jetstream.JetStream
	Join      string
	// Force goes ahead though part of the history is lost. FromStream reads the streams again, though the stored rows would do.
	Force, FromStream bool
	Meter             *term.Meter
}

type rebuilding struct {
	Options
	live, next *procedures.Join
	// seeded says that the successor has started from the stored rows, and reads on from where the join then stood.
	seeded bool
	// end is when the last message was stored that the streams held at the start.
	end   time.Time
	state atomic.Pointer[string]
	// work starts a worker in this process, once.
	work func()
}

// Run returns once the successor has taken the join's place. After a failure the old join goes on, and another Run
// continues from where the successor has got to.
func Run(ctx context.Context, opts Options) error {
	r := &rebuilding{Options: opts}
	r.state.Store(new("starting"))
	defer r.Meter.Show(func() string { return "rebuilding " + r.Join + ": " + *r.state.Load() })()
	if err := r.start(ctx); err != nil {
		return err
	}
	var worker sync.WaitGroup
	defer worker.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	r.work = sync.OnceFunc(func() {
		fmt.Fprintln(r.Meter, "no worker is running, so this command is one until the swap")
		worker.Go(func() { stop(ingest.New(ingest.Config{Pool: r.Pool, JetStream: r.JetStream}).Run(ctx)) })
	})

	var err error
	for range rounds {
		if err = r.catchUp(ctx); err != nil {
			return err
		}
		if err = r.swap(ctx); err == nil {
			return r.replayRejections(ctx)
		} else if !errors.Is(err, errBehind) && !conn.GaveWay(err) {
			return withHint(err)
		}
	}
	if conn.GaveWay(err) {
		err = errors.New("a long transaction is using its views or tables")
	}
	return fmt.Errorf("%s is unchanged after %d tries to swap: %w; run this again", r.Join, rounds, err)
}

func (r *rebuilding) start(ctx context.Context) (err error) {
	r.live, err = procedures.Find(ctx, r.Pool, r.Join)
	if err != nil {
		return err
	}
	name := r.Join + procedures.NextSuffix
	r.next, err = procedures.Find(ctx, r.Pool, name)
	if _, missing := errors.AsType[procedures.NoJoinError](err); missing {
		return fmt.Errorf("%s %w", r.Join, ErrNotStaged)
	} else if err != nil {
		return err
	}
	if r.seeded, err = r.seed(ctx); err != nil {
		return err
	}
	if err := r.checkStreams(ctx); err != nil {
		return err
	}
	if r.live.Paused {
		fmt.Fprintln(r.Meter, r.Join, "stays paused, but the rebuild reads the events that the pause has held back")
	}
	if _, err := SetPaused(ctx, r.Pool, name, false); err != nil {
		return err
	}
	r.next, err = procedures.Find(ctx, r.Pool, name)
	return err
}

// lane is a row of lanes.sql.
type lane struct {
	Number    int
	Behind    int64
	Close     bool
	LastError string
	Stuck     bool
}

func (r *rebuilding) catchUp(ctx context.Context) error {
	for {
		if caughtUp, err := r.look(ctx); caughtUp || err != nil {
			return err
		}
		if err := sleep(ctx, poll); err != nil {
			return err
		}
	}
}

// look sees to it that the successor is being filled, and reports whether it has caught up.
func (r *rebuilding) look(ctx context.Context) (caughtUp bool, err error) {
	if err := r.next.CheckCurrent(ctx); errors.Is(err, procedures.ErrRefused) {
		return false, fmt.Errorf("%s was paused, replaced or swapped in meanwhile; see `pgjoin status`", r.next.Name)
	} else if err != nil {
		return false, err
	}
	var worked bool
	var read int64
	err = r.Pool.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pgjoin._workers WHERE expires_at >= now()),
		coalesce((SELECT read FROM pgjoin.ledger WHERE join_name = $1), 0)`, r.next.Name).Scan(&worked, &read)
	if err != nil {
		return false, err
	}
	if !worked {
		r.work()
	}

	rows, _ := r.Pool.Query(ctx, lanesSQL, r.next.Name, r.end)
	lanes, err := pgx.CollectRows(rows, pgx.RowToStructByPos[lane])
	if err != nil {
		return false, err
	}
	var behind int64
	var trouble string
	caughtUp = true
	for _, l := range lanes {
		if l.Stuck {
			return false, fmt.Errorf("lane %d of %s cannot go on: %s", l.Number, r.next.Name, l.LastError)
		}
		if l.LastError != "" {
			trouble = "; retrying after: " + term.Printable(l.LastError)
		}
		behind, caughtUp = behind+l.Behind, caughtUp && l.Close
	}
	r.state.Store(new(fmt.Sprintf("%s read, %s to go%s", term.Number(read), term.Number(behind), trouble)))
	return caughtUp, nil
}

// swap holds the old join still until the successor has passed it, so that no reader sees results go back in time.
func (r *rebuilding) swap(ctx context.Context) (err error) {
	if err := r.refuseLoss(ctx, r.losses); err != nil {
		return err
	}
	r.state.Store(new("swapping"))
	defer func() {
		if err != nil {
			r.release(ctx)
		}
	}()
	if err := r.live.Hold(ctx, holdFor); err != nil {
		return err
	}
	for deadline := time.Now().Add(levelWait); time.Now().Before(deadline); {
		var swapped bool
		pause := poll
		swapped, err = r.live.SwapFor(ctx, r.next)
		switch {
		case conn.GaveWay(err):
			pause = afterLockTimeout
		case swapped || err != nil:
			return err
		default:
			err = errBehind
		}
		if err := sleep(ctx, pause); err != nil {
			return err
		}
	}
	return err
}

// release ends the join's hold. If that fails, the hold runs out.
func (r *rebuilding) release(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
	defer cancel()
	_ = r.live.Release(ctx)
}

func withHint(err error) error {
	if cause, ok := errors.AsType[*pgconn.PgError](err); ok && cause.Hint != "" {
		return fmt.Errorf("nothing was swapped: %s\n%s", cause.Message, cause.Hint)
	}
	return err
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}
