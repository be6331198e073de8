package pgjointest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin"
	"github.com/pgjoin/pgjoin/ingest"
	"github.com/pgjoin/pgjoin/internal/admin/generate"
	"github.com/pgjoin/pgjoin/internal/app/session"
	"github.com/pgjoin/pgjoin/internal/conn"
	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/internal/publish"
	"github.com/pgjoin/pgjoin/internal/testservers"
	"github.com/pgjoin/pgjoin/migrations"
)

// workerConns is small because parallel tests share a server, and each connection plans the joins' functions anew.
const workerConns = conn.ReservedConns + 2

// Env is one test's database, streams and worker. Call its methods from the goroutine of that test.
type Env struct {
	t       testing.TB
	options options
	// pool is the test's, so that a transaction that it holds open cannot starve the worker.
	pool, workerPool *pgxpool.Pool
	databaseURL      string
	js               jetstream.JetStream
	producer         *publish.Producer
	worker           *ingest.Worker
	// now is the stream time, in Unix microseconds.
	now atomic.Int64
	// seen counts the dead letters that have been reported or expected.
	seen map[DeadLetter]int
	// tables changes whenever a table that a join reads does.
	tables string
	// lentNATS says that the test's own code may have published.
	lentNATS bool
}

// Start creates the joins of a definition file, or of a directory of migrations, and runs a worker on them until the test ends.
// For a definition, it also creates each table that an event reads and that WithSQL has not, with the declared columns.
func Start(t testing.TB, path string, opts ...Option) *Env {
	t.Helper()
	e := &Env{t: t, options: options{start: time.Now().Truncate(time.Second), timeout: time.Minute}}
	for _, apply := range opts {
		apply(&e.options)
	}
	e.now.Store(e.options.start.UnixMicro())
	def, files, err := load(path)
	e.must(err)
	e.must(e.findServers())

	name := "pgjointest_" + strings.ToLower(rand.Text()[:12])
	e.databaseURL = testservers.CreateDatabase(t, e.options.databaseURL, name)
	e.must(e.openPools())
	e.must(e.install(def, files))
	e.must(e.openStreams(name, def))
	e.startWorker()
	e.Sync()
	return e
}

// Pool connects to the test's database, with the time zone UTC. After writing to a table that a join reads, call Sync.
func (e *Env) Pool() *pgxpool.Pool { return e.pool }

// DatabaseURL is the address of the test's database, for code that opens its own connections.
func (e *Env) DatabaseURL() string { return e.databaseURL }

func (e *Env) must(err error) {
	if err != nil {
		e.t.Helper()
		e.t.Fatalf("pgjointest: %v", err)
	}
}

func (e *Env) cleanUp(do func(context.Context) error) {
	e.t.Cleanup(func() {
		ctx, cancel := e.context()
		defer cancel()
		if err := do(ctx); err != nil {
			e.t.Errorf("pgjointest: %v", err)
		}
	})
}

// context bounds one wait. It is not the test's, which has ended by the time that cleanups run.
func (e *Env) context() (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.Background(), e.options.timeout)
}

// load gives no definition for a directory.
func load(path string) (*definition.File, fs.FS, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		list, err := migrations.List(os.DirFS(path))
		if err == nil && len(list) == 0 {
			err = fmt.Errorf("the directory %s holds no migration; give the path of your migrations, or of a definition file", path)
		}
		return nil, os.DirFS(path), err
	}
	def, err := definition.Load(path)
	if err != nil {
		return nil, nil, err
	}
	files, err := generate.Initial(def)
	return def, files, err
}

func (e *Env) findServers() (err error) {
	o := &e.options
	if o.ownNATS && o.natsURL != "" {
		return errors.New("give WithNATS or WithOwnNATS, not both")
	}
	if o.databaseURL == "" || o.natsURL == "" {
		err = testservers.StartJanitor()
	}
	if err == nil && o.databaseURL == "" {
		o.databaseURL, err = testservers.PostgresURL()
	}
	if err == nil && o.natsURL == "" && !o.ownNATS {
		o.natsURL, err = testservers.NATSURL()
	}
	return err
}

func (e *Env) openPools() error {
	config, err := conn.ParsePostgres(e.databaseURL)
	if err != nil {
		return err
	}
	config.ConnConfig.RuntimeParams["timezone"], config.ConnConfig.RuntimeParams["datestyle"] = "UTC", "ISO"
	if e.pool, err = pgxpool.NewWithConfig(context.Background(), config.Copy()); err != nil {
		return err
	}
	// Close would wait for ever for a connection that a failed test still holds. Dropping the database ends that one.
	e.t.Cleanup(func() { go e.pool.Close() })
	config.MaxConns = workerConns
	if e.workerPool, err = pgxpool.NewWithConfig(context.Background(), config); err != nil {
		return err
	}
	e.t.Cleanup(e.workerPool.Close)
	return nil
}

func (e *Env) install(def *definition.File, files fs.FS) error {
	ctx := e.t.Context()
	for _, setup := range e.options.setups {
		if err := setup(ctx, e.pool); err != nil {
			return fmt.Errorf("set the database up: %w", err)
		}
	}
	if def != nil {
		if _, err := session.CreateTables(ctx, e.pool, def.Events); err != nil {
			return err
		}
	}
	_, err := pgjoin.Migrate(ctx, e.workerPool, files)
	if failure, ok := errors.AsType[*migrations.Error](err); ok && def != nil {
		// The test never saw the migration's file.
		return fmt.Errorf("create the joins: %s", failure.Cause())
	}
	return err
}

func (e *Env) startWorker() {
	e.worker = ingest.New(ingest.Config{
		Pool: e.workerPool, JetStream: e.js, Clock: e.Now, ID: "pgjointest", SweepEvery: -1,
		Log: slog.New(slog.NewTextHandler(e.t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})),
	})
	ctx, stop := context.WithCancel(context.Background())
	stopped := make(chan error, 1)
	go func() { stopped <- e.worker.Run(ctx) }()
	e.cleanUp(func(context.Context) error {
		stop()
		return <-stopped
	})
	// A message that the test's own code published last must not be rejected unseen.
	e.t.Cleanup(func() {
		if e.lentNATS && !e.t.Failed() {
			e.Sync()
		}
	})
}
