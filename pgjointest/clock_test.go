package pgjointest_test

import (
	"testing"
	"time"

	"github.com/pgjoin/pgjoin/pgjointest"
)

var newYear = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)

func TestAChainedTimeoutFiresAfterExactlyTwoDays(t *testing.T) {
	t.Parallel()
	env := pgjointest.Start(t, shop)
	env.Send("order", map[string]any{"order_id": "o1"}, []byte(`{"order_id": "o2"}`), `{"order_id": "o3"}`)
	env.Advance(time.Hour)
	type payment struct {
		ID    string `json:"payment_id"`
		Order string `json:"order_id"`
	}
	env.Send("payment", payment{"p1", "o1"}, &payment{"p2", "o2"})
	env.Advance(48*time.Hour - time.Millisecond)
	env.Send("shipment", `{"order_id": "o2"}`)
	env.RequireRows("select order_id from unshipped.results", nil)
	env.Advance(time.Millisecond)
	env.RequireRows("select order_id, total from unshipped.results", [][]string{{"o1", pgjointest.Null}})
	env.Delete("payment", payment{"p1", "o1"})
	env.RequireRows("select order_id from unshipped.results", nil)
}

func TestOneAdvanceStartsEachTimerOfAChainAtItsOwnMoment(t *testing.T) {
	env := start(t, `
events:
  order:    {id: id, fields: {id: text}}
  payment:  {fields: {id: text}}
  reminder: {fields: {id: text}}
joins:
  unpaid:    {kind: equi, how: anti, left: order, right: payment, key: id, emit: 1h, ttl: {state: 60d}}
  forgotten: {kind: equi, how: anti, left: {join: unpaid}, right: reminder, key: id, emit: 25d, changes: true, ttl: {state: 60d}}
`, pgjointest.WithStartTime(newYear))
	env.Send("order", `{"id": "a"}`)
	env.Advance(10 * time.Minute)
	env.Send("order", `{"id": "b"}`)
	env.AdvanceTo(newYear.AddDate(0, 0, 26))
	env.RequireRows("select fields ->> 'id', at from forgotten.changes order by at", [][]string{
		{"a", "2020-01-26 01:00:00+00"}, {"b", "2020-01-26 01:10:00+00"},
	})
}

func TestNowMovesThroughAQuerysStepsAndIntoItsTable(t *testing.T) {
	env := start(t, `
events:
  view: {fields: {page: text, user_id: text, at: {type: timestamptz, from: {nats: stored_at}}}}
  page: {table: pages, id: page, fields: {page: text, section: text}}
joins:
  busy:
    query: |
      select section, count(distinct user_id) as users from view join page using (page)
      where at > now() - interval '1 hour' group by 1
    into: {table: public.busy, key: [section]}
`, pgjointest.WithStartTime(newYear.AddDate(100, 0, 0)))
	env.Exec(`insert into pages values ('a', 'news'), ('b', 'news');
		create table log (n serial, op text, users bigint);
		create function note() returns trigger language plpgsql as
			'begin insert into public.log (op, users) values (tg_op, new.users); return null; end';
		create trigger note after insert or update or delete on busy for each row execute function note()`)
	env.Send("view", `{"page": "a", "user_id": "ann"}`)
	env.Advance(30 * time.Minute)
	env.Send("view", `{"page": "b", "user_id": "bob"}`)
	env.RequireRows("table busy", [][]string{{"news", "2"}})
	env.Advance(24 * time.Hour)
	env.RequireRows("select op, users from log order by n", [][]string{{"INSERT", "1"}, {"UPDATE", "2"}, {"UPDATE", "1"}, {"DELETE", "NULL"}})
}

func TestWhatOutlivesItsTTLIsGoneAndFailsNoTest(t *testing.T) {
	t.Parallel()
	env := pgjointest.Start(t, shop)
	env.Exec("select pgjoin.set_ttl('paid', 'pending', '2 hours')")
	env.Send("order", `{"order_id": "o1"}`)
	env.Advance(2*time.Hour - time.Second)
	env.RequireRows("select count(*) from paid.pending", [][]string{{"1"}})
	env.Advance(time.Second)
	if letters := env.DeadLetters(); len(letters) != 1 || letters[0].Reason != "expired" || letters[0].Join != "paid" {
		t.Fatalf("got %v", letters)
	}
	env.Send("payment", `{"payment_id": "p1", "order_id": "o1"}`)
	env.Advance(365 * 24 * time.Hour)
	env.RequireRows("select order_id from paid.results union all select reason from paid.dead_letters", nil)
}

func TestAQuietLaneFollowsTheOtherAndFinishReleasesTheRest(t *testing.T) {
	env := start(t, `
sources:
  sales:  {stream: SALES, subjects: [sales.>]}
  prices: {stream: PRICES, subjects: [prices.>]}
events:
  sale:  {source: sales, time: at, fields: {sku: text, at: timestamptz}}
  price: {source: prices, time: at, fields: {sku: text, at: timestamptz}}
joins:
  unpriced: {kind: interval, how: anti, left: sale, right: price, key: sku, between: [0s, 1m], cutoff: 1m, emit: final, quiet_after: 1m}
`, pgjointest.WithStartTime(newYear))
	sell := func(sku string, at time.Time) { env.Send("sale", map[string]any{"sku": sku, "at": at}) }
	sell("a", env.Now())
	env.Advance(2 * time.Minute)
	env.RequireRows("select sku from unpriced.results", nil)
	sell("b", env.Now().Add(10*time.Minute))
	env.RequireRows("select sku from unpriced.results", [][]string{{"a"}})
	env.Finish()
	env.RequireRows("select sku from unpriced.results", [][]string{{"a"}, {"b"}})
}

func TestOneAdvanceStopsWhereverAQuietSidesClockMovesARow(t *testing.T) {
	t.Parallel()
	for options, want := range map[string][][]string{
		"kind: equi, delay: 10m":                                      {{"00:15", "1"}},
		"kind: equi, delay: 10m, emit: 7m":                            {{"00:22", "1"}},
		"kind: interval, between: [0m, 10m], cutoff: 5m, emit: final": {{"00:20", "1"}},
		"kind: equi, cutoff: 80m, keep_results: false":                {{"00:00", "1"}, {"01:25", "-1"}},
	} {
		t.Run(options, func(t *testing.T) {
			env := start(t, `
events:
  a: {time: at, fields: {k: text, at: timestamptz}}
  b: {time: at, fields: {k: text, at: timestamptz}}
joins:
  j: {how: left, left: a, right: b, key: k, quiet_after: 5m, changes: true, partitions: 2, `+options+"}", pgjointest.WithStartTime(newYear))
			env.Send("a", map[string]any{"k": "x", "at": newYear})
			env.Advance(2 * time.Hour)
			env.RequireRows("select to_char(at, 'HH24:MI'), diff from j.changes order by at", want)
		})
	}
}
