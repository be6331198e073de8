// Package conn opens connections to Postgres and NATS, and finds the streams that sources name.
package conn

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// These variables say where JetStream is, if not on the servers that are dialled.
const (
	DomainVariable    = "NATS_JS_DOMAIN"
	APIPrefixVariable = "NATS_JS_API_PREFIX"
)

// NATS reaches a server with the credentials, and the JetStream domain or API prefix, in the environment.
// The caller closes the result's Conn.
func NATS(url string) (jetstream.JetStream, error) { return NATSIf(true, url) }

// NATSIf is NATS if a server is needed now. Otherwise it goes on trying in the background, for a join that may come later.
func NATSIf(needed bool, url string) (jetstream.JetStream, error) {
	place := jetstream.JetStreamOptions{Domain: os.Getenv(DomainVariable), APIPrefix: os.Getenv(APIPrefixVariable)}
	if place.Domain != "" && place.APIPrefix != "" {
		return nil, fmt.Errorf("give --js-domain (%s) or --js-api-prefix (%s), not both", DomainVariable, APIPrefixVariable)
	}
	credentials, err := FromEnv()
	if err != nil {
		return nil, err
	}
	return dialJetStream(url, place, append(credentials, nats.RetryOnFailedConnect(!needed)))
}

// JetStream is NATS with only the options given, as a private server needs.
func JetStream(url string, opts ...nats.Option) (jetstream.JetStream, error) {
	return dialJetStream(url, jetstream.JetStreamOptions{}, opts)
}

func dialJetStream(url string, place jetstream.JetStreamOptions, opts []nats.Option) (jetstream.JetStream, error) {
	conn, err := Connect(url, opts...)
	if err != nil {
		return nil, err
	}
	js, err := jetstream.NewWithAPIPrefix(conn, APIPrefix(place))
	if err != nil {
		conn.Close()
	}
	return js, err
}

// APIPrefix gives the start of the subjects of a JetStream's API, with its last dot.
func APIPrefix(opts jetstream.JetStreamOptions) string {
	if opts.Domain != "" {
		return "$JS." + opts.Domain + ".API."
	}
	return strings.TrimSuffix(cmp.Or(opts.APIPrefix, jetstream.DefaultAPIPrefix), ".") + "."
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
	if err := checkVersion(conn.ConnectedServerVersion()); err != nil && conn.IsConnected() {
		conn.Close()
		return nil, fmt.Errorf("connect to NATS at %s: %w", Redact(url), err)
	}
	return conn, nil
}
