package procedures

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgjoin/pgjoin/internal/conn"
	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/migrations"
)

// NoJoinError says that no join of the database has a name.
type NoJoinError struct {
	Name  string
	Known []string
}

func (e NoJoinError) Error() string {
	if len(e.Known) == 0 {
		return fmt.Sprintf("there is no join named %q; this database has none: run `pgjoin migrate up`", e.Name)
	}
	return fmt.Sprintf("there is no join named %q; the joins are %s", e.Name, strings.Join(e.Known, ", "))
}

// Entry is a join as the catalog lists it.
type Entry struct {
	Name       string
	Generation int64
	Spec       catalog.Spec
	// Paused and Held are as in Join.
	Paused, Held bool

	bare, passesTime bool
}

// Catalog lists the joins of a database by name. It fails with migrations.ErrSchemaVersion if this program cannot run there.
func Catalog(ctx context.Context, db migrations.Querier) ([]Entry, error) {
	rows, _ := db.Query(ctx, `SELECT name, generation, spec, paused, held_until > now(),
		current_setting('server_version_num')::integer >= 180000 AND EXISTS (SELECT FROM pg_extension WHERE extname = 'citus')
		FROM pgjoin._joins ORDER BY name`)
	entries, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (e Entry, err error) {
		err = row.Scan(&e.Name, &e.Generation, &e.Spec, &e.Paused, &e.Held, &e.bare)
		return e, err
	})
	// A new schema changes every generation. So with this check last, no batch can commit under a schema that fails it.
	if _, wrong := migrations.CheckCompatible(ctx, db); wrong != nil && (err == nil || errors.Is(wrong, migrations.ErrSchemaVersion)) {
		return nil, wrong
	}
	if err != nil {
		return nil, fmt.Errorf("load the joins: %w", err)
	}
	for i := range entries {
		entries[i].Spec.Versions = entries[i].Spec.Versions.OrFirst()
	}
	return entries, nil
}

// MayRead reports false for one of pgjoin's views or tables that the previous release's schema or grants do not have.
func MayRead(ctx context.Context, db migrations.Querier, relation string) (may bool, err error) {
	err = db.QueryRow(ctx, "SELECT has_table_privilege(to_regclass($1), 'SELECT') IS TRUE", relation).Scan(&may)
	return may, err
}

// Names lists the entries' names.
func Names(entries []Entry) []string {
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name
	}
	return names
}

// Load is Catalog for a caller that runs the joins. A join has Timers if a chain that reads it does.
func Load(ctx context.Context, pool *pgxpool.Pool) ([]*Join, error) {
	entries, err := Catalog(ctx, pool)
	for _, entry := range entries {
		if entry.Spec.Timers {
			markTimers(entries, entry)
		}
	}
	joins := make([]*Join, len(entries))
	for i, entry := range entries {
		joins[i] = entry.on(pool)
	}
	return joins, err
}

// markTimers sets Timers on all the joins through which stream time reaches a reader.
func markTimers(entries []Entry, reader Entry) {
	for i, entry := range entries {
		if !entry.passesTime && slices.ContainsFunc(reader.Spec.Lanes, func(l catalog.Lane) bool { return l.Upstream == entry.Name }) {
			entries[i].Spec.Timers, entries[i].passesTime = true, true
			markTimers(entries, entry)
		}
	}
}

// Find loads one join. It fails with a NoJoinError if there is none of that name.
func Find(ctx context.Context, pool *pgxpool.Pool, name string) (*Join, error) {
	entries, err := Catalog(ctx, pool)
	if err != nil {
		return nil, err
	}
	names := Names(entries)
	if i := slices.Index(names, name); i >= 0 {
		return entries[i].on(pool), nil
	}
	return nil, NoJoinError{name, names}
}

func (e Entry) on(pool *pgxpool.Pool) *Join {
	return &Join{
		Name: e.Name, Generation: e.Generation, Spec: e.Spec, Paused: e.Paused, Held: e.Held, PassesTime: e.passesTime,
		pool: pool, bare: e.bare,
	}
}

// IsSuccessor reports whether the join only exists to take the place of another, at the end of a rebuild.
func (e Entry) IsSuccessor() bool { return strings.HasSuffix(e.Name, NextSuffix) }

// CheckCurrent fails with ErrRefused once the join has been changed or dropped.
func (j *Join) CheckCurrent(ctx context.Context) error {
	var current bool
	err := j.pool.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pgjoin._joins WHERE generation = $1)`, j.Generation).Scan(&current)
	if err == nil && !current {
		return fmt.Errorf("%w: the definition of %s has changed", ErrRefused, j.Name)
	}
	return err
}

// Relation is a view of a join, or a table of a hand-written one.
type Relation struct {
	Name   string
	IsView bool
}

// Relations lists those of a join that users may read, in the order of their creation.
func Relations(ctx context.Context, db migrations.Querier, join string) ([]Relation, error) {
	rows, _ := db.Query(ctx, `SELECT c.relname::text, c.relkind IN ('v', 'm')
		FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
		WHERE n.nspname = $1 AND c.relkind IN ('v', 'm', 'r', 'p') AND NOT c.relispartition AND NOT starts_with(c.relname, '_')
		ORDER BY c.oid`, join)
	found, err := pgx.CollectRows(rows, pgx.RowToStructByPos[Relation])
	if err != nil {
		return nil, fmt.Errorf("list the views of %s: %w", join, err)
	}
	return found, nil
}

// SetPaused pauses or resumes the join, which ends this generation. No batch commits after a pause returns.
func (j *Join) SetPaused(ctx context.Context, paused bool) error {
	return conn.Exec(ctx, j.pool, "SELECT pgjoin._set_paused($1, $2)", j.Name, paused)
}

// Hold is a pause that runs out by itself.
func (j *Join) Hold(ctx context.Context, span time.Duration) error {
	return conn.Exec(ctx, j.pool, "SELECT pgjoin._hold($1, $2)", j.Name, span)
}

// Release ends a Hold early.
func (j *Join) Release(ctx context.Context) error {
	return conn.Exec(ctx, j.pool, "UPDATE pgjoin._joins SET held_until = '-infinity' WHERE name = $1", j.Name)
}

// SwapFor puts a successor in the join's place if it has read at least as far, and reports whether it did.
func (j *Join) SwapFor(ctx context.Context, next *Join) (swapped bool, err error) {
	if next.Spec.Rounds() > 0 {
		// The join is held, so what the successor has read by now is all that has to pass its steps.
		level, err := conn.Value[bool](ctx, j.pool, "SELECT pgjoin._is_level($1, $2)", j.Name, next.Generation)
		if err == nil && level {
			err = next.Settle(ctx, next.Apply)
		}
		if err != nil || !level {
			return false, err
		}
	}
	swapped, err = conn.Value[bool](ctx, j.pool, "SELECT pgjoin._swap_if_level($1, $2)", j.Name, next.Generation)
	if swapped && len(j.Mirrors()) > 0 {
		// The swap stands if this fails. The old trigger then fills its queue until a migration or a resync removes both.
		_ = conn.Exec(ctx, j.pool, FollowTables)
	}
	return swapped, err
}
