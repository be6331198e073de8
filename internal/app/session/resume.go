package session

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/migrations"
	"github.com/pgjoin/pgjoin/procedures"
)

// ErrChanged means that the stored data was made by another definition.
var ErrChanged = errors.New("the definition has changed in more than its TTLs")

// recordTable holds the definitions that a resumable session installed. A database that was migrated any other way
// lacks it, and so is never taken over.
const recordTable = "pgjoin._dev_joins"

// prepareResume comes before the joins are installed, so that no crash can leave them without their record.
func (s *Session) prepareResume(ctx context.Context) error {
	if err := migrations.Install(ctx, s.DatabaseURL); err != nil {
		return err
	}
	return pgx.BeginFunc(ctx, s.Pool, func(tx pgx.Tx) error { return s.record(ctx, tx) })
}

func (s *Session) record(ctx context.Context, tx pgx.Tx) error {
	if _, err := tx.Exec(ctx, "DROP TABLE IF EXISTS "+recordTable+"; CREATE TABLE "+recordTable+" (definition jsonb)"); err != nil {
		return err
	}
	joins, err := json.Marshal(s.opts.Definition.Joins)
	if err == nil {
		_, err = tx.Exec(ctx, "INSERT INTO "+recordTable+" SELECT jsonb_array_elements($1)", joins)
	}
	return err
}

// resume accepts installed joins only from an earlier session of this definition, and brings their SQL and TTLs
// up to date.
func (s *Session) resume(ctx context.Context, live []procedures.Entry) error {
	var recorded bool
	if err := s.Pool.QueryRow(ctx, "SELECT to_regclass($1) IS NOT NULL", recordTable).Scan(&recorded); err != nil {
		return err
	}
	if !s.opts.resumable() || !recorded {
		return fmt.Errorf("the database already holds joins (%s), and this command would mix its data with theirs: "+
			"leave out --database-url, give an empty database, or feed those joins with `pgjoin worker`", strings.Join(procedures.Names(live), ", "))
	}
	rows, _ := s.Pool.Query(ctx, "SELECT definition FROM "+recordTable)
	joins, err := pgx.CollectRows(rows, pgx.RowTo[definition.Join])
	if err != nil {
		return fmt.Errorf("read the installed definition: %w", err)
	}
	installed := map[string]definition.Join{}
	for _, join := range joins {
		installed[join.Name] = join
	}
	if changed := s.changedJoin(installed); changed != "" {
		return fmt.Errorf("%w: %s", ErrChanged, changed)
	}

	if err := migrations.Install(ctx, s.DatabaseURL); err != nil {
		return err
	}
	return pgx.BeginFunc(ctx, s.Pool, func(tx pgx.Tx) error {
		for _, join := range s.opts.Definition.Joins {
			if err := s.upgrade(ctx, tx, live, installed[join.Name]); err != nil {
				return fmt.Errorf("upgrade %s: %w", join.Name, err)
			}
			// Only those that the file changed are set, so one that was set by hand stands.
			if sql := procedures.SetTTLs(join.Name, installed[join.Name].TTL, join.TTL); sql != "" {
				if _, err := tx.Exec(ctx, sql); err != nil {
					return fmt.Errorf("change the TTLs of %s: %w", join.Name, err)
				}
				s.opts.Log.Info("changed a TTL", "join", join.Name)
			}
		}
		return s.record(ctx, tx)
	})
}

// upgrade gives a join that an earlier release installed the latest SQL, since it has no migrations that could.
func (s *Session) upgrade(ctx context.Context, tx pgx.Tx, live []procedures.Entry, join definition.Join) error {
	i := slices.Index(procedures.Names(live), join.Name)
	if i < 0 || !procedures.LatestVersions().Exceeds(live[i].Spec.Versions) {
		return nil
	}
	s.opts.Log.Info("upgrading", "join", join.Name, "from", live[i].Spec.Versions.String())
	sql, err := procedures.Upgrade(join, live[i].Spec.Versions)
	if err == nil {
		_, err = tx.Exec(ctx, sql)
	}
	return err
}

// changedJoin describes the first difference other than a TTL, if there is one.
func (s *Session) changedJoin(installed map[string]definition.Join) string {
	unseen := maps.Clone(installed)
	for _, join := range s.opts.Definition.Joins {
		old, ok := unseen[join.Name]
		if !ok {
			return "join " + join.Name + " is new"
		}
		delete(unseen, join.Name)
		// Compared as stored, where nil and empty lists are alike. A Join always marshals.
		old.TTL = join.TTL
		before, _ := json.Marshal(old)
		after, _ := json.Marshal(join)
		if !bytes.Equal(before, after) {
			return "join " + join.Name + " differs"
		}
	}
	for name := range unseen {
		return "join " + name + " is gone"
	}
	return ""
}
