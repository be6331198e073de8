package bench

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/app/stack"
	"github.com/pgjoin/pgjoin/internal/conn"
)

const cleanUpTimeout = 2 * time.Minute

var privateSettings = map[string]string{
	"fsync":              "on",
	"synchronous_commit": "on",
	"shared_buffers":     "1GB",
	// Neither the WAL's size nor the clock should put a checkpoint into one run and not another.
	"max_wal_size":       "16GB",
	"checkpoint_timeout": "1h",
}

// servers is the Postgres and the NATS that every measurement shares.
type servers struct {
	// Options are the command's, with the URL of a private NATS filled in.
	Options
	// postgres holds one server, or a coordinator and then its nodes. So does postmasters, unless it is empty.
	postgres    []postgres
	postmasters []postmaster
	privateNATS bool
	js          jetstream.JetStream
	undo        []func() error
}

type postgres struct {
	url   string
	admin *pgxpool.Pool
}

func (s *servers) onCitus() bool { return len(s.postgres) > 1 }

func openServers(ctx context.Context, opts Options) (*servers, error) {
	s := &servers{Options: opts, privateNATS: opts.NATSURL == ""}
	err := s.openNATS()
	if err == nil {
		err = s.openPostgres(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, s.close())
	}
	s.findPostmasters(ctx)
	return s, nil
}

func (s *servers) openPostgres(ctx context.Context) error {
	if s.Citus > 0 {
		return s.startCluster(ctx)
	}
	if s.DatabaseURL != "" {
		return s.connect(ctx, s.DatabaseURL)
	}
	s.Log.Info("starting a private Postgres")
	server, err := stack.StartPostgres(ctx, stack.PostgresOptions{Durable: true, Settings: privateSettings, Log: s.Log})
	if err != nil {
		return err
	}
	s.undo = append(s.undo, server.Stop)
	return s.connect(ctx, server.URL())
}

func (s *servers) connect(ctx context.Context, url string) error {
	admin, err := pgxpool.New(ctx, url)
	if err != nil {
		return errBadDatabaseURL
	}
	s.undo = append(s.undo, func() error { admin.Close(); return nil })
	if err := conn.CheckAddress(url, &admin.Config().ConnConfig.Config); err != nil {
		return err
	}
	if err := admin.Ping(ctx); err != nil {
		return fmt.Errorf("connect to Postgres: %w", err)
	}
	s.postgres = append(s.postgres, postgres{url, admin})
	return nil
}

func (s *servers) openNATS() (err error) {
	if s.privateNATS {
		server, err := stack.StartNATS(stack.NATSOptions{})
		if err != nil {
			return err
		}
		s.undo = append(s.undo, server.Stop)
		s.NATSURL = server.URL()
	}
	s.js, err = s.connectNATS()
	return err
}

// connectNATS opens a connection, which lasts until the servers are closed, or the current scope.
func (s *servers) connectNATS() (js jetstream.JetStream, err error) {
	if s.privateNATS {
		js, err = conn.JetStream(s.NATSURL)
	} else {
		js, err = conn.NATS(s.NATSURL)
	}
	if err != nil {
		return nil, err
	}
	s.undo = append(s.undo, func() error { js.Conn().Close(); return nil })
	return js, nil
}

// close removes what the benchmark made and stops what it started.
func (s *servers) close() error { return s.undoFrom(0) }

// scope runs do and then removes what it made, so that backlogs do not pile up on the disk.
func (s *servers) scope(do func() error) error {
	first := len(s.undo)
	err := do()
	return errors.Join(err, s.undoFrom(first))
}

func (s *servers) undoFrom(first int) error {
	var err error
	for _, undo := range slices.Backward(s.undo[first:]) {
		err = errors.Join(err, undo())
	}
	s.undo = s.undo[:first]
	return err
}

// newName suits a database, a stream and a subject token. It is random, since the servers may be shared.
func newName() string {
	return "pgjoin_bench_" + strings.ToLower(rand.Text()[:10])
}
