package conn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	poolSize = 20
	// ReservedConns are never taken by batches or sweeps, so that slow calls cannot starve the leases.
	ReservedConns = 2
)

// ParsePostgres reads a database URL, with errors that cannot quote its password. An empty url means the PG* variables.
func ParsePostgres(url string) (*pgxpool.Config, error) {
	config, err := pgxpool.ParseConfig(url)
	if file, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("read a file that the database URL names: %w", file)
	} else if err != nil {
		// pgx quotes the URL, and cannot always find the password in a malformed one.
		return nil, errors.New("the database URL is not valid, or a PG* variable is not; write postgres://user:password@host:port/database, " +
			"with special characters percent-encoded")
	}
	conn := config.ConnConfig
	conn.RuntimeParams["client_encoding"] = "UTF8"
	// No prepared statements, which a pooler in transaction mode may not keep. Values still come in binary, whatever the DateStyle.
	if conn.DefaultQueryExecMode == pgx.QueryExecModeCacheStatement {
		conn.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	}
	conn.ConnectTimeout = cmp.Or(conn.ConnectTimeout, 10*time.Second)
	return config, CheckAddress(url, &conn.Config)
}

// Postgres opens a pool that works through PgBouncer in transaction mode.
func Postgres(ctx context.Context, url string) (*pgxpool.Pool, error) {
	config, err := ParsePostgres(url)
	if err != nil {
		return nil, err
	}
	if !strings.Contains(url, "pool_max_conns") {
		config.MaxConns = poolSize
	}
	if config.MaxConns <= ReservedConns {
		return nil, fmt.Errorf("pool_max_conns is %d; a worker needs at least %d", config.MaxConns, ReservedConns+1)
	}
	conn := config.ConnConfig
	if conn.RuntimeParams["application_name"] == "" {
		conn.RuntimeParams["application_name"] = "pgjoin"
	}
	keepAlive := net.KeepAliveConfig{Enable: true, Idle: 5 * time.Second, Interval: 2 * time.Second, Count: 3}
	conn.DialFunc = (&net.Dialer{Timeout: conn.ConnectTimeout, KeepAliveConfig: keepAlive}).DialContext
	config.PingTimeout = time.Second
	// The default would ping before every tick of an idle lane.
	config.ShouldPing = func(_ context.Context, p pgxpool.ShouldPingParams) bool { return p.IdleDuration > 10*time.Second }

	pool, err := pgxpool.NewWithConfig(context.WithoutCancel(ctx), config)
	if err == nil {
		if err = pool.Ping(ctx); err != nil {
			pool.Close()
		}
	}
	if err != nil {
		return nil, fmt.Errorf("connect to Postgres: %w", err)
	}
	return pool, nil
}
