// Package conn opens connections to Postgres and NATS, and finds the streams that sources name.
package conn

import (
	"cmp"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Consumers with several subject filters came with nats-server 2.10.
const minMajor, minMinor = 2, 10

// NATS reaches a server with the credentials in the environment. The caller closes the result's Conn.
func NATS(url string) (jetstream.JetStream, error) {
	credentials, err := FromEnv()
	if err != nil {
		return nil, err
	}
	return JetStream(url, credentials...)
}

// JetStream is NATS with only the options given, as a private server needs.
func JetStream(url string, opts ...nats.Option) (jetstream.JetStream, error) {
	conn, err := Connect(url, opts...)
	if err != nil {
		return nil, err
	}
	js, err := jetstream.New(conn)
	if err != nil {
		conn.Close()
	}
	return js, err
}

// Connect dials a server, or a comma-separated list of them. The first attempt fails at once, so that a wrong
// address is seen; after that the connection reconnects for ever. The caller's options override the defaults.
func Connect(url string, opts ...nats.Option) (*nats.Conn, error) {
	url = cmp.Or(url, nats.DefaultURL)
	if err := checkCredentials(url); err != nil {
		return nil, err
	}
	defaults := []nats.Option{
		nats.Name("pgjoin"),
		nats.MaxReconnects(-1),
		nats.ReconnectWait(500 * time.Millisecond),
		// Otherwise two refusals in a row, as while credentials are rotated, close the connection for good.
		nats.IgnoreAuthErrorAbort(),
	}
	conn, err := nats.Connect(url, append(defaults, opts...)...)
	if err != nil {
		return nil, fmt.Errorf("connect to NATS at %s: %w", Redact(url), withoutURL(err))
	}
	if err := checkVersion(conn.ConnectedServerVersion()); err != nil {
		conn.Close()
		return nil, fmt.Errorf("connect to NATS at %s: %w", Redact(url), err)
	}
	return conn, nil
}

func checkVersion(version string) error {
	var major, minor int
	if _, err := fmt.Sscanf(version, "%d.%d", &major, &minor); err != nil {
		return fmt.Errorf("the server gives its version as %q; pgjoin needs nats-server %d.%d or later",
			version, minMajor, minMinor)
	}
	if major < minMajor || major == minMajor && minor < minMinor {
		return fmt.Errorf("the server is version %s; pgjoin needs nats-server %d.%d or later", version, minMajor, minMinor)
	}
	return nil
}
