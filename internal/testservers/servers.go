// Package testservers finds or starts the Postgres and the NATS of a test binary, for package pgjointest and for pgjoin's own tests.
package testservers

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"sync"

	"github.com/pgjoin/pgjoin/internal/app/stack"
)

const (
	serversVariable  = "PGJOIN_TEST_SERVERS"
	databaseVariable = "PGJOIN_TEST_DATABASE_URL"
	// MaxConnections leaves room for many parallel tests.
	MaxConnections = "300"
)

// server is the ways of getting one kind of server. Both functions return its URL and see to its end.
type server struct {
	name           string
	urlVariable    string
	imageVariable  string
	officialImage  string
	startContainer func(ctx context.Context, image string) (string, error)
	startLocal     func(ctx context.Context) (string, error)
}

var postgresServer = server{
	name:           "Postgres",
	urlVariable:    databaseVariable,
	imageVariable:  "PGJOIN_POSTGRES_IMAGE",
	officialImage:  "postgres:17",
	startContainer: postgresContainer,
	startLocal:     localPostgres,
}

var natsServer = server{
	name:           "NATS",
	urlVariable:    "PGJOIN_TEST_NATS_URL",
	imageVariable:  "PGJOIN_NATS_IMAGE",
	officialImage:  "nats:2-alpine",
	startContainer: natsContainer,
	startLocal:     localNATS,
}

// Each server starts at the first call.
var (
	PostgresURL = sync.OnceValues(postgresServer.start)
	NATSURL     = sync.OnceValues(natsServer.start)
)

func (s server) start() (string, error) {
	ctx := context.Background()
	if url := os.Getenv(s.urlVariable); url != "" {
		Announce(s.name, "the server that "+s.urlVariable+" names")
		return url, nil
	}
	mode := os.Getenv(serversVariable)
	if mode == "local" {
		Announce(s.name, "the local stack")
		return s.startLocal(ctx)
	}
	if mode != "" && mode != "docker" {
		return "", fmt.Errorf("%s is %q: use docker or local, or leave it unset", serversVariable, mode)
	}
	image := cmp.Or(os.Getenv(s.imageVariable), s.officialImage)
	url, err := s.inContainer(ctx, image)
	switch {
	case err == nil:
		Announce(s.name, "a container of "+image)
		return url, nil
	case mode == "docker":
		return "", fmt.Errorf("%s is docker, but: %w", serversVariable, err)
	default:
		Announce(s.name, fmt.Sprintf("the local stack (%v)", err))
		return s.startLocal(ctx)
	}
}

func (s server) inContainer(ctx context.Context, image string) (string, error) {
	if err := EnsureImage(ctx, image); err != nil {
		return "", err
	}
	return s.startContainer(ctx, image)
}

// Announce says which server is used. go test shows that with -v, or after a failure.
func Announce(name, source string) {
	fmt.Fprintf(os.Stderr, "pgjointest: %s is %s\n", name, source)
}

func localPostgres(ctx context.Context) (string, error) {
	pg, err := stack.StartPostgres(ctx, stack.PostgresOptions{
		Settings: map[string]string{"max_connections": MaxConnections}, Log: slog.Default(),
	})
	if err != nil {
		return "", err
	}
	AtExit(pg.Stop)
	return pg.URL(), nil
}

func localNATS(context.Context) (string, error) {
	nats, err := stack.StartNATS(stack.NATSOptions{})
	if err != nil {
		return "", err
	}
	AtExit(nats.Stop)
	return nats.URL(), nil
}
