// Package dev keeps private servers and a worker running, with their data in the working directory.
package dev

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
	"golang.org/x/sync/errgroup"

	"github.com/pgjoin/pgjoin/internal/admin/export"
	"github.com/pgjoin/pgjoin/internal/app/demo"
	"github.com/pgjoin/pgjoin/internal/app/session"
	"github.com/pgjoin/pgjoin/internal/app/worker"
	"github.com/pgjoin/pgjoin/internal/model/definition"
)

const (
	devDir  = ".pgjoin"
	devLock = "dev.lock"
)

// Options configures Run.
type Options struct {
	Definition           *definition.File
	DatabaseURL, NATSURL string
	Listen, APIToken     string
	// Reset first deletes the data of earlier runs.
	Reset bool
	// TrafficRate is in example events a second. 0 sends none.
	TrafficRate float64
	Stdout      io.Writer
	Log         *slog.Logger
}

// Run runs the servers and a worker until ctx ends, with their data under the working directory.
func Run(ctx context.Context, opts Options) (err error) {
	http, err := worker.Listen(opts.Listen, true, opts.APIToken)
	if err != nil {
		return err
	}
	defer http.Close()
	lock, err := claimDevDir(opts.Reset)
	if err != nil {
		return err
	}
	defer lock.Close()

	s, err := session.Open(ctx, session.Options{
		Definition: opts.Definition, DatabaseURL: opts.DatabaseURL, NATSURL: opts.NATSURL, Dir: devDir, Log: opts.Log,
	})
	if errors.Is(err, session.ErrChanged) && opts.DatabaseURL != "" {
		return fmt.Errorf("%w\nPut the earlier definition back, or give --database-url an empty database", err)
	}
	if errors.Is(err, session.ErrChanged) {
		return fmt.Errorf("%w\nThe data in %s/ was joined by the earlier definition. "+
			"Put that one back to keep the data, or add --reset to delete it and start afresh", err, devDir)
	}
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Close()) }()

	text, err := greeting(ctx, opts.Definition, s, http.Addr())
	if err != nil {
		return err
	}
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() error {
		return worker.Run(groupCtx, worker.Options{
			Pool: s.Pool, JetStream: s.JetStream, HTTP: http, ID: "dev", Log: opts.Log, Started: func() { fmt.Fprintln(opts.Stdout, text) },
		})
	})
	if opts.TrafficRate > 0 {
		group.Go(func() error { return demo.Traffic(groupCtx, s.JetStream, opts.TrafficRate, opts.Log) })
	}
	return group.Wait()
}

func greeting(ctx context.Context, def *definition.File, s *session.Session, http net.Addr) (string, error) {
	text := fmt.Sprintf("pgjoin is running. Ctrl-C stops it, and keeps the data.\n\n%s  Console   http://%s/\n\nTry, in psql:\n",
		s.Addresses(), http)
	for _, join := range def.Joins {
		views, err := export.Views(ctx, s.Pool, join)
		if err != nil {
			return "", err
		}
		for _, view := range views {
			text += fmt.Sprintf("  SELECT * FROM %s LIMIT 10;\n", view.Title)
		}
	}
	return text + "  SELECT * FROM pgjoin.ledger;", nil
}

// claimDevDir locks the directory before emptying it, so a reset cannot take it from under a running stack.
func claimDevDir(reset bool) (*flock.Flock, error) {
	// Under root, Postgres runs as another account, which must be able to pass through.
	if err := os.MkdirAll(devDir, 0o711); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(devDir, devLock))
	held, err := lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("lock %s: %w", devDir, err)
	}
	if !held {
		return nil, fmt.Errorf("another `pgjoin dev` or `pgjoin servers` is using %s/: stop it first", devDir)
	}
	if reset {
		err = emptyDevDir()
	}
	if err == nil {
		err = os.WriteFile(filepath.Join(devDir, ".gitignore"), []byte("*\n"), 0o644)
	}
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return lock, nil
}

func emptyDevDir() error {
	entries, err := os.ReadDir(devDir)
	for _, entry := range entries {
		if entry.Name() != devLock {
			err = errors.Join(err, os.RemoveAll(filepath.Join(devDir, entry.Name())))
		}
	}
	return err
}
