package publish

import (
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

func TestOrderHoldsOverManyWindows(t *testing.T) {
	f := newFixture(t, jetstream.StreamConfig{})
	s := NewSender(f.js)
	acknowledged := 0
	const total = 5 * windowMessages
	for i := range total {
		stored := func(ack *jetstream.PubAck) {
			if acknowledged++; ack.Sequence != uint64(i+1) {
				t.Fatalf("message %d was stored as %d", i+1, ack.Sequence)
			}
		}
		testenv.Must(t, s.send(t.Context(), &nats.Msg{Subject: f.name + ".a"}, Place{}, stored))
		if len(s.window) > windowMessages {
			t.Fatalf("%d messages are in flight", len(s.window))
		}
	}
	if err := s.Flush(t.Context()); err != nil || acknowledged != total {
		t.Errorf("%d were acknowledged: %v", acknowledged, err)
	}
}

func TestAMissingAcknowledgementIsReportedOnce(t *testing.T) {
	js, subject := testenv.JetStream(t, testenv.NATS(t)), testenv.Name(t)
	// A plain subscriber takes the message, and never answers.
	if _, err := js.Conn().SubscribeSync(subject); err != nil {
		t.Fatal(err)
	}
	s := NewSender(js)
	s.timeout = 20 * time.Millisecond
	testenv.Must(t, s.Send(t.Context(), &nats.Msg{Subject: subject}))
	if err := s.Flush(t.Context()); err == nil || !strings.Contains(err.Error(), "did not acknowledge") {
		t.Errorf("got %v", err)
	}
	if err := s.Flush(t.Context()); err != nil {
		t.Errorf("the second flush gives %v", err)
	}
}
