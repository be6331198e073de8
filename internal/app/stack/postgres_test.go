package stack

import (
	"context"
	"errors"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want one with %q", err, text)
	}
}

func startPostgres(t *testing.T, opts PostgresOptions) *Postgres {
	t.Helper()
	pg, err := StartPostgres(t.Context(), opts)
	must(t, err)
	t.Cleanup(func() { must(t, pg.Stop()) })
	return pg
}

func queryText(t *testing.T, url, query string) string {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	must(t, err)
	defer conn.Close(t.Context())
	var value string
	must(t, conn.QueryRow(t.Context(), query).Scan(&value))
	return value
}

func execute(t *testing.T, url, statement string) {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	must(t, err)
	defer conn.Close(t.Context())
	_, err = conn.Exec(t.Context(), statement)
	must(t, err)
}

func takenPort(t *testing.T) int {
	t.Helper()
	listener, err := net.Listen("tcp", loopback+":0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	return listener.Addr().(*net.TCPAddr).Port
}

func TestTemporaryPostgresIsPrivateAndConfigured(t *testing.T) {
	t.Setenv("PGDATA", t.TempDir())
	t.Setenv("TZ", "Asia/Tokyo")
	pg := startPostgres(t, PostgresOptions{Settings: map[string]string{"cluster_name": "two words"}})
	for name, want := range map[string]string{
		"server_encoding": "UTF8", "timezone": "UTC", "fsync": "off", "listen_addresses": loopback, "cluster_name": "two words",
	} {
		if got := queryText(t, pg.URL(), "SHOW "+name); got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}

	wrong, err := url.Parse(pg.URL())
	must(t, err)
	wrong.User = url.UserPassword(superuser, "wrong")
	_, err = pgx.Connect(t.Context(), wrong.String())
	wantError(t, err, "password authentication failed")

	must(t, pg.Stop())
	if _, err := pgx.Connect(t.Context(), pg.URL()); err == nil {
		t.Error("the server still answers after Stop")
	}
}

func TestPersistentPostgresKeepsItsDataAndHasOneUser(t *testing.T) {
	// Like /root, the parent shuts out the account that runs Postgres for root.
	parent := t.TempDir()
	must(t, os.Chmod(parent, 0o700))
	t.Chdir(parent)
	opts := PostgresOptions{Dir: "my data", Durable: true}

	first := startPostgres(t, opts)
	execute(t, first.URL(), "CREATE TABLE kept AS SELECT 'still here' AS note")
	_, err := StartPostgres(t.Context(), opts)
	wantError(t, err, "in use by another pgjoin process")
	must(t, first.Stop())

	_, err = StartPostgres(t.Context(), PostgresOptions{Dir: opts.Dir, Port: takenPort(t)})
	wantError(t, err, "bind")
	_, err = StartPostgres(t.Context(), PostgresOptions{Dir: opts.Dir, Settings: map[string]string{"work_men": "1MB"}})
	wantError(t, err, `unrecognized configuration parameter "work_men"`)

	second := startPostgres(t, opts)
	if got := queryText(t, second.URL(), "SELECT note || ', fsync ' || current_setting('fsync') FROM kept"); got != "still here, fsync on" {
		t.Errorf("got %q", got)
	}
}

func TestDataThatCannotBeOpenedIsLeftAlone(t *testing.T) {
	for _, c := range []struct{ file, content, want string }{
		{"PG_VERSION", "99\n", "needs Postgres 99"},
		{"PG_VERSION", "9.6\n", "needs 15 or later"},
		{"notes.txt", "mine", "not a usable Postgres data directory"},
	} {
		dir := t.TempDir()
		path := filepath.Join(dir, dataName, c.file)
		must(t, os.Mkdir(filepath.Dir(path), 0o700))
		must(t, os.WriteFile(path, []byte(c.content), 0o600))

		_, err := StartPostgres(t.Context(), PostgresOptions{Dir: dir})
		wantError(t, err, c.want)
		if got, err := os.ReadFile(path); err != nil || string(got) != c.content {
			t.Errorf("%s now holds %q, %v", c.file, got, err)
		}
	}
}

func TestWrongBinariesVariableIsNamed(t *testing.T) {
	t.Setenv(binVariable, t.TempDir())
	_, err := StartPostgres(t.Context(), PostgresOptions{})
	wantError(t, err, binVariable)
}

func TestCancelledStartReportsTheCancellation(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := StartPostgres(ctx, PostgresOptions{}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
