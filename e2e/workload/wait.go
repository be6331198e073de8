package workload

import (
	"time"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

// Patience is what a package that uses a Rig gives testenv.Patience, since a recovery under load is slow.
const Patience = 3 * time.Minute

// Holds reports whether a query gives true. It is false while Postgres is down.
func (r *Rig) Holds(sql string, args ...any) (yes bool) {
	return r.Pool.QueryRow(r.t.Context(), sql, args...).Scan(&yes) == nil && yes
}

// Await polls until done is true, or fails the test with the status.
func (r *Rig) Await(what string, done func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(testenv.Patience); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) || r.t.Failed() {
			status, _ := r.Report("status")
			r.t.Fatalf("gave up waiting for %s\n%s", what, status)
		}
	}
}

// AwaitProgress waits until every join has read more than it has now.
func (r *Rig) AwaitProgress() {
	r.t.Helper()
	var before []int64
	testenv.Must(r.t, r.Pool.QueryRow(r.t.Context(), "SELECT array_agg(read ORDER BY join_name) FROM pgjoin.ledger").Scan(&before))
	r.Await("every join to go on", func() bool {
		return r.Holds(`SELECT bool_and(read > ($1::bigint[])[n])
			FROM (SELECT read, row_number() OVER (ORDER BY join_name) AS n FROM pgjoin.ledger) joins`, before)
	})
}

// AwaitEnd waits until every lane has read all there is, the sweeper has worked, and no lane has an error.
func (r *Rig) AwaitEnd() {
	for _, p := range r.publishers {
		r.Await(p.name+" to catch up", func() bool {
			return r.Holds("SELECT bool_and(position >= $2) FROM pgjoin.lanes WHERE stream = $1", p.name, p.stored.Load())
		})
	}
	r.Await("the chain to catch up", func() bool {
		return r.Holds(`SELECT bool_and(position >= feed_seq) FROM pgjoin.lanes
			JOIN pgjoin._partitions p ON p.join_name = upstream AND partition = upstream_partition`)
	})
	r.Await("a dead letter to be swept", func() bool {
		return r.Holds("SELECT rejected > $1 FROM pgjoin.ledger WHERE join_name = 'prompt'",
			r.Number("SELECT count(*) FROM prompt.dead_letters"))
	})
	r.Await("a clean status", func() bool {
		_, err := r.Report("status", "--check")
		return err == nil
	})
}

// Report runs a command that only reads, with the settings of the test's own sessions. Such a command keeps to the database's
// statement_timeout, which a fault may have made too short to count millions of rows.
func (r *Rig) Report(args ...string) (string, error) {
	return r.Try(append(args, "--database-url", r.URL)...)
}
