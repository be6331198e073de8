// Package session gives a command Postgres and NATS with a definition installed: private servers, or outside ones.
package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/admin/generate"
	"github.com/pgjoin/pgjoin/internal/app/stack"
	"github.com/pgjoin/pgjoin/internal/conn"
	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/migrations"
)

// Options configures Open.
type Options struct {
	Definition *definition.File
	// DatabaseURL and NATSURL name outside servers. For an empty one, a private server is started.
	DatabaseURL, NATSURL string
	// Dir keeps the private servers' data durably, and lets a session carry on with the data of an earlier one of this
	// definition, on any server. Without it, existing data is refused, and private data goes when the session is closed.
	Dir string
	Log *slog.Logger
}

func (o Options) resumable() bool { return o.Dir != "" }

// Session is a database with the joins installed, and a NATS server with their streams.
type Session struct {
	DatabaseURL, NATSURL string
	Pool                 *pgxpool.Pool
	JetStream            jetstream.JetStream

	opts    Options
	closers []func() error
	// created lists the user's tables that were missing.
	created []definition.Table
}

// Open starts or reaches the servers and installs the definition. It changes nothing on a server that it refuses.
func Open(ctx context.Context, opts Options) (*Session, error) {
	opts.Log = cmp.Or(opts.Log, slog.New(slog.DiscardHandler))
	s := &Session{DatabaseURL: opts.DatabaseURL, NATSURL: opts.NATSURL, opts: opts}
	if err := s.open(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Close stops the private servers. What was written to outside ones stays there.
func (s *Session) Close() error {
	var errs []error
	for _, closer := range slices.Backward(s.closers) {
		errs = append(errs, closer())
	}
	s.closers = nil
	return errors.Join(errs...)
}

func (s *Session) open(ctx context.Context) error {
	files, err := generate.Initial(s.opts.Definition)
	if err != nil {
		return err
	}
	if err := s.openNATS(); err != nil {
		return err
	}
	if err := s.refuseUnfitStreams(ctx); err != nil {
		return err
	}
	if err := s.openPostgres(ctx); err != nil {
		return err
	}
	installed, err := s.installedJoins(ctx)
	if err != nil {
		return err
	}
	if len(installed) > 0 {
		err = s.resume(ctx, installed)
	} else {
		err = s.install(ctx, files)
	}
	if err != nil {
		return err
	}
	return CreateStreams(ctx, s.JetStream, s.opts.Definition.Sources)
}

func (s *Session) openNATS() (err error) {
	if s.NATSURL == "" {
		var server *stack.NATS
		if server, err = stack.StartNATS(stack.NATSOptions{Dir: s.opts.Dir}); err != nil {
			return err
		}
		s.closers = append(s.closers, server.Stop)
		s.NATSURL = server.URL()
		s.JetStream, err = conn.JetStream(s.NATSURL)
	} else {
		s.JetStream, err = conn.NATS(s.NATSURL)
	}
	if err != nil {
		return err
	}
	s.closers = append(s.closers, func() error { s.JetStream.Conn().Close(); return nil })
	return nil
}

// install words a failure without the migration file, which the user never saw.
func (s *Session) install(ctx context.Context, files fs.FS) (err error) {
	if err := s.refuseTakenSchemas(ctx); err != nil {
		return err
	}
	if s.created, err = CreateTables(ctx, s.Pool, s.opts.Definition.Events); err != nil {
		return err
	}
	if s.opts.resumable() {
		if err := s.prepareResume(ctx); err != nil {
			return err
		}
	}
	_, err = migrations.Up(ctx, s.DatabaseURL, files)
	if failure, ok := errors.AsType[*migrations.Error](err); ok && ctx.Err() == nil {
		return fmt.Errorf("install the definition: %s", failure.Cause())
	}
	return err
}

func (s *Session) openPostgres(ctx context.Context) (err error) {
	if s.DatabaseURL == "" {
		server, err := stack.StartPostgres(ctx, stack.PostgresOptions{Dir: s.opts.Dir, Durable: s.opts.resumable(), Log: s.opts.Log})
		if err != nil {
			return err
		}
		s.closers = append(s.closers, server.Stop)
		s.DatabaseURL = server.URL()
	}
	if s.Pool, err = conn.Postgres(ctx, s.DatabaseURL); err != nil {
		return err
	}
	s.closers = append(s.closers, func() error { s.Pool.Close(); return nil })
	return nil
}
