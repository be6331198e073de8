package bench

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/pgjoin/pgjoin/internal/app/stack"
)

var errNoCitus = errors.New("--citus needs the Citus extension, which this machine's Postgres lacks; " +
	"install it, or set PGJOIN_POSTGRES_BIN to the bin directory of a Postgres that has it")

var citusSettings = map[string]string{
	"shared_preload_libraries": "citus",
	// A migration opens a connection for each shard that it can.
	"max_connections": "300",
	// With the default, CREATE EXTENSION makes a certificate and turns TLS on.
	"citus.node_conninfo": "sslmode=disable",
}

// startCluster starts a coordinator and its nodes, which all take the coordinator's password.
func (s *servers) startCluster(ctx context.Context) error {
	s.Log.Info("starting a private Citus cluster", "nodes", s.Citus)
	settings := maps.Clone(privateSettings)
	maps.Copy(settings, citusSettings)
	var user *url.Userinfo
	for range 1 + s.Citus {
		server, err := stack.StartPostgres(ctx, stack.PostgresOptions{Durable: true, Settings: settings, Log: s.Log})
		if err != nil && strings.Contains(err.Error(), `could not access file "citus"`) {
			return errNoCitus
		}
		if err != nil {
			return err
		}
		s.undo = append(s.undo, server.Stop)
		address, err := url.Parse(server.URL())
		if err != nil {
			return errBadDatabaseURL
		}
		if user == nil {
			user = address.User
		} else if err := setPassword(ctx, server.URL(), user); err != nil {
			return fmt.Errorf("set a node's password: %w", err)
		}
		address.User = user
		if err := s.connect(ctx, address.String()); err != nil {
			return err
		}
	}
	return nil
}

func setPassword(ctx context.Context, address string, user *url.Userinfo) error {
	conn, err := pgx.Connect(ctx, address)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }()
	password, _ := user.Password()
	// Only the simple protocol can put a parameter into such a statement.
	_, err = conn.Exec(ctx, "ALTER ROLE CURRENT_USER PASSWORD $1", pgx.QueryExecModeSimpleProtocol, password)
	return err
}

// formCluster makes one Citus database of the scratch database's copies on each server.
func (db *scratch) formCluster(ctx context.Context) error {
	for _, pool := range db.everywhere {
		if _, err := pool.Exec(ctx, "CREATE EXTENSION citus"); err != nil {
			return err
		}
		// Node 0 stands for every node.
		_, err := pool.Exec(ctx, "INSERT INTO pg_dist_authinfo VALUES (0, current_user, 'password=' || $1)",
			pool.Config().ConnConfig.Password)
		if err != nil {
			return err
		}
	}
	register := "SELECT citus_set_coordinator_host($1, $2)"
	for _, pool := range db.everywhere {
		server := pool.Config().ConnConfig
		if _, err := db.pool.Exec(ctx, register, server.Host, int(server.Port)); err != nil {
			return err
		}
		register = "SELECT citus_add_node($1, $2)"
	}
	return nil
}
