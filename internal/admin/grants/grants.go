// Package grants writes the SQL that gives workers, readers and operators the least that they need.
package grants

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"

	"github.com/pgjoin/pgjoin/internal/conn"
	"github.com/pgjoin/pgjoin/internal/term"
	"github.com/pgjoin/pgjoin/migrations"
	"github.com/pgjoin/pgjoin/procedures"
)

//go:embed grants.sql
var grantsSQL string

//go:embed revoke.sql
var revokeSQL string

// Kind is what a role is for.
type Kind string

// The kinds of role.
const (
	Worker   Kind = "worker"
	Reader   Kind = "reader"
	Operator Kind = "operator"
)

var headings = map[Kind]string{
	Worker:   "A worker applies events, sweeps and publishes feeds.",
	Reader:   "A reader sees the joins' views, but not the bytes of dead letters.",
	Operator: "An operator also sees and replays dead letters, sets TTLs, and pauses joins.",
}

// Role is a Postgres role, named as pg_roles spells it.
type Role struct {
	Kind Kind
	Name string
}

// Check refuses a name that Postgres would take for another.
func (r Role) Check() error {
	const longest = 63
	switch {
	case r.Name == "":
		return errors.New("the role's name is empty")
	case r.Name == "public":
		return errors.New("public stands for every role: name one")
	case len(r.Name) > longest:
		return fmt.Errorf("a role's name has at most %d bytes, not %d", longest, len(r.Name))
	case !utf8.ValidString(r.Name) || strings.ContainsFunc(r.Name, unicode.IsControl):
		return fmt.Errorf("%q is not a role's name", r.Name)
	}
	return nil
}

// Script is one transaction of grants, and what its reader should know before running it.
type Script struct {
	SQL      string
	Warnings []string
}

// Read gives the script for the joins now in the database at url. It changes nothing.
func Read(ctx context.Context, url string, roles []Role) (script Script, err error) {
	pool, err := conn.Postgres(ctx, url)
	if err != nil {
		return script, err
	}
	defer pool.Close()
	snapshot := pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly}
	err = pgx.BeginTxFunc(ctx, pool, snapshot, func(tx pgx.Tx) error {
		if _, err := migrations.CheckCompatible(ctx, tx); err != nil {
			return err
		}
		joins, err := procedures.Catalog(ctx, tx)
		if err != nil {
			return err
		}
		// With this path Postgres spells every name with its schema.
		if _, err := tx.Exec(ctx, "SET LOCAL search_path = pg_catalog; SET LOCAL jit = off"); err != nil {
			return err
		}
		script.SQL = "-- Run this as the joins' owner. It takes nothing from the roles, so it may be run again.\nBEGIN;\n"
		if err := script.revoke(ctx, tx, procedures.Names(joins)); err != nil {
			return fmt.Errorf("list the functions that anyone may run: %w", err)
		}
		for _, role := range roles {
			if err := script.add(ctx, tx, role, procedures.Names(joins)); err != nil {
				return fmt.Errorf("list the %s's grants: %w", role.Kind, err)
			}
		}
		script.SQL += "\nCOMMIT;\n"
		return script.checkPublicSchema(ctx, tx)
	})
	return script, err
}

// revoke repairs what a restore without privileges leaves: functions that run with their owner's rights, for anyone.
func (s *Script) revoke(ctx context.Context, tx pgx.Tx, joins []string) error {
	rows, _ := tx.Query(ctx, revokeSQL, joins)
	statements, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if len(statements) > 0 {
		s.SQL += "\n-- These run with their owner's rights, and are not for every role.\n" + strings.Join(statements, "\n") + "\n"
		s.Warnings = append(s.Warnings, fmt.Sprintf("any role may run %s with the owner's rights, as after a restore without "+
			"privileges; this script revokes that", term.Count(int64(len(statements)), "function")))
	}
	return err
}

func (s *Script) add(ctx context.Context, tx pgx.Tx, role Role, joins []string) error {
	rows, _ := tx.Query(ctx, grantsSQL, string(role.Kind), role.Name, joins)
	statements, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil {
		return err
	}
	s.SQL += fmt.Sprintf("\n-- %s\n%s\n", headings[role.Kind], strings.Join(statements, "\n"))

	var exists bool
	if err := tx.QueryRow(ctx, "SELECT EXISTS (SELECT FROM pg_roles WHERE rolname = $1)", role.Name).Scan(&exists); err != nil {
		return err
	}
	if !exists {
		s.Warnings = append(s.Warnings, fmt.Sprintf("the %s's role does not exist yet: CREATE ROLE %s LOGIN;",
			role.Kind, pgx.Identifier{role.Name}.Sanitize()))
	}
	return nil
}

// checkPublicSchema looks for the default of databases made before Postgres 15.
func (s *Script) checkPublicSchema(ctx context.Context, tx pgx.Tx) error {
	var open bool
	err := tx.QueryRow(ctx, "SELECT coalesce(has_schema_privilege('public', to_regnamespace('public'), 'CREATE'), false)").Scan(&open)
	if open {
		s.Warnings = append(s.Warnings, "any role may create functions in the schema public, which the joins search with "+
			"their owner's rights: REVOKE CREATE ON SCHEMA public FROM PUBLIC;")
	}
	return err
}
