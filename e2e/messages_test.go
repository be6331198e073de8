package e2e

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/pgjoin/pgjoin/ingest"
	"github.com/pgjoin/pgjoin/internal/admin/deadletters"
	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/testenv"
	"github.com/pgjoin/pgjoin/internal/testjoin"
	"github.com/pgjoin/pgjoin/procedures"
)

func TestElementsOfAMessageAreJoinedOnceEachWhereverAWorkerDies(t *testing.T) {
	t.Parallel()
	joins := map[string]string{
		"pairs":   "kind: one_to_many, how: full, left: a, right: b, key: k, select: {id: r.id, share: 100 / r.v}",
		"delayed": "kind: latest, how: left, left: b, right: a, key: k, delay: 3, cutoff: 30",
		"self":    "kind: equi, left: {event: b, key: k}, right: {event: b, key: v}, match: 1 / l.v < 1",
		"total":   `query: "select k, count(*), sum(100 / v) from c group by 1"`,
	}
	yaml := `
events:
  a: {time: t, fields: {k: bigint, v: bigint, t: bigint}}
  b: {id: id, time: t, fields: {id: bigint, k: bigint, v: bigint, t: bigint}}
  c: {fields: {k: bigint, v: bigint}}
joins:
`
	for name, join := range joins {
		yaml += fmt.Sprintf("  %s_single: {partitions: 3, %s}\n  %[1]s_batched: {partitions: 3, %[2]s}\n", name, join)
	}
	db := testenv.Connect(t, testenv.Database(t))
	testjoin.Install(t, db.URL, yaml)

	var single, batched []ingest.Stored
	random, at := rand.New(rand.NewPCG(1, 1)), time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
	add := func(log *[]ingest.Stored, body string) {
		*log = append(*log, ingest.Stored{Message: catalog.Message{Subject: "events._", Body: []byte(body)}, Seq: uint64(len(*log) + 1), StoredAt: at})
	}
	for i := range 8 {
		var bodies []string
		for range 1 + random.IntN(25) {
			bodies = append(bodies, fmt.Sprintf(`{"type": "%c", "id": %d, "k": %d, "v": %s, "t": %d}`, "abbc"[random.IntN(4)],
				random.IntN(6), random.IntN(5), []string{"0", "1", "2", "3", "4", `"x"`}[random.IntN(6)], len(single)/2+random.IntN(8)))
			add(&single, bodies[len(bodies)-1])
		}
		add(&batched, []string{"[" + strings.Join(bodies, ",") + "]", strings.Join(bodies, "\n")}[i%2])
		at = at.Add(time.Second)
	}

	killed := errors.New("killed")
	for name := range joins {
		whole, err := procedures.Find(t.Context(), db.Pool, name+"_single")
		testenv.Must(t, err)
		testenv.Must(t, ingest.ApplyLog(t.Context(), whole, 0, single, ingest.LogOptions{BatchSize: 1}))
		cut, err := procedures.Find(t.Context(), db.Pool, name+"_batched")
		testenv.Must(t, err)
		for lives, err := 1, killed; err != nil; lives++ {
			commits := 0
			err = ingest.ApplyLog(t.Context(), cut, 0, batched, ingest.LogOptions{BatchSize: 1, AfterBatch: func(int) error {
				if commits++; commits == lives {
					return killed
				}
				return nil
			}})
			if !errors.Is(err, killed) {
				testenv.Must(t, err)
			}
		}
		for _, query := range []string{
			"SELECT r::text FROM %s.results r ORDER BY 1", "SELECT reason, body FROM %s.dead_letters ORDER BY 1, 2",
			"SELECT read, applied, duplicate, ignored, rejected FROM pgjoin.ledger WHERE join_name = '%s'",
		} {
			db.Expect(fmt.Sprintf(query, cut.Name), db.Query(fmt.Sprintf(query, whole.Name)))
		}
	}
}

func TestDeadLettersOfBatchesAreReplayedElementByElement(t *testing.T) {
	t.Parallel()
	const yaml = `
sources:
  shop: {stream: $STREAM, subjects: [$STREAM.>], split: rows}
events:
  sale: {id: id, fields: {id: bigint, day: date, shop: {type: text, from: $.shop}}}
joins:
  j: {partitions: 2, query: table sale}
`
	s := newSystem(t)
	s.deploy(yaml)
	s.publish(event{"sale", `{"shop": "a", "rows": [{"id": 1, "day": "01.02.2020"}, {"id": 2, "day": "2020-01-01"}, {"id": 2, "day": "02.02.2020"},
		{"id": 3, "day": "03.02.2020"}, {"id": 3, "day": "2020-01-03"}]}`},
		event{"sale", `{"shop": "b", "records": [{"id": 4, "day": "2020-01-04"}, {"id": 5, "day": "never"}]}`})
	s.drain()
	s.Expect("SELECT headers -> 'Pgjoin-Element' ->> 0, field FROM j.dead_letters ORDER BY seq, 1", "1|day\n3|day\n4|day\n|")

	mended := strings.Replace(yaml, "day: date", `day: {type: date, format: ["%d.%m.%Y", "%F"]}`, 1)
	s.deploy(mended)
	s.expectReplay(deadletters.Report{Joined: 2, Stale: 1, Rejected: 1})
	s.deploy(strings.Replace(mended, "split: rows", "split: records", 1))
	s.expectReplay(deadletters.Report{DryRun: true, Split: 1}, "--dry-run")
	s.expectReplay(deadletters.Report{Split: 1, Joined: 1, Rejected: 1})
	s.Expect("SELECT id, day::text, shop FROM j.results ORDER BY 1", "1|2020-02-01|a\n2|2020-02-02|a\n3|2020-01-03|a\n4|2020-01-04|b")
	s.Expect("SELECT read, rejected FROM pgjoin.ledger", "7|1")
}

func TestTenantsInTheSubjectStayApartAndProtobufJoinsWithJSON(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.Write("shop.proto", `syntax = "proto3"; package shop; message Payment { string order_id = 1; int64 cents = 2; }`)
	s.deploy(`
sources:
  shop: {stream: $STREAM, subjects: [$STREAM.>]}
events:
  order: {fields: {tenant: {type: text, from: {token: 3}}, order_id: text, at: {type: timestamptz, from: {nats: stored_at}}}}
  payment:
    protobuf: {file: shop.proto, message: shop.Payment}
    fields: {tenant: {type: text, from: {header: Tenant}}, order_id: text, cents: bigint}
joins:
  j: {kind: one_to_many, left: order, right: payment, key: [tenant, order_id], select: {tenant: l.tenant, cents: r.cents, at: l.at}}
`)
	s.publish(event{"order.a", `{"order_id": "o"}`}, event{"order.b", `{"order_id": "o"}`})
	for _, body := range []string{"\x0a\x01o\x10\x05", "\x0a\x09o"} {
		_, err := s.js.PublishMsg(t.Context(), &nats.Msg{Subject: s.stream + ".payment", Header: nats.Header{"tenant": {"a"}}, Data: []byte(body)})
		testenv.Must(t, err)
	}
	s.Write("orders.csv", "tenant,order_id\nc,o\nno.token,o\n")
	s.Write("payments.jsonl", `{"tenant": "c", "order_id": "o", "cents": 7}`)
	output, _ := s.Try("publish", "--definition", "joins.yaml", "order=orders.csv", "payment=payments.jsonl")
	testenv.Contains(t, output, `orders.csv:3: invalid: tenant is read from the subject, which cannot hold "no.token"`)
	s.drain()
	s.Expect("SELECT tenant, cents, at > now() - interval '1 hour' FROM j.results ORDER BY 1", "a|5|t\nc|7|t")
	s.Expect("SELECT event, left(detail, 36) FROM j.dead_letters ORDER BY seq", "payment|the message is not a Protobuf shop.P\norder|tenant is read from the subject, whi")
}
