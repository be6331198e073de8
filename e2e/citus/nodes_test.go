//go:build citus && unix

package citus

import (
	_ "embed"
	"fmt"
	"strings"
	"testing"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

//go:embed testdata/move_shard.sql
var moveShard string

func TestANodeIsAddedAndAnotherCrashesUnderLoad(t *testing.T) {
	for _, transfer := range []string{"auto", "block_writes"} {
		t.Run("shard_transfer_mode="+transfer, func(t *testing.T) {
			r := newRig(t)
			finish := r.run()

			r.cluster.AddNode(t)
			before := r.Published()
			r.Exec(fmt.Sprintf(
				"SELECT rebalance_table_shards(rebalance_strategy => 'by_shard_count', shard_transfer_mode => '%s')", transfer))
			t.Logf("%d events came during the rebalance", r.Published()-before)
			r.countCalls()
			r.awaitCallsOnEveryNode()

			for _, node := range r.cluster.Nodes[1:] {
				testenv.Must(t, node.Crash())
				r.Await("the status to fail", func() bool {
					output, err := r.Try("status", "--check")
					return err != nil && strings.Contains(output, fmt.Sprintf("%s:%d", node.Host, node.Port))
				})
				before := r.Published()
				r.Await("a backlog", func() bool { return r.Published() > before+500 })
				testenv.Must(t, node.Restart())
				r.Await("the node to answer", func() bool { return r.Holds("SELECT sum(read) > 0 FROM pgjoin.ledger") })
				r.AwaitProgress()
			}
			finish()
			r.Verify()
			r.expectRowsOnEveryNode()
		})
	}
}

// A lock that stayed behind on the old node would let a second batch of the partition run on the new one.
func TestAShardDoesNotMoveFromUnderAPartitionsLock(t *testing.T) {
	r := newRig(t)
	generation := r.Number("SELECT generation FROM pgjoin._joins WHERE name = 'paid'")
	tx, err := r.Pool.Begin(t.Context())
	testenv.Must(t, err)
	_, err = tx.Exec(t.Context(), fmt.Sprintf("SELECT pgjoin._lock('paid', 0, %d, -1)", generation))
	testenv.Must(t, err)

	moved := make(chan error, 1)
	go func() {
		_, err := r.Pool.Exec(t.Context(), moveShard)
		moved <- err
	}()
	r.Await("the move to wait or end", func() bool {
		return len(moved) > 0 || r.Holds("SELECT count(*) > 0 FROM pg_locks WHERE NOT granted")
	})
	if len(moved) > 0 {
		t.Error("the move did not wait for the lock")
	}
	testenv.Must(t, tx.Commit(t.Context()))
	testenv.Must(t, <-moved)
}
