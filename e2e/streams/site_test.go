package streams

import (
	_ "embed"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

//go:embed testdata/site.yaml
var siteYAML string

// site is a project with one join on the default stream, for tests that set up NATS in some special way.
type site struct {
	testenv.Project
	testenv.DB
	t *testing.T
	// js reaches JetStream directly.
	js jetstream.JetStream
}

func newSite(t *testing.T, natsURL, yaml string, options ...nats.Option) *site {
	s := &site{DB: testenv.Session(t, testenv.Database(t)), t: t, js: testenv.JetStream(t, natsURL, options...)}
	s.Project = testenv.NewProject(t, "DATABASE_URL="+s.URL, "NATS_URL="+natsURL)
	s.deploy(yaml)
	return s
}

func (s *site) deploy(yaml string, flags ...string) {
	s.Write("joins.yaml", yaml)
	s.Run(append([]string{"generate"}, flags...)...)
	s.Run("migrate", "up")
}

func (s *site) send(js jetstream.JetStream, subject, body string) {
	s.t.Helper()
	_, err := js.Publish(s.t.Context(), subject, []byte(body))
	testenv.Must(s.t, err)
}

func (s *site) createStream(js jetstream.JetStream, config jetstream.StreamConfig) jetstream.Stream {
	s.t.Helper()
	stream, err := js.CreateStream(s.t.Context(), config)
	testenv.Must(s.t, err)
	return stream
}

func startNode(t *testing.T, options *server.Options) *node {
	options.Host, options.Port, options.StoreDir, options.NoSigs = loopback, testenv.FreePort(t), t.TempDir(), true
	n := &node{t: t, options: *options.Clone()}
	n.start()
	t.Cleanup(n.stop)
	return n
}

// startHub starts a server whose JetStream is in the domain "hub", and a leaf node that reaches it through a link.
func startHub(t *testing.T, leafOptions *server.Options) (hub, leaf *node, link testenv.Link) {
	port := testenv.FreePort(t)
	hub = startNode(t, &server.Options{
		ServerName: "hub", JetStream: true, JetStreamDomain: "hub", LeafNode: server.LeafNodeOpts{Host: loopback, Port: port, NoAdvertise: true},
	})
	link = testenv.StartLink(t, fmt.Sprint(loopback, ":", port))
	leafOptions.ServerName, leafOptions.LeafNode = "leaf", server.LeafNodeOpts{
		ReconnectInterval: 50 * time.Millisecond,
		Remotes:           []*server.RemoteLeafOpts{{URLs: []*url.URL{{Scheme: "nats", Host: link.Listen}}}},
	}
	leaf = startNode(t, leafOptions)
	testenv.Await(t, "the leaf node connects", func() bool {
		return leaf.server.GlobalAccount().SubscriptionInterest("$JS.hub.API.INFO")
	})
	return hub, leaf, link
}

// lines gives a JSON line for each number from 1, by a format.
func lines(count int, format string) string {
	var text strings.Builder
	for n := 1; n <= count; n++ {
		fmt.Fprintf(&text, format+"\n", n)
	}
	return text.String()
}
