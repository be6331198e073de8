package testservers

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgjoin/pgjoin/internal/conn"
)

const statementTimeout = 2 * time.Minute

// CreateDatabase returns the URL of the database, and drops it when the test ends.
func CreateDatabase(t testing.TB, server, name string) string {
	t.Helper()
	if !IsPostgresURL(server) {
		t.Fatal("the Postgres server must be given as a postgres:// URL")
	}
	if err := Execute(server, "CREATE DATABASE "+name+" TEMPLATE template0"); err != nil {
		t.Fatalf("create a database: %v", err)
	}
	t.Cleanup(func() {
		if err := Execute(server, "DROP DATABASE IF EXISTS "+name+" WITH (FORCE)"); err != nil {
			t.Errorf("drop database %s: %v", name, err)
		}
	})
	return InDatabase(server, name)
}

// IsPostgresURL tells a URL from the keyword form, which InDatabase cannot change.
func IsPostgresURL(text string) bool {
	address, err := url.Parse(text)
	return err == nil && strings.HasPrefix(address.Scheme, "postgres")
}

// InDatabase points a URL that has passed IsPostgresURL at another database of its server.
func InDatabase(server, name string) string {
	address, _ := url.Parse(server)
	query := address.Query()
	query.Del("dbname") // it would override the path
	address.Path, address.RawQuery = "/"+name, query.Encode()
	return address.String()
}

// Execute runs the statements in one session, each in a transaction of its own.
func Execute(server string, statements ...string) error {
	ctx, cancel := context.WithTimeout(context.Background(), statementTimeout)
	defer cancel()
	config, err := conn.ParsePostgres(server)
	if err != nil {
		return err
	}
	session, err := pgx.ConnectConfig(ctx, config.ConnConfig)
	if err != nil {
		return err
	}
	defer session.Close(ctx)
	for _, statement := range statements {
		if _, err := session.Exec(ctx, statement); err != nil {
			return fmt.Errorf("%s: %w", statement, err)
		}
	}
	return nil
}
