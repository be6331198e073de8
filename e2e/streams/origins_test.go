package streams

import (
	"fmt"
	"testing"
	"time"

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
			s.awaitCopied(3)
			s.Start("worker", "--id", "only")
			s.Await("SELECT read FROM pgjoin.ledger", "3")
			s.Expect("SELECT n FROM paid.results", "1")
			// Time passes again, for the payment that has no order.
			s.Await("SELECT count(*) FROM paid.pending", "0")
			s.Run("status", "--check")
		})
	}
}

func (s *site) awaitCopied(messages uint64) {
	s.t.Helper()
	testenv.Await(s.t, "the messages are copied", func() bool {
		stream, err := s.js.Stream(s.t.Context(), "PGJOIN")
		return err == nil && stream.CachedInfo().State.Msgs == messages
	})
}

func newSourcedSite(t *testing.T) (s *site, far jetstream.JetStream, link testenv.Link) {
	hub, leaf, link := startHub(t, withJS.Clone())
	s, far = newSite(t, leaf.server.ClientURL(), siteYAML+"    ttl: {pending: 2s}\n"), testenv.JetStream(t, hub.server.ClientURL())
	s.createStream(far, jetstream.StreamConfig{Name: "ORIGIN", Subjects: []string{"events.>", "noise"}})
	s.createStream(s.js, jetstream.StreamConfig{Name: "PGJOIN", Sources: []*jetstream.StreamSource{fromHub}})
	return s, far, link
}

// awaitHold leaves a payment waiting, with stream time held.
func (s *site) awaitHold(far jetstream.JetStream, link testenv.Link) (release func()) {
	s.Await("SELECT lag_events, last_error FROM pgjoin.lanes", "0|")
	s.send(far, "events.payment", `{"n":1}`)
	s.Await("SELECT count(*) FROM paid.pending", "1")
	release = link.Hold()
	s.Await("SELECT audit ? 'held_at' FROM pgjoin._leases", "t")
	return release
}

func TestADrainEndsAHoldWhoseCauseHasPassed(t *testing.T) {
	t.Parallel()
	s, far, link := newSourcedSite(t)
	worker := s.Start("worker", "--id", "only")
	release := s.awaitHold(far, link)
	testenv.Must(t, worker.Kill())
	s.Run("worker", "--drain", "--id", "only")
	s.Expect("SELECT audit ? 'held_at' FROM pgjoin._leases", "t")

	release()
	s.send(far, "events.payment", `{"n":2}`)
	s.awaitCopied(2)
	s.Run("worker", "--drain", "--id", "only")
	s.Expect("SELECT audit ? 'held_at' FROM pgjoin._leases", "f")
}

func TestTimePassesOnASourcedStreamThatIsNeverLevelForLong(t *testing.T) {
	t.Parallel()
	s, far, link := newSourcedSite(t)
	s.Start("worker")
	s.awaitHold(far, link)()
	link.Poison(`"type": "bandwidth", "attributes": {"rate": 1000}`)
	var lastBurst time.Time
	testenv.Await(t, "the payment expires", func() bool {
		if time.Since(lastBurst) > 3*time.Second {
			lastBurst = time.Now()
			for range 2000 {
				testenv.Must(t, far.Conn().Publish("noise", make([]byte, 1000)))
			}
		}
		return s.Query("SELECT count(*) FROM paid.pending") == "0"
	})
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
