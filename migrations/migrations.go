// Package migrations holds pgjoin's own schema, and applies it and the user's migrations with golang-migrate.
//
// Each file runs in one transaction that also records it, so a migration is either wholly applied or not at all.
// Wherever a database URL is taken, an empty one means the PG* variables.
package migrations

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

//go:embed *.sql
var ownFiles embed.FS

// Applied is a migration that a call applied or undid.
type Applied struct {
	// Own marks a part of pgjoin's own schema.
	Own     bool
	Version int
	// File is the file that ran. With NoDownFile, it is the up file.
	File string
	// NoDownFile says that Down ran nothing: the changes stay, and the next Up runs the up file again.
	NoDownFile bool
}

// ErrDropsJoin is Down's refusal to lose a join's data.
var ErrDropsJoin = errors.New("it would drop a join with all its data")

// Install applies pgjoin's own schema.
func Install(ctx context.Context, databaseURL string) error {
	_, err := Up(ctx, databaseURL, nil)
	return err
}

// Up applies pgjoin's own schema and then the user's files, which may be nil. With an error, it still returns what
// was applied before it.
func Up(ctx context.Context, databaseURL string, files fs.FS) ([]Applied, error) {
	return up(ctx, files, func() (*pgx.Conn, error) { return connect(ctx, databaseURL) })
}

// UpWithPool is Up on a connection of the pool. It closes that connection, since a file may have changed its settings.
func UpWithPool(ctx context.Context, pool *pgxpool.Pool, files fs.FS) ([]Applied, error) {
	return up(ctx, files, func() (*pgx.Conn, error) {
		pooled, err := pool.Acquire(ctx)
		if err != nil {
			return nil, fmt.Errorf("connect to Postgres: %w", err)
		}
		return pooled.Hijack(), nil
	})
}

func up(ctx context.Context, files fs.FS, open func() (*pgx.Conn, error)) ([]Applied, error) {
	sets, err := loadSets(files)
	if err != nil {
		return nil, err
	}
	conn, err := open()
	if err != nil {
		return nil, err
	}
	defer disconnect(conn)

	var applied []Applied
	for _, set := range sets {
		d := &driver{ctx: ctx, conn: conn, set: set}
		err := d.migrate(len(set.migrations))
		applied = append(applied, d.done...)
		if err != nil {
			return applied, err
		}
	}
	return applied, nil
}

// Down undoes up to `steps` of the user's migrations, newest first. It stops with ErrDropsJoin at one that would
// drop a join. It leaves pgjoin's own schema alone.
func Down(ctx context.Context, databaseURL string, files fs.FS, steps int) ([]Applied, error) {
	return down(ctx, databaseURL, files, steps, false)
}

// DownDroppingData is Down with leave to drop joins.
func DownDroppingData(ctx context.Context, databaseURL string, files fs.FS, steps int) ([]Applied, error) {
	return down(ctx, databaseURL, files, steps, true)
}

func down(ctx context.Context, databaseURL string, files fs.FS, steps int, dropData bool) ([]Applied, error) {
	if steps < 1 {
		return nil, fmt.Errorf("cannot undo %d migrations: the least is 1", steps)
	}
	if files == nil {
		return nil, errors.New("there is no directory of migrations to undo")
	}
	set, err := loadSet(files, false)
	if err != nil {
		return nil, err
	}
	conn, err := connect(ctx, databaseURL)
	if err != nil {
		return nil, err
	}
	defer disconnect(conn)

	if err := refuseNewer(ctx, conn); err != nil {
		return nil, err
	}

	d := &driver{ctx: ctx, conn: conn, set: set, down: true, keepJoins: !dropData}
	err = d.migrate(steps)
	return d.done, err
}

// DownSchema takes pgjoin's own schema back to the version of an earlier release, so that its workers can run again.
// It fails, and changes nothing, while a join needs a later version.
func DownSchema(ctx context.Context, databaseURL string, version int) ([]Applied, error) {
	own, err := ownSet()
	if err != nil {
		return nil, err
	}
	if version < OldestSchemaVersion || version > own.latest() {
		return nil, fmt.Errorf("this program cannot take pgjoin's schema to version %d, only to one from %d to %d",
			version, OldestSchemaVersion, own.latest())
	}
	conn, err := connect(ctx, databaseURL)
	if err != nil {
		return nil, err
	}
	defer disconnect(conn)
	if _, err := CheckCompatible(ctx, conn); err != nil {
		return nil, err
	}

	d := &driver{ctx: ctx, conn: conn, set: own, down: true, floor: version}
	err = d.migrate(own.latest() - version)
	return d.done, err
}
