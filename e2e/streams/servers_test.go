package streams

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

// tour runs each command that reads or writes the stream, with some flags. beforeReplay may be nil.
func (s *site) tour(beforeReplay func(), flags ...string) {
	s.t.Helper()
	run := func(args ...string) string { return s.Run(slices.Concat(args, flags)...) }
	// Of the two orders that cannot be read, one is deleted later.
	s.Write("orders.jsonl", `{"n":29,"size":"big"}`+"\n"+`{"n":30,"size":"big"}`+"\n"+lines(28, `{"n":%d}`)+`{"n":30,"_op":"delete"}`)
	s.Write("payments.jsonl", lines(30, `{"n":%d}`))
	run("publish", "order=orders.jsonl", "payment=payments.jsonl")
	testenv.Contains(s.t, run("publish", "order=orders.jsonl"), "31 events already published")
	run("worker", "--drain")
	s.Expect("SELECT count(*) FROM paid.results", "28")

	fixed := strings.Replace(siteYAML, "id: n,", "id: n, null_values: [big],", 1)
	s.deploy(fixed)
	if beforeReplay != nil {
		beforeReplay()
	}
	testenv.Contains(s.t, run("dead-letters", "replay", "paid", "--json"), `"joined":1,"stale":1,`, `"unverified":0`)
	s.Expect("SELECT count(*), max(n) FROM paid.results", "29|29")

	s.deploy(fixed, "--rebuild", "paid")
	testenv.Contains(s.t, run("rebuild", "paid"), "rebuilt paid")
	s.Expect("SELECT count(*), max(n) FROM paid.results", "29|29")
}

func TestCommandsKeepToTheLimitsOnConsumers(t *testing.T) {
	t.Parallel()
	n := startNode(t, &server.Options{JetStream: true, JetStreamLimits: server.JSLimitOpts{MaxRequestBatch: 7, MaxAckPending: 5}})
	s := newSite(t, n.server.ClientURL(), siteYAML)
	s.createStream(s.js, jetstream.StreamConfig{
		Name: "PGJOIN", Subjects: []string{"events.>"},
		ConsumerLimits: jetstream.StreamConsumerLimits{InactiveThreshold: 30 * time.Second, MaxAckPending: 10},
	})
	s.tour(nil)
}

func TestCommandsReachADomainThroughALeafNodeWithAPassword(t *testing.T) {
	t.Parallel()
	hub, leaf, _ := startHub(t, &server.Options{Username: "ann", Password: "secret"})
	s := newSite(t, hub.server.ClientURL(), siteYAML)
	s.Setenv("NATS_URL="+leaf.server.ClientURL(), "NATS_USER=ann", "NATS_PASSWORD=secret")
	s.tour(nil, "--js-domain", "hub")
	output, err := s.Try("traffic")
	if err == nil || !strings.Contains(output, "--js-domain") {
		t.Errorf("without the domain, traffic ended with %v:\n%s", err, output)
	}

	s.Setenv("NATS_JS_DOMAIN=hub")
	feed := s.createStream(s.js, jetstream.StreamConfig{Name: "FEED", Subjects: []string{"feed"}})
	s.deploy(siteYAML + "    changes: {subject: feed}\n")
	address := testenv.FreeAddress(t)
	s.Start("worker", "--listen", address, "--api")
	testenv.Await(t, "an event is posted", func() bool {
		response, err := http.Post("http://"+address+"/v1/events", "", strings.NewReader(`{"type":"payment","n":1}`))
		return err == nil && response.Body.Close() == nil && response.StatusCode < http.StatusMultipleChoices
	})
	testenv.Await(t, "its result is published", func() bool {
		info, err := feed.Info(t.Context())
		return err == nil && info.State.Msgs > 0
	})
	s.Start("traffic")
	s.Await("SELECT read > 70 FROM pgjoin.ledger", "t")
}

func TestCommandsReachAJetStreamThatIsImportedUnderAPrefix(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "nats.conf")
	testenv.Must(t, os.WriteFile(path, []byte(`
		jetstream: true
		accounts {
			OWNER {
				jetstream: true
				exports: [{service: "$JS.API.>", response_type: stream}, {service: "events.>"}]
			}
			GUEST {
				users: [{user: ann, password: secret}]
				imports: [{service: {account: OWNER, subject: "$JS.API.>"}, to: "owner.>"}, {service: {account: OWNER, subject: "events.>"}}]
			}
		}`), 0o600))
	options, err := server.ProcessConfigFile(path)
	testenv.Must(t, err)
	n := startNode(t, options)
	newSite(t, fmt.Sprint("nats://ann:secret@", n.server.Addr()), siteYAML).tour(nil, "--js-api-prefix", "owner")
}

func TestAReplayStillSeesLaterMessagesAfterTheCreationTimeMoved(t *testing.T) {
	t.Parallel()
	n := startNode(t, &server.Options{JetStream: true})
	newSite(t, n.server.ClientURL(), siteYAML).tour(func() {
		n.stop()
		testenv.MoveCreated(t, n.options.StoreDir, "PGJOIN", time.Now())
		n.start()
	})
}

func TestAMessageFarAboveALoweredMaxPayloadIsRead(t *testing.T) {
	t.Parallel()
	n := startNode(t, &server.Options{JetStream: true, MaxPayload: 8 << 20})
	s := newSite(t, n.server.ClientURL(), siteYAML)
	s.createStream(s.js, jetstream.StreamConfig{Name: "PGJOIN", Subjects: []string{"events.>"}})
	for i := range 2 {
		s.send(s.js, "events.order", fmt.Sprintf(`{"n":%d,"note":%q}`, i, strings.Repeat("x", 5<<20)))
		s.send(s.js, "events.payment", fmt.Sprintf(`{"n":%d}`, i))
	}
	n.stop()
	n.options.MaxPayload = 64 << 10
	n.start()
	s.Run("worker", "--drain")
	s.Expect("SELECT count(*) FROM paid.results", "2")
}

// A mirror on an older server checks these headers again, and stops if it lacks the message that one names.
func TestTheFeedStoresNoConditionOnItsMessages(t *testing.T) {
	t.Parallel()
	n := startNode(t, &server.Options{JetStream: true})
	s := newSite(t, n.server.ClientURL(), siteYAML+"    changes: {subject: feed}\n")
	feed := s.createStream(s.js, jetstream.StreamConfig{Name: "FEED", Subjects: []string{"feed"}})
	s.Write("sales.jsonl", lines(20, `{"n":%d}`))
	s.Run("publish", "order=sales.jsonl", "payment=sales.jsonl")
	s.Run("worker", "--drain")
	mirror := s.createStream(s.js, jetstream.StreamConfig{Name: "COPY", Mirror: &jetstream.StreamSource{Name: "FEED", OptStartSeq: 5}})
	testenv.Await(t, "the mirror has copied the feed", func() bool {
		info, err := mirror.Info(t.Context())
		return err == nil && info.State.LastSeq == 20
	})
	for seq := range uint64(20) {
		msg, err := feed.GetMsg(t.Context(), seq+1)
		testenv.Must(t, err)
		if header := fmt.Sprint(msg.Header); strings.Contains(header, "Nats-Expected") {
			t.Fatalf("message %d has %s", msg.Sequence, header)
		}
	}
}
