package tables

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

// rig is a database and a project directory. Nothing listens at its NATS_URL until it gets a stream.
type rig struct {
	testing.TB
	testenv.DB
	testenv.Project
	js     jetstream.JetStream
	stream string
}

func newRig(t testing.TB, tables string) *rig {
	t.Helper()
	url := testenv.Database(t)
	r := &rig{TB: t, DB: testenv.Connect(t, url), Project: testenv.NewProject(t, "DATABASE_URL="+url, "NATS_URL=nats://127.0.0.1:1")}
	r.Exec(tables)
	return r
}

// withStream gives the source of a definition.
func (r *rig) withStream() string {
	r.js, r.stream = testenv.JetStream(r.TB, testenv.NATS(r.TB)), testenv.Name(r.TB)
	testenv.Stream(r.TB, r.js, jetstream.StreamConfig{Name: r.stream})
	r.Project.Setenv("NATS_URL=" + testenv.NATS(r.TB))
	return fmt.Sprintf("sources: {shop: {stream: %s, subjects: [%[1]s.>]}}\n", r.stream)
}

func (r *rig) withDebezium() string {
	return strings.Replace(r.withStream(), "subjects:", "envelope: debezium, subjects:", 1)
}

// declare writes joins that are each given with the query that they must equal, unless they are that query.
func declare(joins map[string][2]string) (yaml string) {
	for name, join := range joins {
		yaml += fmt.Sprintf("  %s: {partitions: 3, %s}\n", name, cmp.Or(join[0], fmt.Sprintf("query: %q", join[1])))
	}
	return yaml
}

func (r *rig) publish(event, body string) {
	r.Helper()
	_, err := r.js.Publish(r.Context(), r.stream+"."+event, []byte(body))
	testenv.Must(r.TB, err)
}

// begin runs a statement in a transaction that stays open.
func (r *rig) begin(sql string) (commit func()) {
	r.Helper()
	tx, err := r.Pool.Begin(r.Context())
	testenv.Must(r.TB, err)
	r.Cleanup(func() { _ = tx.Rollback(context.Background()) })
	_, err = tx.Exec(r.Context(), sql)
	testenv.Must(r.TB, err)
	return func() { testenv.Must(r.TB, tx.Commit(r.Context())) }
}

func (r *rig) pgjoin(command string) string {
	r.Helper()
	return r.Run(strings.Fields(command)...)
}

func (r *rig) fails(command string, parts ...string) {
	r.Helper()
	output, err := r.Try(strings.Fields(command)...)
	if testenv.Contains(r.TB, output, parts...); err == nil {
		r.Errorf("pgjoin %s did not fail", command)
	}
}

func (r *rig) deploy(yaml string) {
	r.Helper()
	r.Write("joins.yaml", yaml)
	r.pgjoin("generate")
	r.pgjoin("migrate up")
}

// difference is the query for the rows in which a view and a query differ, as text.
func difference(view, query string) string {
	return fmt.Sprintf(`WITH want AS (SELECT _row::text AS r FROM (%s) _row), got AS (SELECT _row::text AS r FROM (TABLE %s OFFSET 0) _row)
		(SELECT 'missing ' || r FROM (TABLE want EXCEPT ALL TABLE got) rows LIMIT 5) UNION ALL
		(SELECT 'unexpected ' || r FROM (TABLE got EXCEPT ALL TABLE want) rows LIMIT 5)`, query, view)
}

// drained runs statements, and then expects a join's results to be those of a query.
func (r *rig) drained(sql, join, query string) {
	r.Helper()
	r.Exec(sql)
	r.pgjoin("worker --drain")
	r.Expect(difference(join+".results", query), "")
}
