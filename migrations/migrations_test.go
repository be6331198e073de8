package migrations

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

func TestMain(m *testing.M) {
	testenv.Suite{Quick: "TheFunctionFiles|AFailedFile|AMalformedURL"}.Main(m)
}

// directory takes names and contents in turn.
func directory(pairs ...string) fstest.MapFS {
	files := fstest.MapFS{}
	for i := 0; i < len(pairs); i += 2 {
		files[pairs[i]] = &fstest.MapFile{Data: []byte(pairs[i+1])}
	}
	return files
}

// db has a connection of the runner's own kind, on which a test can leave a transaction open or run a driver.
type db struct {
	*testing.T
	url  string
	conn *pgx.Conn
}

func newDB(t *testing.T) db {
	address := testenv.Database(t)
	conn, err := connect(t.Context(), address)
	testenv.Must(t, err)
	t.Cleanup(func() { disconnect(conn) })
	return db{t, address, conn}
}

func (d db) exec(sql string) {
	d.Helper()
	_, err := d.conn.Exec(d.Context(), sql)
	testenv.Must(d, err)
}

func (d db) holds(condition string) (ok bool) {
	d.Helper()
	testenv.Must(d, d.conn.QueryRow(d.Context(), "SELECT "+condition).Scan(&ok))
	return ok
}

func (d db) want(condition string) {
	d.Helper()
	if !d.holds(condition) {
		d.Fatalf("not true: %s", condition)
	}
}

func (d db) up(files fstest.MapFS) []Applied {
	d.Helper()
	applied, err := Up(d.Context(), d.url, files)
	testenv.Must(d, err)
	return applied
}

func (d db) upFails(files fstest.MapFS, parts ...string) {
	d.Helper()
	_, err := Up(d.Context(), d.url, files)
	testenv.WantError(d.T, err, parts...)
}

func TestUpAppliesEachFileOnceWhenRunsOverlap(t *testing.T) {
	d := newDB(t)
	files := directory("1_a.up.sql", "CREATE TABLE a (n int)", "2_b.up.sql", "INSERT INTO a VALUES (1)", "README.md", "")
	var runs sync.WaitGroup
	for range 4 {
		runs.Go(func() {
			if _, err := Up(t.Context(), d.url, files); err != nil {
				t.Error(err)
			}
		})
	}
	runs.Wait()
	d.want("count(*) = 1 FROM a")
	if applied := d.up(files); len(applied) > 0 {
		t.Errorf("a further run applied %v", applied)
	}
	if applied, err := Up(t.Context(), d.url, os.DirFS(".")); err != nil || len(applied) > 0 {
		t.Errorf("pgjoin's own directory was taken for the user's: %v, %v", applied, err)
	}
}

func TestAFailedFileChangesNothingAndNamesItsLine(t *testing.T) {
	d := newDB(t)
	const start = "CREATE TABLE a (n int PRIMARY KEY); -- ééééééééééééééé; COMMIT;\nSELECT $x$;\n$x$;\n"
	for sql, parts := range map[string][]string{
		"SELECT 1,\nlower(1)":           {"1_a.up.sql:5: function lower(integer)", "hint: No function"},
		"INSERT INTO a VALUES (1), (1)": {"1_a.up.sql:4: duplicate key", "detail: Key (n)=(1)", "migrate up` again"},
		"SELECT 1;\nSELECT 1 / g FROM generate_series(-1, 0) g; \nSELECT 2": {"1_a.up.sql:5: division by zero"},
		"commit; SELECT 1 / 0": {"1_a.up.sql:4: remove COMMIT"},
		"DO $$ BEGIN RAISE 'joins.j.select.x: no such column'; END $$": {
			"1_a.up.sql:4: joins.j.select.x: no such column", "Mend joins.j.select.x", "generate --amend",
		},
	} {
		d.upFails(directory("1_a.up.sql", start+sql), parts...)
		d.want("to_regclass('a') IS NULL")
	}
	d.up(directory("1_a.up.sql", "\ufeff"+start+`/* /* ; */ END; */ SELECT E'\'; END', 1 AS "; END";
		CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT CASE WHEN true THEN 1 END; END;
		SAVEPOINT s; ROLLBACK TO s;`))
	d.want("f() = 1")
}

func TestAnInterruptedFileCanBeRunAgain(t *testing.T) {
	d := newDB(t)
	files := directory("1_a.up.sql", "CREATE TABLE a (); SELECT pg_advisory_xact_lock(1)")
	const waiting = "FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'"
	for _, killed := range []bool{true, false} {
		d.exec("SELECT pg_advisory_lock(1)")
		ctx, cancel := context.WithCancel(t.Context())
		result := make(chan error, 1)
		go func() {
			_, err := Up(ctx, d.url, files)
			result <- err
		}()
		for len(result) == 0 && !d.holds("count(*) > 0 "+waiting) {
			time.Sleep(5 * time.Millisecond)
		}
		if killed {
			d.exec("SELECT pg_terminate_backend(pid, 10000) " + waiting)
		} else {
			cancel()
		}
		testenv.WantError(t, <-result, "1_a.up.sql", "interrupted", "migrate up` again")
		cancel()
		d.exec("SELECT pg_advisory_unlock(1)")
		d.want("to_regclass('a') IS NULL")
	}
	d.up(files)
	d.want("to_regclass('a') IS NOT NULL")
}

func TestWaitsForLocksAreBounded(t *testing.T) {
	d := newDB(t)
	d.up(nil)
	defer func(queue, lock time.Duration) { queueTimeout, lockTimeout = queue, lock }(queueTimeout, lockTimeout)
	queueTimeout, lockTimeout = time.Second, 50*time.Millisecond
	files := directory("1_a.up.sql", "DROP TABLE a")
	d.exec("CREATE TABLE a ()")
	d.exec("BEGIN; SELECT FROM a")
	d.upFails(files, "1_a.up.sql:1", "holds a lock")
	d.exec(fmt.Sprintf("SELECT pg_advisory_xact_lock(%d)", int64(advisoryKey)))
	d.upFails(files, "another migration")
}

// upUntilItWaits starts Up, and returns once that waits for a table.
func (d db) upUntilItWaits(files fstest.MapFS) <-chan error {
	result := make(chan error, 1)
	go func() {
		_, err := Up(d.Context(), d.url, files)
		result <- err
	}()
	testenv.Await(d.T, "the migration to wait", func() bool {
		return d.holds("count(*) > 0 FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))")
	})
	return result
}

func TestAFileThatLosesADeadlockIsRunAgain(t *testing.T) {
	d := newDB(t)
	d.up(nil)
	d.exec("CREATE TABLE a (); CREATE TABLE b ()")
	d.exec("BEGIN; SET LOCAL deadlock_timeout = '1min'; SELECT FROM b")
	result := d.upUntilItWaits(directory("1_a.up.sql", "ALTER TABLE a ADD n int; ALTER TABLE b ADD n int"))
	d.exec("SELECT FROM a; COMMIT")
	testenv.Must(t, <-result)
	d.want("count(a.n + b.n) = 0 FROM a, b")
}

func TestAReaderOfTheCatalogGoesOnWhileTheSchemasUpgradeWaitsForIt(t *testing.T) {
	for _, first := range []string{"pgjoin._joins", "pgjoin.lanes"} {
		d := newDB(t)
		d.installOwn(OldestSchemaVersion)
		d.exec("BEGIN; SET LOCAL lock_timeout = '200ms'; SELECT FROM " + first)
		result := d.upUntilItWaits(nil)
		d.exec("SELECT FROM pgjoin._partitions; COMMIT")
		testenv.Must(t, <-result)
	}
}

func TestFilesThatDisagreeWithTheDatabaseAreRefused(t *testing.T) {
	d := newDB(t)
	d.up(directory("2_b.up.sql", "SELECT 2\n"))
	d.up(directory("2_b.up.sql", "SELECT 2\r\n"))
	for want, files := range map[string]fstest.MapFS{
		"1_a.up.sql has not been applied": directory("1_a.up.sql", "", "2_b.up.sql", "SELECT 2\n"),
		"is not the file that was":        directory("2_b.up.sql", "SELECT 3\n"),
		"not in the directory":            directory(),
		"3_c.sql is not named":            directory("3_c.sql", ""),
		"3_c.up.sql.bak is not named":     directory("3_c.up.sql.bak", ""),
		"have the same number":            directory("2_b.up.sql", "", "02_c.up.sql", ""),
		"has no up file":                  directory("3_c.down.sql", ""),
	} {
		d.upFails(files, want)
		_, err := Status(t.Context(), d.url, files)
		testenv.WantError(t, err, want)
	}
}

func TestDownUndoesTheNewestAndGuardsJoins(t *testing.T) {
	d := newDB(t)
	files := directory(
		"1_j.up.sql", "CREATE SCHEMA j; INSERT INTO pgjoin._joins (name, generation, spec) VALUES ('j', 1, '{}')",
		"1_j.down.sql", "DELETE FROM pgjoin._joins; DROP SCHEMA j",
		"2_a.up.sql", "CREATE TABLE a ()", "2_a.down.sql", "DROP TABLE a",
		"3_b.up.sql", "CREATE TABLE b ()")
	if undone, err := Down(t.Context(), d.url, files, 1); err != nil || len(undone) > 0 {
		t.Fatalf("down on an empty database: %v, %v", undone, err)
	}
	d.up(files)

	undone, err := Down(t.Context(), d.url, files, 1)
	if err != nil || len(undone) != 1 || !undone[0].NoDownFile {
		t.Fatalf("got %v, %v", undone, err)
	}
	undone, err = Down(t.Context(), d.url, files, 5)
	if !errors.Is(err, ErrDropsJoin) || len(undone) != 1 || undone[0].File != "2_a.down.sql" {
		t.Fatalf("got %v, %v", undone, err)
	}
	d.want("count(*) = 1 AND to_regclass('a') IS NULL AND to_regclass('b') IS NOT NULL FROM pgjoin._joins")

	states, err := Status(t.Context(), d.url, files)
	testenv.Must(t, err)
	for _, s := range states {
		if pending := !s.Own && s.Version > 1; s.AppliedAt.IsZero() != pending {
			t.Errorf("%s: applied at %v", s.File, s.AppliedAt)
		}
	}
	if _, err := DownDroppingData(t.Context(), d.url, files, 5); err != nil {
		t.Fatal(err)
	}
	d.want("to_regnamespace('j') IS NULL")
}

func TestCheckVersionNamesAMissingOlderOrNewerSchema(t *testing.T) {
	d := newDB(t)
	testenv.WantError(t, CheckVersion(t.Context(), d.conn), "not installed", "pgjoin migrate up")
	d.up(nil)
	testenv.Must(t, CheckVersion(t.Context(), d.conn))
	d.exec("INSERT INTO pgjoin._own_migrations VALUES (9999, '9999_next.up.sql', '')")
	testenv.WantError(t, CheckVersion(t.Context(), d.conn), "9999_next.up.sql", "upgrade pgjoin")
	testenv.WantError(t, Install(t.Context(), d.url), "upgrade pgjoin")
	_, err := Down(t.Context(), d.url, directory(), 1)
	testenv.WantError(t, err, "upgrade pgjoin")
	d.exec("DELETE FROM pgjoin._own_migrations WHERE version > 1")
	testenv.WantError(t, CheckVersion(t.Context(), d.conn), "older", "pgjoin migrate up")
}

func TestInstallNeedsOnlyTheRightToCreateSchemas(t *testing.T) {
	d := newDB(t)
	role := testenv.Name(t)
	d.exec("CREATE ROLE " + role + " LOGIN PASSWORD '" + role + "'")
	defer d.exec("DROP OWNED BY " + role + "; DROP ROLE " + role)
	address, err := url.Parse(d.url)
	testenv.Must(t, err)
	address.User = url.UserPassword(role, role)
	testenv.WantError(t, Install(t.Context(), address.String()), "GRANT CREATE ON DATABASE")
	d.exec("GRANT CREATE ON DATABASE " + d.conn.Config().Database + " TO " + role)
	testenv.Must(t, Install(t.Context(), address.String()))
}

func TestAMalformedURLKeepsItsPasswordOutOfTheError(t *testing.T) {
	err := Install(t.Context(), "postgres://me:se%zzcret@[/db")
	if err == nil || strings.Contains(err.Error(), "cret") {
		t.Fatalf("got %v", err)
	}
}

func TestThePreviousReleasesSchemaIsCompatibleAndCanBeReturnedTo(t *testing.T) {
	d := newDB(t)
	d.installOwn(OldestSchemaVersion - 1)
	_, err := CheckCompatible(t.Context(), d.conn)
	testenv.WantError(t, err, "at version 12", "pgjoin migrate up")
	d.installOwn(1)
	released := d.functions()

	d.up(nil)
	_, err = DownSchema(t.Context(), d.url, OldestSchemaVersion-1)
	testenv.WantError(t, err, "only to one from 13")
	for _, steps := range []int{1, 0} {
		if undone, err := DownSchema(t.Context(), d.url, OldestSchemaVersion); err != nil || len(undone) != steps {
			t.Fatalf("got %v, %v; want %d steps", undone, err, steps)
		}
	}
	if version, err := CheckCompatible(t.Context(), d.conn); err != nil || version != OldestSchemaVersion {
		t.Errorf("got version %d, %v", version, err)
	}
	if names := d.functions().differentFrom(released); len(names) > 0 {
		t.Errorf("these are not as they were: %v", names)
	}
}
