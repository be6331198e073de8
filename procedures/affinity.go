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
	// The pool takes a look at its idle connections for a use, so these stand in for its own ping and its limit on idleness.
	pingAfter, closeAfter = 10 * time.Second, 2 * time.Minute
	pingTimeout           = time.Second
)

// Affinity keeps each join's calls to few of a pool's connections. A backend holds on to megabytes of plans for each join
// that it has served, so with many joins it matters that not every backend serves them all. The zero value is ready for use.
type Affinity struct {
	mu   sync.Mutex
	busy []*backend
	// freed is closed when a call ends.
	freed chan struct{}
}

// backend is what is known of a connection. It is kept with that, and so ends with it.
type backend struct {
	joins  map[string]bool
	usedAt time.Time
	// serving is the join whose call is under way.
	serving string
}

func backendOf(session *pgxpool.Conn) *backend {
	const key = "pgjoin.backend"
	data := session.Conn().PgConn().CustomData()
	b, known := data[key].(*backend)
	if !known {
		b = &backend{joins: map[string]bool{}, usedAt: time.Now()}
		data[key] = b
	}
	return b
}

// withSession runs a call on one of the pool's connections. A patient one would rather wait for a connection that has its plans.
func (j *Join) withSession(ctx context.Context, patient bool, call func(*pgconn.PgConn) error) error {
	if j.Affinity == nil {
		return j.pool.AcquireFunc(ctx, func(session *pgxpool.Conn) error { return call(session.Conn().PgConn()) })
	}
	for {
		session, err := j.Affinity.acquire(ctx, j, patient)
		if err != nil {
			return err
		}
		if isAlive(ctx, session) {
			defer j.Affinity.release(session)
			return call(session.Conn().PgConn())
		}
		j.Affinity.release(session)
	}
}

// isAlive closes a connection that is not.
func isAlive(ctx context.Context, session *pgxpool.Conn) bool {
	if time.Since(backendOf(session).usedAt) < pingAfter {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	err := session.Ping(ctx)
	if err != nil {
		_ = session.Conn().Close(ctx)
	}
	return err == nil
}

func (a *Affinity) acquire(ctx context.Context, j *Join, patient bool) (*pgxpool.Conn, error) {
	for start := time.Now(); ; {
		a.mu.Lock()
		var wait time.Duration
		if patient {
			wait = a.patience(j.Name) - time.Since(start)
		}
		session := takeIdle(ctx, j, wait > 0)
		if session != nil {
			a.lend(session, j.Name)
		}
		freed := a.freed
		a.mu.Unlock()
		if session != nil {
			return session, nil
		}
		if wait <= 0 {
			break
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-freed:
		case <-time.After(wait):
		}
	}
	session, err := j.pool.Acquire(ctx)
	if err == nil {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.lend(session, j.Name)
	}
	return session, err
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

// takeIdle gives an idle connection that has the join's plans, or else, unless onlyThose, the one that has fewest others.
// Those that have them take turns, so that none holds back the statistics by which autovacuum goes.
func takeIdle(ctx context.Context, j *Join, onlyThose bool) (best *pgxpool.Conn) {
	idle := j.pool.AcquireAllIdle(ctx)
	slices.SortFunc(idle, func(a, b *pgxpool.Conn) int { return backendOf(a).usedAt.Compare(backendOf(b).usedAt) })
	if i := slices.IndexFunc(idle, func(c *pgxpool.Conn) bool { return backendOf(c).joins[j.Name] }); i >= 0 {
		best = idle[i]
	} else if !onlyThose && len(idle) > 0 {
		best = slices.MinFunc(idle, func(a, b *pgxpool.Conn) int { return len(backendOf(a).joins) - len(backendOf(b).joins) })
	}
	// The pool's other users get the one that goes back last.
	for _, session := range idle {
		switch {
		case session == best:
		case time.Since(backendOf(session).usedAt) > closeAfter:
			go discard(ctx, session)
		default:
			session.Release()
		}
	}
	return best
}

func discard(ctx context.Context, session *pgxpool.Conn) {
	defer session.Release()
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	_ = session.Conn().Close(ctx)
}

func (a *Affinity) lend(session *pgxpool.Conn, join string) {
	b := backendOf(session)
	b.joins[join], b.serving = true, join
	if a.busy = append(a.busy, b); a.freed == nil {
		a.freed = make(chan struct{})
	}
}

func (a *Affinity) release(session *pgxpool.Conn) {
	a.mu.Lock()
	defer a.mu.Unlock()
	b := backendOf(session)
	b.usedAt = time.Now()
	a.busy = slices.DeleteFunc(a.busy, func(other *backend) bool { return other == b })
	session.Release()
	close(a.freed)
	a.freed = make(chan struct{})
}
