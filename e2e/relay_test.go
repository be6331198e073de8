package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

const publishedYAML = `
sources:
  shop: {stream: $STREAM, subjects: [$STREAM.>]}
events:
  order: {id: order_id, fields: {order_id: text, customer: text}}
  payment: {id: payment_id, fields: {payment_id: text, order_id: text, amount: bigint}}
joins:
  j:
    kind: equi
    how: left
    left: order
    right: payment
    key: order_id
    partitions: 3
    select: {order_id: l.order_id, customer: l.customer, amount: r.amount}
    changes: `

const relayIdle = "SELECT backlog, last_error FROM pgjoin.feeds"

// publishedChange is the documented body of a message.
type publishedChange struct {
	Join, Feed, Relation          string
	Partition, Seq, Diff, Omitted int
	Fields                        json.RawMessage
}

// subscribe reads the messages on $OTHER.j, and fails unless each partition's come in order, once and without a gap.
func (s *system) subscribe() []publishedChange {
	s.t.Helper()
	consumer, err := s.js.CreateConsumer(s.t.Context(), s.otherStream,
		jetstream.ConsumerConfig{FilterSubject: s.otherStream + ".j", AckPolicy: jetstream.AckNonePolicy})
	testenv.Must(s.t, err)
	count := int(consumer.CachedInfo().NumPending)
	if count == 0 {
		return nil
	}
	batch, err := consumer.Fetch(count, jetstream.FetchMaxWait(testenv.Patience))
	testenv.Must(s.t, err)
	var changes []publishedChange
	last := map[int]int{}
	for msg := range batch.Messages() {
		var c publishedChange
		testenv.Must(s.t, json.Unmarshal(msg.Data(), &c))
		if before, seen := last[c.Partition]; seen && c.Seq != before+1 {
			s.t.Fatalf("row %d follows row %d in partition %d", c.Seq, before, c.Partition)
		}
		last[c.Partition] = c.Seq
		h := msg.Headers()
		if h.Get("Nats-Msg-Id") != fmt.Sprintf("%s.%d.%d", c.Feed, c.Partition, c.Seq) || h.Get("Pgjoin-Feed") != "j" ||
			h.Get("Pgjoin-Partition") != strconv.Itoa(c.Partition) || h.Get("Pgjoin-Seq") != strconv.Itoa(c.Seq) ||
			(h.Get("Pgjoin-Omitted") != "") != (c.Omitted > 0) {
			s.t.Fatalf("the headers %v do not fit %s", h, msg.Data())
		}
		changes = append(changes, c)
	}
	testenv.Must(s.t, batch.Error())
	return changes
}

// expectRebuilt fails unless the changes add up to the results that meet a condition.
func (s *system) expectRebuilt(changes []publishedChange, where string) {
	s.t.Helper()
	count := func(rows map[string]int, fields []byte, diff int) {
		var row struct {
			OrderID  string `json:"order_id"`
			Customer string
			Amount   int
		}
		testenv.Must(s.t, json.Unmarshal(fields, &row))
		key := fmt.Sprint(row)
		if rows[key] += diff; rows[key] < 0 {
			s.t.Fatalf("%s goes before it came", fields)
		}
		if rows[key] == 0 {
			delete(rows, key)
		}
	}
	got, want := map[string]int{}, map[string]int{}
	for _, c := range changes {
		count(got, c.Fields, c.Diff)
	}
	for row := range strings.Lines(s.Query(asJSON("j.results") + " WHERE " + where)) {
		count(want, []byte(row), 1)
	}
	if len(want) == 0 || !maps.Equal(got, want) {
		s.t.Fatalf("the feed adds up to %d different rows, which are not the %d of the results", len(got), len(want))
	}
}

func ordersThenPayments(prefix string, n int) (events []event) {
	for i := range n {
		events = append(events, order(fmt.Sprint(prefix, i), "ann"))
	}
	for i := range n {
		events = append(events, payment(fmt.Sprint("p", prefix, i), fmt.Sprint(prefix, i*7%n), i+1))
	}
	return events
}

func (s *system) limitOther(config jetstream.StreamConfig) {
	s.t.Helper()
	config.Name, config.Subjects = s.otherStream, []string{s.otherStream + ".>"}
	_, err := s.js.UpdateStream(s.t.Context(), config)
	testenv.Must(s.t, err)
}

func TestASubscriberRebuildsTheResultsAcrossWorkerKills(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.deploy(publishedYAML + "{subject: $OTHER.j}")
	// The subscription shows when the relay is in the middle of a page.
	sent, err := s.js.Conn().SubscribeSync(s.otherStream + ".j")
	testenv.Must(t, err)
	for round := range 3 {
		s.publish(ordersThenPayments(fmt.Sprint("r", round, "-"), 1000)...)
		// Under its predecessor's name a worker need not wait for the lease.
		worker := s.Start("worker", "--id", "only")
		for seen := 0; seen < 300; {
			msg, err := sent.NextMsg(testenv.Patience)
			testenv.Must(t, err)
			if strings.Contains(string(msg.Data), fmt.Sprint(`"r`, round, "-")) {
				seen++
				// The stream has another writer too.
				testenv.Must(t, s.js.Conn().Publish(s.otherStream+".noise", nil))
			}
		}
		testenv.Must(t, worker.Kill())
	}
	s.Run("worker", "--drain", "--id", "only")
	s.Expect(relayIdle, "0|")
	changes := s.subscribe()
	s.Expect("SELECT count(*) FROM j.changes", strconv.Itoa(len(changes)))
	s.expectRebuilt(changes, "true")
}

func TestFromNowSkipsTheBacklogAndNothingAfterIt(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.deploy(publishedYAML + "{subject: $OTHER.j, from: now}")
	s.publish(ordersThenPayments("old", 1500)...)
	// With the partitions locked, the new events are stored before any of the backlog is applied.
	lock, err := s.Pool.Begin(t.Context())
	testenv.Must(t, err)
	defer func() { _ = lock.Rollback(t.Context()) }()
	_, err = lock.Exec(t.Context(), "SELECT pgjoin._lock_join('j')")
	testenv.Must(t, err)
	s.startWorker()
	s.Await("SELECT skip_until IS NOT NULL FROM pgjoin._relays", "t")
	s.publish(ordersThenPayments("new", 20)...)
	testenv.Must(t, lock.Rollback(t.Context()))
	s.awaitRead(3040)
	s.Await(relayIdle, "0|")
	s.expectRebuilt(s.subscribe(), "order_id LIKE 'new%'")
}

func TestARefusedRowHoldsBackItsFollowersAndAnOversizedOneIsAnnounced(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	// The stream has no room for the second row, but would have for the third.
	s.limitOther(jetstream.StreamConfig{MaxMsgSize: 4000, MaxBytes: 4000, Discard: jetstream.DiscardNew})
	s.deploy(strings.Replace(publishedYAML, "partitions: 3", "partitions: 1", 1) + "{subject: $OTHER.j}")
	s.publish(order("a", strings.Repeat("a", 1500)), order("b", strings.Repeat("b", 2500)), order("c", "cy"),
		order("d", strings.Repeat("d", 5000)), order("e", "eve"))
	s.startWorker()
	s.Await("SELECT last_error LIKE '%maximum bytes%' FROM pgjoin.feeds", "t")
	s.limitOther(jetstream.StreamConfig{MaxMsgSize: 4000})
	s.Await(relayIdle, "0|")

	var whole []publishedChange
	for _, c := range s.subscribe() {
		if c.Omitted == 0 {
			whole = append(whole, c)
			continue
		}
		s.Expect(fmt.Sprint("SELECT fields ->> 'order_id' FROM j.changes WHERE seq = ", c.Seq), "d")
	}
	s.expectRebuilt(whole, "order_id <> 'd'")
}

func TestAFeedWaitsUnsweptForItsStreamAndIsNeverInput(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	const shortTTL = "\n    ttl: {changes: 1ms}"
	s.deploy(publishedYAML + "{subject: nowhere.$OTHER}" + shortTTL)
	s.publish(ordersThenPayments("o", 10)...)
	_, err := s.js.PublishMsg(t.Context(), &nats.Msg{
		Subject: s.stream + ".order", Header: nats.Header{"Pgjoin-Feed": {"j"}}, Data: []byte(order("echo", "ann").body),
	})
	testenv.Must(t, err)
	if output, err := s.Try("worker", "--drain"); err == nil || !strings.Contains(output, "nats stream add J_CHANGES") {
		t.Fatalf("the drain ended with %v:\n%s", err, output)
	}
	s.Expect("SELECT ignored FROM pgjoin.ledger", "1")
	s.Expect("SELECT backlog > 0, last_error LIKE 'no stream takes nowhere.%' FROM pgjoin.feeds", "t|t")
	s.Expect("SELECT pgjoin._feed_read('j', 0)", "0")

	s.deploy(publishedYAML + "{subject: $OTHER.j}" + shortTTL)
	s.Expect("SELECT read FROM pgjoin.ledger", "21")
	s.drain()
	s.expectRebuilt(s.subscribe(), "true")
	s.Expect("SELECT bool_and(pgjoin._feed_read('j', partition) = feed_seq) FROM pgjoin._all_partitions()", "t")
}

func TestARunNeedsNoStreamForItsFeed(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	yaml := strings.ReplaceAll(publishedYAML, "$STREAM", s.stream) + "{subject: nowhere." + s.stream + "}"
	s.Write("joins.yaml", yaml)
	s.Write("orders.csv", "order_id,customer\no1,ann\n")
	s.Run("run", "joins.yaml", "order=orders.csv", "--database-url", s.URL, "--nats-url", testenv.NATS(t))
	s.Expect("SELECT order_id, backlog FROM j.results, pgjoin.feeds", "o1|1")
}
