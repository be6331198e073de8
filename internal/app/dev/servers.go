package dev

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/pgjoin/pgjoin/internal/app/stack"
)

const serversFile = devDir + "/servers.env"

// Servers runs an empty Postgres and NATS until ctx ends, and keeps their addresses in a file meanwhile.
func Servers(ctx context.Context, stdout io.Writer, log *slog.Logger) (err error) {
	// People end it by closing its terminal, too.
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGHUP)
	defer stop()
	lock, err := claimDevDir(false)
	if err != nil {
		return err
	}
	defer lock.Close()
	postgres, err := stack.StartPostgres(ctx, stack.PostgresOptions{Log: log})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, postgres.Stop()) }()
	nats, err := stack.StartNATS(stack.NATSOptions{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, nats.Stop()) }()

	addresses := fmt.Sprintf("export DATABASE_URL='%s'\nexport NATS_URL='%s'\n", postgres.URL(), nats.URL())
	if err := os.WriteFile(serversFile, []byte(addresses), 0o600); err != nil {
		return err
	}
	fmt.Fprintf(stdout, "Postgres and NATS are running. Ctrl-C stops them, and deletes their data.\n"+
		"To use them from another terminal, run this there: source %s\n", serversFile)
	<-ctx.Done()
	return os.Remove(serversFile)
}
