package migrations

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/golang-migrate/migrate/v4/database"
	"github.com/jackc/pgx/v5"
)

// Querier is a pool, a connection or a transaction.
type Querier interface {
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

// historyColumns are those of both version tables.
const historyColumns = "(version bigint PRIMARY KEY, file text NOT NULL, checksum text NOT NULL, applied_at timestamptz NOT NULL DEFAULT now())"

// record is a row of a version table. There is one for each applied file, so that a file passed over can be seen.
type record struct {
	Version   int
	File      string
	Checksum  string
	AppliedAt time.Time
}

// history is a version table in ascending order.
type history []record

func (h history) version() int {
	if len(h) == 0 {
		return database.NilVersion
	}
	return h[len(h)-1].Version
}

func (h history) has(version int) bool {
	return slices.ContainsFunc(h, func(r record) bool { return r.Version == version })
}

func (s set) table() string {
	if s.own {
		return "pgjoin._own_migrations"
	}
	return "pgjoin._user_migrations"
}

// readHistory also reports whether the version table exists.
func (s set) readHistory(ctx context.Context, db Querier) (h history, exists bool, err error) {
	if err := db.QueryRow(ctx, "SELECT to_regclass($1) IS NOT NULL", s.table()).Scan(&exists); err != nil || !exists {
		return nil, false, err
	}
	rows, err := db.Query(ctx, "SELECT version, file, checksum, applied_at FROM "+s.table()+" ORDER BY version")
	if err != nil {
		return nil, true, err
	}
	h, err = pgx.CollectRows(rows, pgx.RowToStructByPos[record])
	return h, true, err
}

// ErrDatabaseAhead means that the database has applied migrations that come after the last one in the directory.
var ErrDatabaseAhead = errors.New("the database has later migrations")

type newerFilesError string

func (file newerFilesError) Error() string {
	return fmt.Sprintf("the database has applied %s, which is not in the directory: use the directory that has it, or restore the file", string(file))
}

func (newerFilesError) Unwrap() error { return ErrDatabaseAhead }

// verify fails unless what the database has applied is still in the files, unchanged.
func (s set) verify(h history) error {
	for _, r := range h {
		m, found := s.find(r.Version)
		switch {
		case !found && s.own:
			return s.newerError(h)
		case !found && len(s.migrations) > 0 && r.Version > s.latest():
			return newerFilesError(r.File)
		case !found:
			return fmt.Errorf("the database has applied %s, which is not in the directory: check --dir, or restore the file", r.File)
		case !s.own && m.checksum() != r.Checksum:
			return fmt.Errorf("%s is not the file that was applied as %s on %s: restore that one, "+
				"and make the change in a new migration", m.UpFile, r.File, r.AppliedAt.UTC().Format(time.DateOnly))
		}
	}
	return nil
}

// verifyOrder fails on an unapplied file below the current version, which golang-migrate would never run.
func (s set) verifyOrder(h history) error {
	for _, m := range s.migrations {
		if !h.has(m.Version) && !h.supersedes(m) && m.Version < h.version() {
			return fmt.Errorf("%s has not been applied, but the database is already at %s: give it a number above %d",
				m.UpFile, h[len(h)-1].File, h.version())
		}
	}
	return nil
}

// supersedes reports a copy of pgjoin's schema that was put before migrations which the database already has. It is
// there for empty databases, and Up has applied the same by then.
func (h history) supersedes(m Migration) bool {
	return m.IncludedSchema() > 0 && m.Version < h.version()
}

func (s set) latest() int { return s.migrations[len(s.migrations)-1].Version }

// State is where one migration stands in a database.
type State struct {
	// Own marks a part of pgjoin's own schema.
	Own     bool
	Version int
	File    string
	// AppliedAt is zero while the migration is pending.
	AppliedAt time.Time
}

// Status lists pgjoin's own migrations and then the user's, whose files may be nil. It changes nothing. When the files
// and the database disagree, it returns the list along with the error that Up would give.
func Status(ctx context.Context, databaseURL string, files fs.FS) ([]State, error) {
	sets, err := loadSets(files)
	if err != nil {
		return nil, err
	}
	conn, err := connect(ctx, databaseURL)
	if err != nil {
		return nil, err
	}
	defer disconnect(conn)

	if len(sets) == 1 {
		sets = append(sets, set{})
	}
	var states []State
	var disagreement error
	for _, s := range sets {
		h, _, err := s.readHistory(ctx, conn)
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", s.table(), err)
		}
		for _, r := range h {
			states = append(states, State{Own: s.own, Version: r.Version, File: r.File, AppliedAt: r.AppliedAt})
		}
		for _, m := range s.migrations {
			if !h.has(m.Version) && !h.supersedes(m) {
				states = append(states, State{Own: s.own, Version: m.Version, File: m.UpFile})
			}
		}
		if s.files != nil {
			disagreement = errors.Join(disagreement, s.verify(h), s.verifyOrder(h))
		}
	}
	return states, disagreement
}
