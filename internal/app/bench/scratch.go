package bench

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"
)

// scratch is a database that lasts for one measurement. A schema would not do: a worker runs every join that it
// finds, and so would take on those of an outside database.
type scratch struct {
	url  string
	pool *pgxpool.Pool
	// everywhere holds pool, and then a pool for each Citus node.
	everywhere []*pgxpool.Pool
}

// withScratch gives do a new database, and then removes it with all else that do made.
func (s *servers) withScratch(ctx context.Context, do func(*scratch) error) error {
	return s.scope(func() error {
		name, db := newName(), &scratch{}
		for _, server := range s.postgres {
			pool, err := s.createDatabase(ctx, server, name)
			if err != nil {
				return err
			}
			db.everywhere = append(db.everywhere, pool)
		}
		db.pool = db.everywhere[0]
		db.url = db.pool.Config().ConnString()
		if s.onCitus() {
			if err := db.formCluster(ctx); err != nil {
				return fmt.Errorf("form the Citus cluster: %w", err)
			}
		}
		return do(db)
	})
}

func (s *servers) createDatabase(ctx context.Context, server postgres, name string) (*pgxpool.Pool, error) {
	address, err := withDatabase(server.url, name)
	if err != nil {
		return nil, err
	}
	config, err := pgxpool.ParseConfig(address)
	if err != nil {
		return nil, errBadDatabaseURL
	}
	config.MaxConns = floorPartitions
	// The pool connects only when it is first used.
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	// An interruption must not leave it unknown whether there is a database to drop.
	if err := server.executeToEnd("CREATE DATABASE " + name + " TEMPLATE template0"); err != nil {
		pool.Close()
		return nil, fmt.Errorf("create a database to measure in, which needs the CREATEDB privilege: %w", err)
	}
	s.undo = append(s.undo, func() error {
		pool.Close()
		if err := server.executeToEnd("DROP DATABASE " + name + " WITH (FORCE)"); err != nil {
			return fmt.Errorf("drop database %s: %w", name, err)
		}
		return nil
	})
	return pool, nil
}

// executeToEnd runs a statement even if the benchmark has been interrupted.
func (p postgres) executeToEnd(statement string) error {
	ctx, cancel := context.WithTimeout(context.Background(), cleanUpTimeout)
	defer cancel()
	_, err := p.admin.Exec(ctx, statement)
	return err
}

// errBadDatabaseURL stands in for the parsers' errors, which quote the URL and so perhaps its password.
var errBadDatabaseURL = errors.New("the database URL cannot be read; its form is postgres://user:password@host:5432/database")

// withDatabase points a connection string, in either of its two forms, at another database.
func withDatabase(connection, name string) (string, error) {
	if !strings.HasPrefix(connection, "postgres://") && !strings.HasPrefix(connection, "postgresql://") {
		return connection + " dbname=" + name, nil
	}
	address, err := url.Parse(connection)
	if err != nil {
		return "", errBadDatabaseURL
	}
	address.Path = "/" + name
	// These would override the path. The other parameters keep their spelling: "+" is no space to Postgres.
	address.RawQuery = strings.Join(slices.DeleteFunc(strings.Split(address.RawQuery, "&"), func(parameter string) bool {
		return strings.HasPrefix(parameter, "dbname=") || strings.HasPrefix(parameter, "database=")
	}), "&")
	return address.String(), nil
}
