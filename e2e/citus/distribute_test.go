//go:build citus && unix

package citus

import (
	"testing"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

func TestASingleNodeDatabaseIsDistributedUnderLoad(t *testing.T) {
	r := deploy(t, testenv.PrivateCluster(t))
	if r.Number("SELECT count(*) FROM pg_extension WHERE extname = 'citus'") != 0 {
		t.Fatal("the database starts with the extension")
	}
	finish := r.run()
	r.Await("payments to wait for their orders", func() bool {
		return r.Holds("SELECT EXISTS (SELECT FROM paid.pending) AND EXISTS (SELECT FROM totals.pending)")
	})

	r.cluster.Install(t, database)
	r.Pool.Reset() // new sessions see the database's number of shards
	r.AwaitProgress()
	r.Exec("SELECT pgjoin.distribute()")
	r.countCalls()
	r.awaitCallsOnEveryNode()

	r.Migrate()
	r.AwaitProgress()
	finish()
	r.Verify()
	r.expectRowsOnEveryNode()
}
