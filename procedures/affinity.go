package procedures

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	// largeBatch is how many rows make a call a backlog's, which takes any connection rather than wait.
	largeBatch = 1000
	// A call waits for firstPatience if one connection has its join's plans, and four times as long for each further one.
	firstPatience, maxPatience = 20 * time.Millisecond, time.Second
	// keepFor is how long a connection waits for its next call before it goes back to the pool, and maxKeep how long it stays out.
	keepFor, maxKeep = 3 * time.Second, 10 * time.Minute
)

// Affinity keeps each join's calls to few of a pool's connections. A backend holds on to megabytes of plans for each join
// that it has served, so with many joins it matters that not every backend serves them all. A pool cannot be asked for a
// certain connection, so Affinity keeps up to half of them between calls. The zero value is ready for use.
type Affinity struct {
	mu sync.Mutex
	// idle has the one that has waited longest first.
	idle, busy []*backend
	// freed is closed when a call ends.
	freed chan struct{}
}

// backend is a connection that is out of the pool.
type backend struct {
	session *pgxpool.Conn
	since   time.Time
	// joins are those that it has served. They are kept with the connection, and so last through its time in the pool.
	joins map[string]bool
	// serving is the join whose call is under way.
	serving string
	// expiry gives an idle one back.
	expiry *time.Timer
}

func newBackend(session *pgxpool.Conn) *backend {
	const key = "pgjoin.joins"
	data := session.Conn().PgConn().CustomData()
	joins, known := data[key].(map[string]bool)
	if !known {
		joins = map[string]bool{}
		data[key] = joins
	}
	return &backend{session: session, since: time.Now(), joins: joins}
}

// withSession runs a call on one of the pool's connections. A patient one would rather wait for a connection that has its plans.
func (j *Join) withSession(ctx context.Context, patient bool, call func(*pgconn.PgConn) error) error {
	a := j.Affinity
	if a == nil {
		return j.pool.AcquireFunc(ctx, func(session *pgxpool.Conn) error { return call(session.Conn().PgConn()) })
	}
	b := a.await(ctx, j.Name, patient)
	if b == nil {
		session, err := j.pool.Acquire(ctx)
		if err != nil {
			return err
		}
		b = newBackend(session)
		a.mu.Lock()
		a.lend(b, j.Name)
		a.mu.Unlock()
	}
	err := call(b.session.Conn().PgConn())
	if a.keep(b, int(j.pool.Stat().MaxConns())/2); err != nil {
		// The others may be broken too, and only the pool can drop them.
		a.Release()
	}
	return err
}

// await gives one of the connections that are kept, or nil if the pool has to.
func (a *Affinity) await(ctx context.Context, join string, patient bool) *backend {
	for start := time.Now(); ; {
		a.mu.Lock()
		var wait time.Duration
		if patient {
			wait = a.patience(join) - time.Since(start)
		}
		b, freed := a.takeIdle(join, wait > 0), a.freed
		a.mu.Unlock()
		if b != nil || wait <= 0 {
			return b
		}
		select {
		case <-ctx.Done():
			return nil
		case <-freed:
		case <-time.After(wait):
		}
	}
}

// patience is how long a call should wait for the connections that have its join's plans, and are busy with other joins.
func (a *Affinity) patience(join string) (patience time.Duration) {
	for _, b := range a.busy {
		if b.joins[join] && b.serving != join {
			patience = min(max(4*patience, firstPatience), maxPatience)
		}
	}
	return patience
}

// takeIdle gives a connection that has the join's plans, or else, unless onlyThose, the one that has fewest others.
func (a *Affinity) takeIdle(join string, onlyThose bool) *backend {
	i := slices.IndexFunc(a.idle, func(b *backend) bool { return b.joins[join] })
	if i < 0 && (onlyThose || len(a.idle) == 0) {
		return nil
	}
	if i < 0 {
		i = slices.Index(a.idle, slices.MinFunc(a.idle, func(a, b *backend) int { return len(a.joins) - len(b.joins) }))
	}
	b := a.idle[i]
	b.expiry.Stop()
	a.idle = slices.Delete(a.idle, i, i+1)
	a.lend(b, join)
	return b
}

func (a *Affinity) lend(b *backend, join string) {
	b.joins[join], b.serving = true, join
	if a.busy = append(a.busy, b); a.freed == nil {
		a.freed = make(chan struct{})
	}
}

// keep ends a call. The connection goes back to the pool if it is old, so that the pool can replace it, or if too many are out.
func (a *Affinity) keep(b *backend, most int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.busy = slices.DeleteFunc(a.busy, func(other *backend) bool { return other == b })
	close(a.freed)
	a.freed = make(chan struct{})
	if len(a.idle)+len(a.busy) >= most || time.Since(b.since) > maxKeep {
		b.session.Release()
		return
	}
	a.idle = append(a.idle, b)
	b.expiry = time.AfterFunc(keepFor, func() { a.release(func(other *backend) bool { return other == b }) })
}

// Release gives back the connections that are kept. A pool cannot close before it has them.
func (a *Affinity) Release() { a.release(func(*backend) bool { return true }) }

func (a *Affinity) release(which func(*backend) bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.idle = slices.DeleteFunc(a.idle, func(b *backend) bool {
		if which(b) {
			b.expiry.Stop()
			b.session.Release()
			return true
		}
		return false
	})
}
