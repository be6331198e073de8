//go:build citus && unix

package citus

import (
	_ "embed"
	"slices"
	"testing"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

//go:embed testdata/filled_schemas.sql
var filledSchemas string

func TestWorkIsDelegatedToTheNodesThatHoldTheRows(t *testing.T) {
	r := newRig(t)
	r.countCalls()
	finish := r.run()
	r.awaitCallsOnEveryNode()
	finish()
	r.expectRowsOnEveryNode()

	// A session reports its counts when it ends, at the latest.
	r.Pool.Reset()
	r.Await("the workers' sessions to end", func() bool {
		return r.Holds(`SELECT count(*) = 0 FROM pg_stat_activity
			WHERE backend_type = 'client backend' AND pid <> pg_backend_pid() AND application_name NOT LIKE 'citus%'`)
	})
	if called := r.calls(r.cluster.Coordinator); len(called) > 0 {
		t.Errorf("the coordinator ran %v itself", called)
	}
	// This calls a query in a transaction, which stays on the coordinator.
	r.Verify()
}

// countCalls has every server count the calls of its functions from now on.
func (r *rig) countCalls() {
	for _, server := range append([]*testenv.Node{r.cluster.Coordinator}, r.cluster.Nodes...) {
		column[string](r, server, "ALTER SYSTEM SET track_functions = 'pl'")
		column[bool](r, server, "SELECT pg_reload_conf()")
	}
}

// calls names the apply and sweep functions whose bodies have run on a server.
func (r *rig) calls(server *testenv.Node) []string {
	return column[string](r, server, `SELECT schemaname || '.' || funcname FROM pg_stat_user_functions
		WHERE funcname IN ('apply', 'sweep') AND calls > 0 ORDER BY 1`)
}

func (r *rig) awaitCallsOnEveryNode() {
	wanted := []string{"prompt.sweep"} // the one join with something to sweep
	for _, join := range r.allJoins() {
		wanted = append(wanted, join+".apply")
	}
	for _, node := range r.cluster.Nodes {
		for _, function := range wanted {
			r.Await("every node to run "+function, func() bool { return slices.Contains(r.calls(node), function) })
		}
	}
}

func (r *rig) expectRowsOnEveryNode() {
	r.t.Helper()
	for i, node := range r.cluster.Nodes {
		filled := column[string](r, node, filledSchemas)
		for _, join := range r.allJoins() {
			if !slices.Contains(filled, join) {
				r.t.Errorf("node %d holds no row of %s", i+1, join)
			}
		}
	}
	if filled := column[string](r, r.cluster.Coordinator, filledSchemas); len(filled) > 0 {
		r.t.Errorf("the coordinator holds shards of %v", filled)
	}
}
