package streams

import (
	"fmt"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

var (
	origin   = jetstream.StreamConfig{Name: "ORIGIN", Subjects: []string{"events.>"}}
	fromHub  = &jetstream.StreamSource{Name: "ORIGIN", External: &jetstream.ExternalStream{APIPrefix: "$JS.hub.API"}}
	asMirror = jetstream.StreamConfig{Name: "PGJOIN", Mirror: fromHub}
	withJS   = &server.Options{JetStream: true, JetStreamDomain: "leaf"}
)

func TestAPartnerThatIsCopiedLateIsStillOnTime(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]jetstream.StreamConfig{
		"mirror":  asMirror,
		"sourced": {Name: "PGJOIN", Sources: []*jetstream.StreamSource{fromHub, {Name: "NEAR"}}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			hub, leaf, link := startHub(t, withJS.Clone())
			s, far := newSite(t, leaf.server.ClientURL(), siteYAML+"    ttl: {pending: 2s}\n"), testenv.JetStream(t, hub.server.ClientURL())
			s.createStream(far, origin)
			s.createStream(s.js, jetstream.StreamConfig{Name: "NEAR", Subjects: []string{"near"}})
			s.createStream(s.js, config)
			worker := s.Start("worker", "--id", "only")
			s.Await("SELECT lag_events, last_error FROM pgjoin.lanes", "0|")

			s.send(far, "events.payment", `{"n":1}`)
			s.send(far, "events.payment", `{"n":2}`)
			s.Await("SELECT count(*) FROM paid.pending", "2")
			release := link.Hold()
			s.send(far, "events.order", `{"n":1}`)
			s.Await("SELECT last_error IS NOT NULL OR NOT EXISTS (SELECT FROM paid.pending) FROM pgjoin.lanes", "t")
			s.Expect("SELECT count(*) FROM paid.pending", "2")
			testenv.Contains(t, s.Run("status"), "stream time is held", "stream PGJOIN is cut off from its origin ORIGIN")

			// The next worker finds the stream level again, and must know of the hold.
			testenv.Must(t, worker.Kill())
			release()
			testenv.Await(t, "the order is copied", func() bool {
				stream, err := s.js.Stream(t.Context(), "PGJOIN")
				return err == nil && stream.CachedInfo().State.Msgs == 3
			})
			s.Start("worker", "--id", "only")
			s.Await("SELECT read FROM pgjoin.ledger", "3")
			s.Expect("SELECT n FROM paid.results", "1")
			// Time passes again, for the payment that has no order.
			s.Await("SELECT count(*) FROM paid.pending", "0")
			s.Run("status", "--check")
		})
	}
}

func TestAMirrorThatIsFilledAgainRepeatsNothing(t *testing.T) {
	t.Parallel()
	hub, leaf, link := startHub(t, withJS.Clone())
	s, far := newSite(t, leaf.server.ClientURL(), siteYAML), testenv.JetStream(t, hub.server.ClientURL())
	s.createStream(far, origin)
	s.createStream(s.js, asMirror)
	for n := range 5 {
		s.send(far, "events.payment", fmt.Sprintf(`{"n":%d}`, n))
	}
	s.Start("worker")
	s.Await("SELECT position FROM pgjoin.lanes", "5")

	s.Run("pause", "paid")
	testenv.Must(t, s.js.DeleteStream(t.Context(), "PGJOIN"))
	release := link.Hold()
	s.createStream(s.js, asMirror)
	s.Run("resume", "paid")
	s.Await("SELECT last_error LIKE '%has yet to copy message 5%' OR epoch > 0 FROM pgjoin.lanes", "t")
	release()
	s.send(far, "events.order", `{"n":1}`)
	s.Await("SELECT position FROM pgjoin.lanes", "6")
	s.Expect("SELECT epoch, read, last_loss FROM pgjoin.lanes, pgjoin.ledger", "0|6|")
}
