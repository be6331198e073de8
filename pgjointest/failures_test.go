package pgjointest_test

import (
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/pgjoin/pgjoin/pgjointest"
)

const shares = `
events:
  order:    {id: id, fields: {id: text, parts: bigint}}
  customer: {table: customers, id: id, fields: {id: text}}
joins:
  shares:
    query: select id, 100 / parts as share from "order" left join customer using (id)
    into: {table: public.shares, key: [id]}
`

func TestARejectedMessageFailsTheTestOnceWithItsCause(t *testing.T) {
	t.Parallel()
	d := &doomed{TB: t}
	env := pgjointest.Start(d, write(t, shares), pgjointest.WithSQL("create table shares (id text primary key, share bigint check (share < 100))"))
	d.fails(func() { env.Send("order", `{"id": "o1", "parts": "two"}`) }, `shares rejected order {"id": "o1", "parts": "two"} as invalid: parts: `, "SendRejected")
	d.fails(func() { env.Send("order", `{"id": "o2", "parts": 0}`) }, "as failed", "division by zero")
	d.fails(func() { env.SendMsg(&nats.Msg{Subject: "events.oder", Data: []byte("{}")}) }, "unknown_type")
	env.Send("order", `{"id": "o3", "parts": 4}`)

	for range 2 {
		if got := env.SendRejected("order", `{"parts": 4}`); got.Reason != "no_key" || got.Field != "id" || got.Body != `{"parts": 4}` {
			t.Errorf("got %+v", got)
		}
	}
	d.fails(func() { env.SendRejected("order", `{"id": "o4", "parts": 5}`) }, "no join rejected the order event")
	env.RequireRows("table shares", [][]string{{"o3", "25"}, {"o4", "20"}})
	d.fails(func() { env.Send("order", `{"id": "o5", "parts": 1}`) }, "public.shares refuses the row", "o5", "shares_share_check")
}

func TestRejectionsCanBeAllowed(t *testing.T) {
	env := start(t, shares, pgjointest.AllowRejections())
	env.Send("order", []byte{0xff, 0}, `{"id": "o1", "parts": 2}`)
	if got := env.DeadLetters(); len(got) != 1 || got[0].Body != "\xff\x00" || got[0].Seq != 1 {
		t.Errorf("got %+v", got)
	}
	env.RequireRows("table shares", [][]string{{"o1", "50"}})
}

func TestMistakesInATestAreNamed(t *testing.T) {
	t.Parallel()
	d := &doomed{TB: t}
	d.fails(func() { pgjointest.Start(d, "absent.yaml") }, "absent.yaml")
	d.fails(func() { pgjointest.Start(d, t.TempDir()) }, "holds no migration")
	d.fails(func() { pgjointest.Start(d, shop, pgjointest.WithSQL("crate table")) }, "set the database up", "crate")
	const unknownFunction = "events: {a: {fields: {n: bigint}}}\njoins: {j: {query: select nosuch(n) from a}}"
	d.fails(func() { pgjointest.Start(d, write(t, unknownFunction)) }, "joins.yaml:2:", "nosuch")

	env := pgjointest.Start(d, write(t, shares))
	d.fails(func() { env.Send("oder", "{}") }, `no event named "oder"; the events are order`)
	d.fails(func() { env.Send("customer", "{}") }, "table public.customers", "with SQL")
	d.fails(func() { env.Send("order") }, "no value")
	d.fails(func() { env.Send("order", func() {}) }, "encode order at index 0")
	d.fails(func() { env.SendMsg(&nats.Msg{Subject: "shop.order"}) }, "none takes the subject shop.order, only events.>")
	d.fails(func() { env.NATSURL() }, "WithOwnNATS")
	d.fails(func() { env.Advance(-time.Second) }, "cannot go back")
	d.fails(func() { env.Rows("select nothing") }, `column "nothing" does not exist`)
}

func TestTheDifferenceMarksMissingAndUnexpectedRows(t *testing.T) {
	t.Parallel()
	d := &doomed{TB: t}
	env := pgjointest.Start(d, write(t, shares))
	const rows = `select * from (values ('b', 2.50), ('c ', null), ('a', 1) order by 1) v (name, amount)`
	env.RequireRows(rows, [][]string{{"c ", "NULL"}, {"a", "1"}, {"b", "2.50"}})
	d.fails(func() { env.RequireRows(rows, [][]string{{"a", "1"}, {"b", "2.5"}, {"c", "NULL"}}) }, rows+`

  name | amount
  a    | 1
- b    | 2.5
- c    | NULL
+ b    | 2.50
+ "c " | NULL
`)
	d.fails(func() {
		env.RequireRows(rows+" ORDER BY 1 DESC", [][]string{{"a", "1"}, {"b", "2.50"}, {"c ", "NULL"}})
	}, "\n+ b", "\n- b")
	d.fails(func() { env.RequireRows(rows, nil) }, "\n+ a")
}
