package queries

import (
	"strings"
	"testing"
	"time"

	"github.com/pgjoin/pgjoin/ingest"
	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/testenv"
	"github.com/pgjoin/pgjoin/internal/testjoin"
	"github.com/pgjoin/pgjoin/procedures"
	"github.com/pgjoin/pgjoin/ttl"
)

const shopEvents = `
events:
  orders:   {id: order_id, fields: {order_id: text, customer: text, total: numeric, at: timestamptz}}
  payments: {id: payment_id, fields: {payment_id: text, order_id: text, amount: numeric}}
  views:    {fields: {page: text, visitor: bigint, seconds: bigint, at: timestamptz}}
joins:
`

// rig feeds one log to every join of a definition, at a stream time that the test moves.
type rig struct {
	*testing.T
	testenv.DB
	joins []*procedures.Join
	log   []ingest.Stored
	now   time.Time
}

func newRig(t *testing.T, joins string) *rig {
	t.Helper()
	url := testenv.Database(t)
	testjoin.Install(t, url, shopEvents+joins)
	r := &rig{T: t, DB: testenv.Session(t, url), now: logStart}
	r.Exec("SET timezone = 'UTC'")
	var err error
	r.joins, err = procedures.Load(t.Context(), r.Pool)
	testenv.Must(t, err)
	return r
}

// add takes messages such as `orders "order_id": "o1"`.
func (r *rig) add(messages ...string) {
	for _, text := range messages {
		event, members, _ := strings.Cut(text, " ")
		message := catalog.Message{Subject: "events." + event, Body: []byte("{" + members + "}")}
		r.log = append(r.log, ingest.Stored{Message: message, Seq: uint64(len(r.log) + 1), StoredAt: r.now})
	}
}

func (r *rig) send(messages ...string) {
	r.Helper()
	r.add(messages...)
	for _, join := range r.joins {
		testenv.Must(r, ingest.ApplyLog(r.Context(), join, 0, r.log, ingest.LogOptions{Until: r.now}))
	}
}

// wait lets stream time pass, and sweeps.
func (r *rig) wait(d time.Duration) {
	r.Helper()
	r.now = r.now.Add(d)
	r.send()
	for _, join := range r.joins {
		_, err := ttl.Drain(r.Context(), join, 2)
		testenv.Must(r, err)
	}
}

// expect compares a query's rows, in the order of their text.
func (r *rig) expect(sql string, rows ...string) {
	r.Helper()
	r.Expect("SELECT * FROM ("+sql+") r ORDER BY r::text COLLATE \"C\"", strings.Join(rows, "\n"))
}

// stored counts the rows of a join's tables whose names match.
func (r *rig) stored(join, names string) int {
	r.Helper()
	return r.Number(`SELECT coalesce(sum((xpath('//n/text()', query_to_xml(format('SELECT count(*) AS n FROM %s', oid::regclass), false, true, '')))[1]::text::int), 0)
		FROM pg_class WHERE relnamespace = '` + join + `'::regnamespace AND relkind = 'r' AND relname ~ '` + names + `'`)
}
