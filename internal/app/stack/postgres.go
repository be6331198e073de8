package stack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	loopback = "127.0.0.1"
	// superuser is not "pgjoin": the default search_path would then put users' tables in pgjoin's schema.
	superuser = "postgres"
	// startTimeout leaves room for crash recovery of a large directory.
	startTimeout = 5 * time.Minute
	retryTimeout = 10 * time.Second
)

// PostgresOptions configures StartPostgres.
type PostgresOptions struct {
	Dir      string            // where the data lives; "" is a temporary directory that Stop removes
	Durable  bool              // false turns fsync off, for throwaway runs
	Trust    bool              // new data asks for no password: for tests whose servers connect to each other
	Port     int               // 0 picks a free port
	Settings map[string]string // server settings, which override the defaults
	Log      *slog.Logger      // told of slow steps, such as a download; nil is silent
}

// Postgres is a server that runs as a child of this process and ends with it.
type Postgres struct {
	url    string
	server *child
	stop   func() error
}

// StartPostgres returns once the server accepts connections. ctx bounds the start, not the server's life.
func StartPostgres(ctx context.Context, opts PostgresOptions) (*Postgres, error) {
	opts.Log = cmp.Or(opts.Log, slog.New(slog.DiscardHandler))
	dir, err := claimDir(opts.Dir, "postgres")
	if err != nil {
		return nil, fmt.Errorf("start Postgres: %w", err)
	}
	pg, err := startIn(ctx, dir, opts)
	if err != nil {
		return nil, fmt.Errorf("start Postgres: %w", errors.Join(err, dir.Close()))
	}
	return pg, nil
}

// URL is the superuser's connection URL, password included.
func (p *Postgres) URL() string { return p.url }

// Stop shuts the server down and waits for it. It may be called more than once.
func (p *Postgres) Stop() error { return p.stop() }

// Crash is Stop without a checkpoint: sessions end where they are, and the next start in Dir recovers from the WAL.
func (p *Postgres) Crash() error {
	p.server.checkpoint = false
	return p.stop()
}

func startIn(ctx context.Context, dir *Dir, opts PostgresOptions) (*Postgres, error) {
	c, err := openCluster(ctx, dir, opts)
	if err != nil {
		return nil, err
	}
	deadline := time.Now().Add(retryTimeout)
	for {
		port, err := choosePort(opts.Port)
		if err != nil {
			return nil, err
		}
		server, err := c.serve(ctx, port, opts)
		if err == nil {
			address := url.URL{
				Scheme: "postgres", User: url.UserPassword(superuser, c.password),
				Host: net.JoinHostPort(loopback, strconv.Itoa(port)), Path: "/postgres", RawQuery: "sslmode=disable",
			}
			stop := func() error { return errors.Join(server.stop(), dir.Close()) }
			return &Postgres{url: address.String(), server: server, stop: sync.OnceValue(stop)}, nil
		}
		if !worthRetrying(err) || time.Now().After(deadline) {
			return nil, err
		}
		time.Sleep(100 * time.Millisecond)
	}
}

// worthRetrying is true if the port was taken after it was chosen, or a killed run's server is still shutting down.
func worthRetrying(err error) bool {
	return slices.ContainsFunc(
		[]string{"could not bind", `lock file "postmaster.pid" already exists`, "pre-existing shared memory block"},
		func(symptom string) bool { return strings.Contains(err.Error(), symptom) })
}

func choosePort(wanted int) (int, error) {
	listener, err := net.Listen("tcp", net.JoinHostPort(loopback, strconv.Itoa(wanted)))
	if err != nil {
		return 0, err
	}
	return listener.Addr().(*net.TCPAddr).Port, listener.Close()
}

// serve starts the server and waits until it is ready. On failure no process is left.
func (c *cluster) serve(ctx context.Context, port int, opts PostgresOptions) (*child, error) {
	cmd := c.command("postgres", serverArgs(port, opts)...)
	data, release, err := c.account.expose(cmd, c.dir.file(dataName))
	if err != nil {
		return nil, err
	}
	defer release()
	cmd.Env = append(cmd.Env, "PGDATA="+data)
	server, err := startChild(cmd, c.dir.file(logName), !c.dir.temporary)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, startTimeout, fmt.Errorf("not ready after %s", startTimeout))
	defer cancel()
	for !c.ready(cmd.Process.Pid) {
		select {
		case <-server.done:
			return nil, server.failure()
		case <-ctx.Done():
			return nil, errors.Join(context.Cause(ctx), server.stop())
		case <-time.After(5 * time.Millisecond):
		}
	}
	return server, nil
}

// ready reads the status line of the server's pid file, as pg_ctl does. Unlike a connection attempt, this cannot
// reach some other server that took the port.
func (c *cluster) ready(pid int) bool {
	const statusLine = 7
	content, _ := os.ReadFile(c.dataFile("postmaster.pid"))
	lines := strings.Split(string(content), "\n")
	return len(lines) > statusLine &&
		strings.TrimSpace(lines[0]) == strconv.Itoa(pid) && strings.TrimSpace(lines[statusLine]) == "ready"
}

func serverArgs(port int, opts PostgresOptions) []string {
	settings := map[string]string{
		"listen_addresses":        loopback,
		"port":                    strconv.Itoa(port),
		"unix_socket_directories": "",
		"timezone":                "UTC",
		"log_timezone":            "UTC",
	}
	if !opts.Durable {
		settings["fsync"] = "off"
		settings["full_page_writes"] = "off"
	}
	maps.Copy(settings, opts.Settings)
	var args []string
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		args = append(args, "-c", name+"="+settings[name])
	}
	return args
}
