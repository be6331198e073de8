package pgjointest_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/testenv"
	"github.com/pgjoin/pgjoin/internal/testservers"
	"github.com/pgjoin/pgjoin/pgjointest"
)

func TestTestsOfOneDefinitionShareServersAndNothingElse(t *testing.T) {
	t.Parallel()
	postgres, err := testservers.PostgresURL()
	testenv.Must(t, err)
	var names [2]string
	t.Run("both", func(t *testing.T) {
		var envs [2]*pgjointest.Env
		for i := range envs {
			envs[i] = pgjointest.Start(t, shop, pgjointest.WithPostgres(postgres), pgjointest.WithNATS(testenv.NATS(t)))
			envs[i].Send("order", map[string]int{"order_id": i})
		}
		for i, env := range envs {
			env.RequireRows("select key ->> 'order_id' from paid.pending", [][]string{{fmt.Sprint(i)}})
			names[i] = env.Rows("select current_database()")[0][0]
		}
	})
	testenv.Connect(t, postgres).Expect(fmt.Sprintf("SELECT datname FROM pg_database WHERE datname IN ('%s', '%s')", names[0], names[1]), "")
	for stream := range testenv.JetStream(t, testenv.NATS(t)).StreamNames(t.Context()).Name() {
		if strings.HasPrefix(stream, names[0]) || strings.HasPrefix(stream, names[1]) {
			t.Errorf("stream %s is left", stream)
		}
	}
}

const everySource = `
sources:
  shop: {stream: SHOP, subjects: [shop.>], lanes: {count: 2, token: 3}}
  bank: {stream: BANK, subjects: [bank.*.*], envelope: cloudevents}
  cdc:  {stream: CDC, subjects: [cdc.>], envelope: debezium}
events:
  order:   {source: shop, id: id, fields: {id: text, currency: text, customer: text}}
  payment: {source: bank, id: id, fields: {id: text, region: {type: text, from: {token: 3}}}}
  people:  {source: cdc, id: customer, fields: {customer: text, name: text}}
  rate:    {bucket: rates, id: currency, fields: {currency: text, rate: numeric}}
joins:
  report:
    query: select id, region, name, rate from "order" left join payment using (id) left join people using (customer) left join rate using (currency)
    partitions: 2
    changes: {subject: out.report}
`

func TestEveryKindOfSourceAndAPublishedFeedWorkFromMigrations(t *testing.T) {
	t.Parallel()
	env := pgjointest.Start(t, generated(t, everySource))
	env.Send("order", []string{`{"id": "o1", "currency": "EUR", "customer": "c1"}`, `{"id": "o2"}`})
	env.Send("payment", `{"id": "o1", "region": "eu"}`)
	env.Send("people", `{"customer": "c1", "name": "Ann"}`)
	env.Send("rate", `{"currency": "EUR", "rate": 1.1}`)
	env.SendMsg(&nats.Msg{Subject: "bank.payment.us", Data: []byte(`{"specversion": "1.0", "type": "payment", "data": {"id": "o2"}}`)})
	_, err := env.JetStream().Publish(t.Context(), "shop.order.o3", []byte(`{"id": "o3"}`))
	testenv.Must(t, err)
	const null = pgjointest.Null
	env.RequireRows("table report.results", [][]string{{"o1", "eu", "Ann", "1.1"}, {"o2", "us", null, null}, {"o3", null, null, null}})

	env.Delete("order", `{"id": "o2"}`, `{"id": "o3"}`)
	env.Delete("payment", `{"id": "o1", "region": "eu"}`)
	env.Delete("people", `{"customer": "c1"}`)
	env.Delete("rate", `{"currency": "EUR"}`)
	env.RequireRows("table report.results", [][]string{{"o1", null, null, null}})

	feed, err := env.JetStream().Stream(t.Context(), "REPORT_CHANGES")
	testenv.Must(t, err)
	last, err := feed.GetLastMsgForSubject(t.Context(), "out.report")
	testenv.Must(t, err)
	env.RequireRows("select count(*) from report.changes", [][]string{{fmt.Sprint(last.Sequence)}})
}

func TestTheTestsOwnTablesAndFunctionsAreJoined(t *testing.T) {
	env := start(t, `
events:
  order:    {id: id, fields: {id: text, customer: bigint}}
  customer: {table: customers, id: customer, fields: {customer: bigint, name: text}}
joins:
  named: {query: 'select id, public.shout(name) as name from "order" join customer using (customer)'}
`, pgjointest.WithSQL(`create table customers (customer bigint primary key, name text, vip boolean default true);
		insert into customers values (1, 'ann');
		create function shout(text) returns text immutable return upper($1)`))
	env.Send("order", `{"id": "o1", "customer": 1}`)
	env.RequireRows("select name, vip from named.results, (select vip from customers) c where id = $1", [][]string{{"ANN", "t"}}, "o1")
	_, err := env.Pool().Exec(t.Context(), "update customers set name = 'bob'")
	testenv.Must(t, err)
	env.Sync()
	testenv.Connect(t, env.DatabaseURL()).Expect("SELECT name FROM named.results", "BOB")
}

func TestMigrationsOfTablesAloneAndATriggerThatWritesToOne(t *testing.T) {
	t.Parallel()
	env := pgjointest.Start(t, generated(t, `
events:
  orders:  {table: orders, id: id, fields: {id: bigint}}
  parcels: {table: parcels, id: id, fields: {id: bigint}}
joins:
  placed: {query: select id from orders, partitions: 1, into: {table: public.placed, key: [id]}}
  packed: {query: select id from parcels, partitions: 1}
`), pgjointest.WithSQL("create table orders (id bigint primary key); create table parcels (id bigint primary key)"))
	env.Exec(`create function pack() returns trigger language plpgsql as 'begin insert into public.parcels values (new.id); return null; end';
		create trigger pack after insert on placed for each row execute function pack();
		insert into orders values (1)`)
	testenv.Connect(t, env.DatabaseURL()).Expect("TABLE packed.results", "1")
}

func TestAServerOfItsOwnHasTheRealNames(t *testing.T) {
	env := start(t, strings.Replace(everySource, "out.report", "out.report, from: now", 1), pgjointest.WithOwnNATS())
	js := testenv.JetStream(t, env.NATSURL())
	rates, err := js.KeyValue(t.Context(), "rates")
	testenv.Must(t, err)
	_, err = rates.PutString(t.Context(), "EUR", `{"rate": 1.1}`)
	testenv.Must(t, err)
	env.Sync()
	_, err = js.Publish(t.Context(), "shop.order.o1", []byte(`{"id": "o1", "currency": "EUR"}`), jetstream.WithExpectStream("SHOP"))
	testenv.Must(t, err)
	env.RequireRows("select id, rate from report.results", [][]string{{"o1", "1.1"}})

	subscriber, err := js.OrderedConsumer(t.Context(), "REPORT_CHANGES", jetstream.OrderedConsumerConfig{})
	testenv.Must(t, err)
	change, err := subscriber.Next()
	testenv.Must(t, err)
	testenv.Contains(t, string(change.Data()), `"id":"o1"`)
}
