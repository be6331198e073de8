package migrations

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/golang-migrate/migrate/v4"
	"github.com/golang-migrate/migrate/v4/database"
	"github.com/golang-migrate/migrate/v4/source/iofs"
	"github.com/jackc/pgx/v5"

	"github.com/pgjoin/pgjoin/internal/conn"
)

// advisoryKey is "pgjoin" in ASCII.
const advisoryKey = 0x70676a6f696e

// watchClient has Postgres end a killed run's file at once, and not hold its locks to the last statement.
// A server on Windows refuses the setting.
const watchClient = `DO $$ BEGIN SET LOCAL client_connection_check_interval = '1s';
	EXCEPTION WHEN invalid_parameter_value THEN NULL; END $$`

// oneConnection lets a file mix DDL and writes on Citus. Without the extension the setting means nothing.
const oneConnection = "SET LOCAL citus.multi_shard_modify_mode = sequential"

// deadlockTries is how often a file is run if it loses a deadlock, which no order of locks rules out against every reader.
const deadlockTries = 4

// Variables, so that tests need not wait them out.
var (
	// queueTimeout bounds the wait for another run's migration.
	queueTimeout = 2 * time.Minute
	// lockTimeout bounds a file's wait for a table or a partition, since workers and readers queue behind it.
	lockTimeout = 10 * time.Second
)

// driver is golang-migrate's database.Driver over pgx. The stock drivers mark a version dirty, run the file and clear
// the mark in three commits, so after a crash nobody knows whether it applied. Here Lock begins a transaction, and the
// clearing of the mark commits it. Nothing is kept in the session.
type driver struct {
	// ctx is held because the interface passes none.
	ctx       context.Context
	conn      *pgx.Conn
	set       set
	down      bool
	keepJoins bool
	// floor, if set, is the version at which going down ends.
	floor int

	tx      pgx.Tx
	history history
	current Migration
	done    []Applied
}

// migrate takes up to `steps` steps, one to a transaction. Another run may take some of them in between.
func (d *driver) migrate(steps int) error {
	files, err := iofs.New(d.set.files, ".")
	if err != nil {
		return err
	}
	m, err := migrate.NewWithInstance("files", files, "pgjoin", d)
	if err != nil {
		return err
	}
	m.LockTimeout = 2 * queueTimeout // Postgres gives up first
	direction := 1
	if d.down {
		direction = -1
	}
	// Even an empty directory is compared with the database.
	for range max(steps, 1) {
		err := m.Steps(direction)
		for try := 1; try < deadlockTries && hasCode(err, deadlockDetected); try++ {
			err = m.Steps(direction)
		}
		if errors.Is(err, fs.ErrNotExist) {
			break // no step is left
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (d *driver) Lock() (err error) {
	// A stricter level would read the version table as it was before the wait.
	if d.tx, err = d.conn.BeginTx(d.ctx, conn.Writing); err != nil {
		return fmt.Errorf("begin a migration: %w", err)
	}
	if _, err := d.tx.Exec(d.ctx, watchClient+"; "+oneConnection); err != nil {
		return fmt.Errorf("begin a migration: %w", err)
	}
	_, err = d.tx.Exec(d.ctx, fmt.Sprintf("SET LOCAL lock_timeout = %d; SELECT pg_advisory_xact_lock(%d); SET LOCAL lock_timeout = %d",
		queueTimeout.Milliseconds(), int64(advisoryKey), lockTimeout.Milliseconds()))
	if hasCode(err, lockNotAvailable) {
		return fmt.Errorf("another migration of this database has been running for over %s: try again when it ends", queueTimeout)
	} else if err != nil {
		return fmt.Errorf("wait for other migrations: %w", err)
	}

	var exists bool
	if d.history, exists, err = d.set.readHistory(d.ctx, d.tx); err != nil {
		return fmt.Errorf("read %s: %w", d.set.table(), err)
	}
	if d.floor > 0 && d.history.version() <= d.floor {
		return fs.ErrNotExist // as when no step is left
	}
	if err := d.set.verify(d.history); err != nil || d.down {
		return err
	}
	if !exists {
		return d.createTable()
	}
	return d.set.verifyOrder(d.history)
}

func (d *driver) createTable() error {
	// IF NOT EXISTS would ask for the right to create a schema even where one has been made for us.
	var missing bool
	err := d.tx.QueryRow(d.ctx, "SELECT to_regnamespace('pgjoin') IS NULL").Scan(&missing)
	if err == nil && missing {
		_, err = d.tx.Exec(d.ctx, "CREATE SCHEMA pgjoin")
	}
	if err == nil {
		_, err = d.tx.Exec(d.ctx, "CREATE TABLE "+d.set.table()+" "+historyColumns)
	}
	if hasCode(err, insufficientPrivilege) {
		return fmt.Errorf("create %s: %w\n%s", d.set.table(), err, privilegeAdvice)
	} else if err != nil {
		return fmt.Errorf("create %s: %w", d.set.table(), err)
	}
	return nil
}

func (d *driver) Unlock() error {
	// This fails only after a commit, or on a lost connection, which the server rolls back.
	_ = d.tx.Rollback(d.ctx)
	return nil
}

func (d *driver) Version() (version int, dirty bool, err error) {
	return d.history.version(), false, nil
}

// SetVersion is called with dirty before a file runs, and without it once the file has succeeded.
func (d *driver) SetVersion(target int, dirty bool) error {
	if dirty {
		if d.down {
			target = d.history.version()
		}
		d.current, _ = d.set.find(target)
		return nil
	}

	var err error
	if d.down {
		_, err = d.tx.Exec(d.ctx, "DELETE FROM "+d.set.table()+" WHERE version = $1", d.current.Version)
	} else {
		_, err = d.tx.Exec(d.ctx, "INSERT INTO "+d.set.table()+" (version, file, checksum) VALUES ($1, $2, $3)",
			d.current.Version, d.current.UpFile, d.current.checksum())
	}
	if err != nil {
		return d.failure(0, err)
	}
	if err := d.tx.Commit(d.ctx); err != nil && d.conn.IsClosed() {
		return fmt.Errorf("%s: the connection was lost during its commit: %w\n"+
			"It took effect wholly or not at all, and `pgjoin migrate status` says which", d.file(), err)
	} else if err != nil {
		return d.failure(0, err)
	}
	d.done = append(d.done, Applied{
		Own: d.set.own, Version: d.current.Version, File: d.file(), NoDownFile: d.down && d.current.DownFile == "",
	})
	return nil
}

func (d *driver) file() string {
	if d.down && d.current.DownFile != "" {
		return d.current.DownFile
	}
	return d.current.UpFile
}

func (d *driver) Run(body io.Reader) error {
	raw, err := io.ReadAll(body)
	if err != nil {
		return d.failure(0, err)
	}
	if !d.keepJoins {
		return d.execute(text(raw))
	}

	// Looking at the effect covers hand-written files too.
	before, err := d.joins()
	if err != nil {
		return d.failure(0, err)
	}
	if err := d.execute(text(raw)); err != nil {
		return err
	}
	after, err := d.joins()
	if err != nil {
		return d.failure(0, err)
	}
	for _, join := range before {
		if !slices.Contains(after, join) {
			return fmt.Errorf("%s was not run: %w (%s); add --drop-data if you mean that", d.file(), ErrDropsJoin, join.Name)
		}
	}
	return nil
}

// liveJoin holds an id that tells a re-created join from the one before it, and that a swap keeps.
type liveJoin struct {
	Name string
	ID   int64
}

func (d *driver) joins() ([]liveJoin, error) {
	// A successor holds nothing that the stream does not.
	rows, _ := d.tx.Query(d.ctx, `SELECT name, id FROM pgjoin._joins WHERE name NOT LIKE '%\_\_next' ORDER BY 1`)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[liveJoin])
}

// execute sends a file whole, so only Postgres decides where its statements end.
func (d *driver) execute(sql string) error {
	if at := strings.IndexByte(sql, 0); at >= 0 {
		return d.failure(lineAt(sql, at), errors.New("the file holds a zero byte: save it as UTF-8"))
	}
	statements := outline(sql)
	for _, s := range statements {
		if s.controlsTransaction() {
			return d.failure(lineAt(sql, s.offset), fmt.Errorf("remove %s: pgjoin runs each file in one transaction", s.words[0]))
		}
	}

	results := d.conn.PgConn().Exec(d.ctx, sql)
	finished := 0
	for results.NextResult() {
		if _, err := results.ResultReader().Close(); err == nil {
			finished++
		}
	}
	if err := results.Close(); err != nil {
		return d.failure(errorLine(err, sql, statements[min(finished, len(statements)):]), err)
	}
	return nil
}

func (d *driver) Open(string) (database.Driver, error) { return nil, errors.ErrUnsupported }
func (d *driver) Drop() error                          { return errors.ErrUnsupported }

// Close leaves the connection to its owner.
func (d *driver) Close() error { return nil }
