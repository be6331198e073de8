package stack

import (
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

func startNATS(t *testing.T, opts NATSOptions) (*NATS, jetstream.JetStream) {
	t.Helper()
	server, err := StartNATS(opts)
	must(t, err)
	t.Cleanup(func() { must(t, server.Stop()) })
	conn, err := nats.Connect(server.URL(), nats.NoReconnect())
	must(t, err)
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	must(t, err)
	return server, js
}

func TestPersistentNATSKeepsItsMessagesAndHasOneUser(t *testing.T) {
	opts := NATSOptions{Dir: t.TempDir()}
	first, js := startNATS(t, opts)
	_, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "events"})
	must(t, err)
	_, err = js.Publish(t.Context(), "events", []byte("kept"))
	must(t, err)
	_, err = StartNATS(opts)
	wantError(t, err, "in use by another pgjoin process")
	must(t, first.Stop())

	_, js = startNATS(t, opts)
	stream, err := js.Stream(t.Context(), "events")
	must(t, err)
	message, err := stream.GetMsg(t.Context(), 1)
	must(t, err)
	if string(message.Data) != "kept" {
		t.Errorf("got %q", message.Data)
	}
}

func TestNATSReportsATakenPort(t *testing.T) {
	_, err := StartNATS(NATSOptions{Port: takenPort(t)})
	wantError(t, err, "bind")
}
