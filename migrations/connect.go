package migrations

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgjoin/pgjoin/internal/conn"
)

const disconnectTimeout = 2 * time.Second

// CheckAddress refuses an address that parsed as config, but with its password in a field that errors quote.
//
// Deprecated: every function of pgjoin that takes a database URL does this itself.
func CheckAddress(address string, config *pgconn.Config) error {
	return conn.CheckAddress(address, config)
}

func connect(ctx context.Context, databaseURL string) (*pgx.Conn, error) {
	pooled, err := conn.ParsePostgres(databaseURL)
	if err != nil {
		return nil, err
	}
	session, err := pgx.ConnectConfig(ctx, pooled.ConnConfig)
	if err != nil {
		return nil, fmt.Errorf("connect to Postgres: %w", err)
	}
	return session, nil
}

// disconnect waits for pgx to cancel an interrupted statement, which would otherwise run on and hold its locks.
func disconnect(conn *pgx.Conn) {
	ctx, cancel := context.WithTimeout(context.Background(), disconnectTimeout)
	defer cancel()
	_ = conn.Close(ctx) // the server rolls back whatever is open
	select {
	case <-conn.PgConn().CleanupDone():
	case <-ctx.Done():
	}
}
