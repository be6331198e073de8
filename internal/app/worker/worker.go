// Package worker starts a worker for a command: in this process with its HTTP server, or as a child process.
package worker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/pgjoin/pgjoin/api"
	"github.com/pgjoin/pgjoin/ingest"
	"github.com/pgjoin/pgjoin/internal/admin/tables"
	"github.com/pgjoin/pgjoin/internal/conn"
	"github.com/pgjoin/pgjoin/internal/term"
	"github.com/pgjoin/pgjoin/migrations"
	"github.com/pgjoin/pgjoin/procedures"
)

// Options configures Run.
type Options struct {
	DatabaseURL, NATSURL string
	// Pool and JetStream, if set, stand in for the URLs.
	Pool      *pgxpool.Pool
	JetStream jetstream.JetStream
	// HTTP may be nil.
	HTTP *HTTP
	// Started, if not nil, is called once the worker has its servers.
	Started func()

	ID        string
	BatchSize int
	Lease     time.Duration
	// Drain returns once every join has caught up.
	Drain bool
	// Wait is how long the servers may take to come up. 0 is without limit.
	Wait time.Duration
	// Meter, if not nil, shows a drain's progress.
	Meter *term.Meter
	Log   *slog.Logger
}

// HTTP is where a worker answers.
type HTTP struct {
	net.Listener
	data *api.Data
}

// Listen opens a worker's address. withAPI adds the data routes and the console, behind the token if there is one.
func Listen(address string, withAPI bool, token string) (h *HTTP, err error) {
	h = &HTTP{}
	if h.Listener, err = net.Listen("tcp", address); err != nil {
		return nil, fmt.Errorf("--listen: %w", err)
	}
	if withAPI {
		if h.data, err = api.NewData(h.Addr(), token); err != nil {
			return nil, errors.Join(err, h.Close())
		}
	}
	return h, nil
}

// Run runs the database's joins until ctx ends. It serves HTTP from the start, also while it waits for its servers.
func Run(ctx context.Context, opts Options) error {
	var running atomic.Pointer[ingest.Worker]
	metrics := api.NewRegistry()
	group, groupCtx := errgroup.WithContext(ctx)
	// HTTP outlives the signal, so that probes and scrapes are answered until the last batch has committed.
	whileWorking, worked := context.WithCancel(context.WithoutCancel(ctx))
	defer worked()
	if opts.HTTP != nil {
		ready := func(ctx context.Context) error {
			if worker := running.Load(); worker != nil {
				return worker.Ready(ctx)
			}
			return errors.New("waiting for Postgres and NATS")
		}
		group.Go(func() error {
			return api.Serve(whileWorking, opts.HTTP, api.Config{Ready: ready, Metrics: metrics, Data: opts.HTTP.data, Log: opts.Log})
		})
	}

	group.Go(func() error {
		defer worked()
		return opts.work(groupCtx, metrics, running.Store)
	})
	err := group.Wait()
	// Being stopped is a worker's normal end, but it leaves a drain unfinished.
	if !opts.Drain && ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

func (opts Options) work(ctx context.Context, metrics prometheus.Registerer, started func(*ingest.Worker)) error {
	config := ingest.Config{
		Pool: opts.Pool, JetStream: opts.JetStream, Log: opts.Log, ID: opts.ID, BatchSize: opts.BatchSize, Lease: opts.Lease, Metrics: metrics,
	}
	if config.Pool == nil {
		err := opts.await(ctx, "Postgres", func(ctx context.Context) (err error) {
			config.Pool, err = conn.Postgres(ctx, opts.DatabaseURL)
			return err
		})
		if err != nil {
			return err
		}
		defer config.Pool.Close()
	}
	// Postgres may go down again at any point of the start.
	var tablesSuffice bool
	if err := opts.await(ctx, "Postgres", func(ctx context.Context) (err error) {
		if _, err = migrations.CheckCompatible(ctx, config.Pool); err == nil {
			tablesSuffice, err = procedures.TablesSuffice(ctx, config.Pool)
		}
		return err
	}); err != nil {
		return err
	}
	metrics.MustRegister(api.LedgerCollector(config.Pool))

	if config.JetStream == nil {
		err := opts.await(ctx, "NATS", func(context.Context) (err error) {
			config.JetStream, err = conn.NATSIf(!tablesSuffice, opts.NATSURL)
			return err
		})
		if err != nil {
			return err
		}
		defer config.JetStream.Conn().Close()
	}
	if opts.HTTP != nil && opts.HTTP.data != nil {
		js := config.JetStream
		disconnect, err := opts.HTTP.data.ConnectWithAPIPrefix(ctx, config.Pool, js.Conn(), conn.APIPrefix(js.Options()), opts.Log)
		if err != nil {
			return err
		}
		defer disconnect()
	}

	worker := ingest.New(config)
	started(worker)
	if opts.Started != nil {
		opts.Started()
	}
	if !opts.Drain {
		return opts.await(ctx, "Postgres", func(context.Context) error { return worker.Run(ctx) })
	}
	if opts.Meter != nil {
		defer opts.Meter.Show(func() string { return "draining" + Joined(ctx, config.Pool) })()
	}
	return worker.Drain(ctx, ingest.DrainOptions{})
}

// await retries while the server is not up. What waiting cannot fix, such as a wrong password, fails at once.
func (opts Options) await(ctx context.Context, server string, connect func(context.Context) error) error {
	const attemptTimeout, longestPause = 10 * time.Second, 2 * time.Second
	began, warning := time.Now(), rate.Sometimes{Interval: 10 * time.Second}
	for pause := 100 * time.Millisecond; ; pause = min(2*pause, longestPause) {
		attempt, cancel := context.WithTimeout(ctx, attemptTimeout)
		err := connect(attempt)
		cancel()
		switch {
		case err == nil || !notUpYet(err):
			return err
		case opts.Wait > 0 && time.Since(began) >= opts.Wait:
			return fmt.Errorf("gave up on %s after %s: %w", server, opts.Wait, err)
		}
		warning.Do(func() { opts.Log.Warn("waiting for "+server, "error", err) })
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}

func notUpYet(err error) bool {
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		// Starting, stopping, or out of connections.
		return strings.HasPrefix(pgErr.Code, "57") || strings.HasPrefix(pgErr.Code, "53")
	}
	_, failedCall := errors.AsType[*net.OpError](err)
	_, unknownHost := errors.AsType[*net.DNSError](err)
	return failedCall || unknownHost || errors.Is(err, nats.ErrNoServers) || errors.Is(err, context.DeadlineExceeded) ||
		errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

// Joined describes the slowest join, or nothing if the database does not answer in time.
func Joined(ctx context.Context, pool *pgxpool.Pool) string {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	var read int64
	if err := pool.QueryRow(ctx, "SELECT min(read) FROM pgjoin.ledger").Scan(&read); err != nil {
		return ""
	}
	return "; joined " + term.Number(read) + tables.Progress(ctx, pool)
}
