package runner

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
	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/pgjoin/pgjoin/api"
	"github.com/pgjoin/pgjoin/ingest"
	"github.com/pgjoin/pgjoin/internal/progress"
	"github.com/pgjoin/pgjoin/internal/session"
	"github.com/pgjoin/pgjoin/migrations"
)

// WorkerOptions configures Worker.
type WorkerOptions struct {
	DatabaseURL, NATSURL string
	// Listen is the HTTP address, if any.
	Listen string
	// API adds the data routes and the console, behind APIToken if there is one.
	API       bool
	APIToken  string
	ID        string
	BatchSize int
	Lease     time.Duration
	// Drain returns once every join has caught up.
	Drain bool
	// Wait is how long the servers may take to come up. 0 is without limit.
	Wait time.Duration
	// Meter, if not nil, shows a drain's progress.
	Meter *progress.Meter
	Log   *slog.Logger
}

// Worker runs the database's joins until ctx ends. It serves HTTP from the start, also while it waits for its servers.
func Worker(ctx context.Context, opts WorkerOptions) error {
	var running atomic.Pointer[ingest.Worker]
	var data *api.Data
	metrics := api.NewRegistry()
	group, groupCtx := errgroup.WithContext(ctx)
	// HTTP outlives the signal, so that probes and scrapes are answered until the last batch has committed.
	whileWorking, worked := context.WithCancel(context.WithoutCancel(ctx))
	defer worked()
	if opts.Listen != "" {
		listener, err := net.Listen("tcp", opts.Listen)
		if err != nil {
			return fmt.Errorf("--listen: %w", err)
		}
		defer listener.Close()
		if opts.API {
			if data, err = api.NewData(listener.Addr(), opts.APIToken); err != nil {
				return err
			}
		}
		opts.Log.Info("serving HTTP", "address", listener.Addr().String())
		ready := func(ctx context.Context) error {
			if worker := running.Load(); worker != nil {
				return worker.Ready(ctx)
			}
			return errors.New("waiting for Postgres and NATS")
		}
		group.Go(func() error {
			return api.Serve(whileWorking, listener, api.Config{Ready: ready, Metrics: metrics, Data: data, Log: opts.Log})
		})
	}

	group.Go(func() error {
		defer worked()
		return opts.work(groupCtx, metrics, data, running.Store)
	})
	err := group.Wait()
	// Being stopped is a worker's normal end, but it leaves a drain unfinished.
	if !opts.Drain && ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

func (opts WorkerOptions) work(ctx context.Context, metrics prometheus.Registerer, data *api.Data, started func(*ingest.Worker)) error {
	config := ingest.Config{Log: opts.Log, ID: opts.ID, BatchSize: opts.BatchSize, Lease: opts.Lease, Metrics: metrics}
	err := opts.await(ctx, "Postgres", func(ctx context.Context) (err error) {
		config.Pool, err = ingest.OpenPool(ctx, opts.DatabaseURL)
		return err
	})
	if err != nil {
		return err
	}
	defer config.Pool.Close()
	if _, err := migrations.CheckCompatible(ctx, config.Pool); err != nil {
		return err
	}
	metrics.MustRegister(api.LedgerCollector(config.Pool))

	err = opts.await(ctx, "NATS", func(context.Context) (err error) {
		config.JetStream, err = session.ConnectNATS(opts.NATSURL)
		return err
	})
	if err != nil {
		return err
	}
	defer config.JetStream.Conn().Close()

	if data != nil {
		disconnect, err := data.Connect(ctx, config.Pool, config.JetStream.Conn(), opts.Log)
		if err != nil {
			return err
		}
		defer disconnect()
	}

	worker := ingest.New(config)
	started(worker)
	if !opts.Drain {
		return worker.Run(ctx)
	}
	if opts.Meter != nil {
		defer opts.Meter.Show(func() string { return "draining" + joined(ctx, config.Pool) })()
	}
	return worker.Drain(ctx, ingest.DrainOptions{})
}

// await retries while the server is not up. What waiting cannot mend, such as a wrong password, fails at once.
func (opts WorkerOptions) await(ctx context.Context, server string, connect func(context.Context) error) error {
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
