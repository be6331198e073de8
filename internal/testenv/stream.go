package testenv

import (
	"context"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/app/stack"
	"github.com/pgjoin/pgjoin/internal/conn"
)

// PrivateNATS starts a server for a test whose streams have fixed names, and returns its URL. Port 0 is any.
func PrivateNATS(t testing.TB, port int) string {
	t.Helper()
	server, err := stack.StartNATS(stack.NATSOptions{Port: port})
	Must(t, err)
	t.Cleanup(func() { Must(t, server.Stop()) })
	return server.URL()
}

// JetStream connects as a worker does, until the test ends.
func JetStream(t testing.TB, url string, options ...nats.Option) jetstream.JetStream {
	t.Helper()
	js, err := conn.JetStream(url, options...)
	Must(t, err)
	t.Cleanup(js.Conn().Close)
	return js
}

// Stream creates a stream until the test ends. With no subjects, it takes those that start with its name.
func Stream(t testing.TB, js jetstream.JetStream, config jetstream.StreamConfig) jetstream.Stream {
	t.Helper()
	if config.Subjects == nil {
		config.Subjects = []string{config.Name + ".>"}
	}
	stream, err := js.CreateStream(t.Context(), config)
	Must(t, err)
	t.Cleanup(func() {
		// The test may have stopped the server, or deleted the stream.
		if js.Conn().IsConnected() {
			_ = js.DeleteStream(context.Background(), config.Name)
		}
	})
	return stream
}
