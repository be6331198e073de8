package session

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/conn"
	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/internal/model/sqlscan"
)

// CreateTables makes the tables that events read and the database lacks, with the declared columns, and lists them.
func CreateTables(ctx context.Context, pool *pgxpool.Pool, events []definition.Event) (created []definition.Table, err error) {
	for _, event := range events {
		if !event.IsTable() {
			continue
		}
		var exists bool
		if err := pool.QueryRow(ctx, "SELECT to_regclass($1) IS NOT NULL", event.Table.SQL()).Scan(&exists); err != nil {
			return nil, err
		}
		if exists && !slices.Contains(created, event.Table) {
			continue
		}
		var sql string
		if !exists {
			sql = fmt.Sprintf("CREATE TABLE %s ();", event.Table.SQL())
			if event.Table.Schema != "public" {
				sql = "CREATE SCHEMA IF NOT EXISTS " + sqlscan.QuoteName(event.Table.Schema) + ";" + sql
			}
		}
		// Another event may declare other columns of it.
		for _, f := range event.Fields {
			sql += fmt.Sprintf("ALTER TABLE %s ADD IF NOT EXISTS %s %s%s;", event.Table.SQL(), sqlscan.QuoteName(f.Column()),
				f.Type.SQL(), map[bool]string{true: " NOT NULL"}[slices.Contains(event.ID, f.Name)])
		}
		if _, err := pool.Exec(ctx, sql+fmt.Sprintf("ALTER TABLE %s ADD UNIQUE (%s)", event.Table.SQL(), idColumns(event))); err != nil {
			return nil, fmt.Errorf("create table %s: %w", event.Table, err)
		}
		created = append(created, event.Table)
	}
	return created, nil
}

func idColumns(event definition.Event) string {
	var columns []string
	for _, name := range event.ID {
		f, _ := event.Field(name)
		columns = append(columns, sqlscan.QuoteName(f.Column()))
	}
	return strings.Join(columns, ", ")
}

// CreateStreams makes the missing streams and buckets of sources, also the declared ones, which a worker leaves to their owner.
func CreateStreams(ctx context.Context, js jetstream.JetStream, sources []definition.Source) error {
	for _, source := range sources {
		if source.IsBucket() {
			if _, err := js.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: source.Bucket()}); err != nil && !errors.Is(err, jetstream.ErrBucketExists) {
				return fmt.Errorf("create bucket %s: %w", source.Bucket(), err)
			}
		}
	}
	for name, stream := range Streams(sources) {
		source := definition.Source{Stream: name, Subjects: stream.Subjects, Implicit: true}
		if _, err := conn.FindStream(ctx, js, source, stream.Split.Mapping()); err != nil {
			return err
		}
	}
	return nil
}
