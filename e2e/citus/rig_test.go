//go:build citus && unix

package citus

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/pgjoin/pgjoin/e2e/workload"
	"github.com/pgjoin/pgjoin/internal/testenv"
)

const database = "postgres"

func TestMain(m *testing.M) {
	testenv.Patience = workload.Patience
	testenv.Suite{Quick: testenv.None}.Main(m)
}

// rig is the joins of package workload, the hand-written one included, on a cluster of their own.
type rig struct {
	*workload.Rig
	t       *testing.T
	cluster *testenv.Cluster
	natsURL string
	workers []*workload.Process
}

// newRig deploys the joins on a coordinator and two nodes.
func newRig(t *testing.T) *rig {
	cluster := testenv.PrivateCluster(t)
	cluster.Install(t, database)
	return deploy(t, cluster)
}

func deploy(t *testing.T, cluster *testenv.Cluster) *rig {
	natsURL := testenv.PrivateNATS(t, 0)
	// Eight partitions leave none of the four shards empty.
	options := workload.Options{Seed: 1, Partitions: 8, Query: true, CustomSQL: "../../examples/custom/totals.sql"}
	r := &rig{Rig: workload.New(t, options), t: t, cluster: cluster, natsURL: natsURL}
	r.Deploy(cluster.Coordinator.URL(database), r.natsURL)
	return r
}

// run starts two workers and their load, which goes on until finish.
func (r *rig) run() (finish func()) {
	for i := range 2 {
		r.workers = append(r.workers, r.StartWorker(fmt.Sprint("worker-", i), r.cluster.Coordinator.URL(database), r.natsURL))
	}
	stopLoad := r.StartLoad(0)
	// With fewer, some partition could be left with an empty feed.
	r.Await("the first events", func() bool { return r.Holds("SELECT min(read) >= 150 FROM pgjoin.ledger") })
	return func() {
		stopLoad()
		r.AwaitEnd()
		for _, worker := range r.workers {
			r.End(worker, syscall.SIGTERM)
		}
		r.t.Logf("%d events in all", r.Published())
	}
}

// column returns what a query gives on one server.
func column[T any](r *rig, server *testenv.Node, sql string) []T {
	r.t.Helper()
	db := testenv.Session(r.t, server.URL(database))
	defer db.Pool.Close()
	return testenv.Column[T](db, sql)
}

// allJoins includes the chain.
func (r *rig) allJoins() []string { return append(r.Joins(), "shares") }
