package upgrade

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgjoin/pgjoin/ingest"
	"github.com/pgjoin/pgjoin/internal/admin/generate"
	"github.com/pgjoin/pgjoin/internal/admin/grants"
	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/testenv"
	"github.com/pgjoin/pgjoin/migrations"
	"github.com/pgjoin/pgjoin/procedures"
	"github.com/pgjoin/pgjoin/ttl"
)

// tablesFile is the user's own migration, in a project whose joins read a table.
const tablesFile = "0001_tables.up.sql"

type database struct {
	testenv.DB
	t *testing.T
}

func newDatabase(t *testing.T) *database {
	t.Helper()
	return &database{testenv.Connect(t, testenv.Database(t)), t}
}

// freshDatabase has the joins of a project as today's generator makes them.
func freshDatabase(t *testing.T, p project) *database {
	t.Helper()
	d := newDatabase(t)
	if tables, err := os.ReadFile(filepath.Join(p.migrations(), tablesFile)); err == nil {
		d.Exec(string(tables))
	}
	files, err := generate.Initial(p.installed())
	testenv.Must(t, err)
	_, err = migrations.Up(t.Context(), d.URL, files)
	testenv.Must(t, err)
	return d
}

func (d *database) migrate(p project) {
	d.t.Helper()
	_, err := migrations.Up(d.t.Context(), d.URL, os.DirFS(p.migrations()))
	testenv.Must(d.t, err)
}

func (d *database) newRole() string {
	name := testenv.Name(d.t)
	d.Exec("CREATE ROLE " + name)
	d.t.Cleanup(func() { d.Exec("DROP OWNED BY " + name + " CASCADE; DROP ROLE " + name) })
	return name
}

// grantToNewRoles makes a role of each kind, with the grants that pgjoin prints for it.
func (d *database) grantToNewRoles() {
	d.t.Helper()
	var roles []grants.Role
	for _, kind := range []grants.Kind{grants.Worker, grants.Reader, grants.Operator} {
		roles = append(roles, grants.Role{Kind: kind, Name: d.newRole()})
	}
	script, err := grants.Read(d.t.Context(), d.URL, roles)
	testenv.Must(d.t, err)
	d.Exec(script.SQL)
}

// restore has a connection of its own, because a dump changes the session's settings.
func (d *database) restore(dump string) {
	d.t.Helper()
	conn, err := pgx.Connect(d.t.Context(), d.URL)
	testenv.Must(d.t, err)
	defer conn.Close(d.t.Context())
	testenv.Must(d.t, conn.PgConn().Exec(d.t.Context(), dump).Close())
}

func (d *database) lines(sql string) []string {
	d.t.Helper()
	return testenv.Column[string](d.DB, sql)
}

func (d *database) script(name string) string {
	d.t.Helper()
	sql, err := os.ReadFile(filepath.Join("testdata", name))
	testenv.Must(d.t, err)
	return string(sql)
}

func (d *database) joins() []*procedures.Join {
	d.t.Helper()
	joins, err := procedures.Load(d.t.Context(), d.Pool)
	testenv.Must(d.t, err)
	return joins
}

func isChain(join *procedures.Join) bool {
	return slices.ContainsFunc(join.Spec.Lanes, func(lane catalog.Lane) bool { return lane.Upstream != "" })
}

// runToMidFlight applies half of the log. The chains, the tables and the sweeper are left behind.
func (d *database) runToMidFlight(log []ingest.Stored) {
	d.t.Helper()
	d.apply(log[:len(log)*2/5], ingest.LogOptions{})
	d.drainChains()
	d.writeTargets()
	d.sweep()
	d.apply(log[:len(log)/2], ingest.LogOptions{})
	if d.Query("SELECT to_regclass('public.tiers') IS NOT NULL") == "t" {
		d.Exec("UPDATE public.tiers SET tier = tier + 1 WHERE customer < 'c3'; DELETE FROM public.tiers WHERE customer LIKE 'c5%'")
	}
}

func (d *database) writeTargets() {
	d.t.Helper()
	for _, join := range d.joins() {
		for _, target := range join.Targets() {
			_, err := target.Flush(d.t.Context(), procedures.Haste{AtRest: true}, new(time.Time))
			testenv.Must(d.t, err)
		}
	}
}

// apply takes a log from its start, so the saved positions decide what is skipped.
func (d *database) apply(log []ingest.Stored, opts ingest.LogOptions) {
	d.t.Helper()
	opts.BatchSize = 60
	for _, join := range slices.DeleteFunc(d.joins(), isChain) {
		if err := ingest.ApplyLog(d.t.Context(), join, 0, log, opts); err != nil {
			d.t.Fatalf("%s: %v", join.Name, err)
		}
	}
}

// drainChains pauses the other joins meanwhile, or the worker would move them to the stream time of today.
func (d *database) drainChains() {
	d.t.Helper()
	ctx, cancel := context.WithTimeout(d.t.Context(), testenv.Patience)
	defer cancel()
	js := testenv.JetStream(d.t, testenv.NATS(d.t))

	pause := func(paused bool) {
		for _, join := range slices.DeleteFunc(d.joins(), isChain) {
			_, err := d.Pool.Exec(ctx, "SELECT pgjoin._set_paused($1, $2)", join.Name, paused)
			testenv.Must(d.t, err)
		}
	}
	pause(true)
	// The default ID would put the host's name into a dump.
	worker := ingest.New(ingest.Config{Pool: d.Pool, JetStream: js, ID: "worker", SweepEvery: -1})
	testenv.Must(d.t, worker.Drain(ctx, ingest.DrainOptions{}))
	pause(false)
}

func (d *database) sweep() (swept int) {
	d.t.Helper()
	for _, join := range d.joins() {
		rows, err := ttl.Drain(d.t.Context(), join, ttl.DefaultLimit)
		if err != nil {
			d.t.Fatalf("sweep %s: %v", join.Name, err)
		}
		swept += rows
	}
	return swept
}
