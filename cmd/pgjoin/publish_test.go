package main

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

func TestPublishResumesAfterKillsBeyondTheDuplicateWindow(t *testing.T) {
	t.Parallel()
	const rows, window = 40_000, 100 * time.Millisecond
	p, url := newProject(t), testenv.PrivateNATS(t, 0)
	js := testenv.JetStream(t, url)
	stream := testenv.Stream(t, js, jetstream.StreamConfig{Name: "PGJOIN", Subjects: []string{"events.>"}, Duplicates: window})
	// Each row has an identical twin.
	row := func(i int) string { return fmt.Sprintf(`{"type":"order","Order_ID":%d,"order_id":"a"}`, i/2) }
	var text strings.Builder
	for i := range rows {
		text.WriteString(row(i) + "\n")
	}
	p.Write("many.jsonl", text.String())
	p.Write("copy.jsonl", text.String())

	// other publishes one message of someone else's, and returns the stream's length.
	other := func() uint64 {
		ack, err := js.Publish(t.Context(), "events.other", nil)
		testenv.Must(t, err)
		return ack.Sequence
	}
	for range 2 {
		start, others := other(), uint64(1)
		publisher := p.start("publish", "many.jsonl", "--nats-url", url)
		for deadline := time.Now().Add(testenv.Patience); other()-start-others < 3000; others++ {
			if time.Now().After(deadline) {
				t.Fatalf("nothing was published: %s", &publisher.Stderr)
			}
			time.Sleep(time.Millisecond)
		}
		publisher.signal(syscall.SIGKILL).exits(-1)
		time.Sleep(5 * window)
		// These bury the file's last message deeper than the first look at the stream's tail.
		for range 2500 {
			other()
		}
	}
	p.run(0, "publish", "copy.jsonl", "--nats-url", url, "--definition", "joins.yaml").says("0 rejected; skipped")
	p.run(0, "publish", "many.jsonl", "--nats-url", url).says("nothing to send: 40,000 events already published")

	consumer, err := stream.CreateConsumer(t.Context(), jetstream.ConsumerConfig{FilterSubject: "events.order", AckPolicy: jetstream.AckNonePolicy})
	testenv.Must(t, err)
	if stored := consumer.CachedInfo().NumPending; stored != rows {
		t.Fatalf("the stream has %d rows", stored)
	}
	messages, err := consumer.Messages()
	testenv.Must(t, err)
	defer messages.Stop()
	for i := range rows {
		if msg, err := messages.Next(); err != nil || string(msg.Data()) != row(i) {
			t.Fatalf("row %d is not in its place: %v", i, err)
		}
	}
}

func TestPublishWarnsOfAFieldThatNoMessageHas(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.Write("events.jsonl", strings.ReplaceAll(shopEvents, "amount", "Amount"))
	p.run(0, "publish", "events.jsonl", "--definition", "joins.yaml", "--nats-url", testenv.PrivateNATS(t, 0)).
		says(`warning: no payment message has "amount"`, "`from: Amount`")
}
