package upgrade

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pgjoin/pgjoin/ingest"
	"github.com/pgjoin/pgjoin/internal/admin/generate"
	"github.com/pgjoin/pgjoin/internal/testenv"
	"github.com/pgjoin/pgjoin/migrations"
	"github.com/pgjoin/pgjoin/procedures"
)

const asDumped, atTheEnd = "as dumped", "at the end of the log"

// carryOn applies the rest of a log, and calls look after each stage.
func (d *database) carryOn(log []ingest.Stored, look func(stage string)) {
	d.t.Helper()
	look(asDumped)
	for _, stage := range []struct {
		when string
		opts ingest.LogOptions
	}{
		{atTheEnd, ingest.LogOptions{}},
		{"after every deadline", ingest.LogOptions{Until: log[len(log)-1].StoredAt.Add(2 * time.Hour), Final: true}},
	} {
		d.apply(log, stage.opts)
		d.drainChains()
		d.writeTargets()
		if d.sweep() == 0 {
			d.t.Errorf("%s, the sweeper found nothing", stage.when)
		}
		look(stage.when)
		for _, fault := range d.lines(d.script("feed_faults.sql")) {
			d.t.Errorf("%s, %s", stage.when, fault)
		}
	}
}

func (d *database) upgrade(p project) {
	d.t.Helper()
	if changes := p.generate(generate.Options{}).Changes; len(changes) != len(p.definition().Joins) ||
		slices.ContainsFunc(changes, func(c generate.Change) bool { return !c.Upgrades() }) {
		d.t.Fatalf("want an upgrade of each join and nothing else, got %v", changes)
	}
	d.migrate(p)
}

// reshape upgrades, and then copies the rows from tables whose columns are in another order.
func (d *database) reshape(p project) {
	d.t.Helper()
	d.upgrade(p)
	d.Exec(d.script("move_columns.sql"))
	for _, join := range p.installed().Joins {
		sql, err := procedures.Reshape(join, join)
		testenv.Must(d.t, err)
		d.Exec(sql)
	}
}

func (d *database) undoUpgrade(p project) {
	d.t.Helper()
	_, err := migrations.Down(d.t.Context(), d.URL, os.DirFS(p.migrations()), 1)
	testenv.Must(d.t, err)
	_, err = migrations.DownSchema(d.t.Context(), d.URL, migrations.OldestSchemaVersion)
	testenv.Must(d.t, err)
}

func TestEachStoredFormatGivesTheRowsOfItsRelease(t *testing.T) {
	eachFormat(t, func(t *testing.T, f format) {
		ways := map[string]func(*database, project){"its own SQL": (*database).migrate}
		if f != current {
			ways["upgraded"], ways["reshaped"] = (*database).upgrade, (*database).reshape
		}
		if f == previous {
			ways["not migrated"] = func(*database, project) {}
			ways["upgrade undone"] = func(d *database, p project) { d.upgrade(p); d.undoUpgrade(p) }
		}
		for name, prepare := range ways {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				d, p := f.restore(t)
				prepare(d, p)
				want := f.rows(t)
				d.carryOn(p.log(), func(stage string) { d.expect(want[stage], stage) })
			})
		}
	})
}

// The release goes on with rows that the new functions stored.
func TestAnUpgradeCanBeUndoneAfterMoreEvents(t *testing.T) {
	fromPrevious(t, func(t *testing.T, f format) {
		d, p := f.restore(t)
		d.upgrade(p)
		want := f.rows(t)
		d.carryOn(p.log(), func(stage string) {
			if stage == atTheEnd {
				d.undoUpgrade(p)
			}
			d.expect(want[stage], stage)
		})
	})
}

func TestAnUpgradeIsNotUndoneHalfwayThroughAMessage(t *testing.T) {
	fromPrevious(t, func(t *testing.T, f format) {
		d, p := f.restore(t)
		d.upgrade(p)
		d.Exec("UPDATE pgjoin._positions SET within = ARRAY[seq + 1, 2] WHERE join_name = 'marked' AND partition = 0")
		_, err := migrations.Down(t.Context(), d.URL, os.DirFS(p.migrations()), 1)
		testenv.WantError(t, err, "marked has applied only some of the events in a message", "let a worker finish", "changed nothing")
	})
}

func TestAFreshDatabaseGivesTheRowsOfEachRelease(t *testing.T) {
	eachFormat(t, func(t *testing.T, f format) {
		p, want := f.unpack(t, projectSuffix), f.rows(t)
		d := freshDatabase(t, p)
		d.runToMidFlight(p.log())
		d.carryOn(p.log(), func(stage string) { d.expect(want[stage], stage) })
	})
}

func TestAnUpgradeKeepsEveryRowGrantAndSetting(t *testing.T) {
	fromPrevious(t, func(t *testing.T, f format) {
		for name, upgrade := range map[string]func(*database, project){"upgraded": (*database).upgrade, "reshaped": (*database).reshape} {
			t.Run(name, func(t *testing.T) {
				d, p := f.restore(t)
				d.grantToNewRoles()
				d.Exec(d.script("by_hand.sql"))
				queries := d.wholeViews()
				queries["grants"] = d.script("grants.sql")
				queries["the user's functions"] = `SELECT pg_get_functiondef(oid), proacl FROM pg_proc
					WHERE pronamespace = 'by_hand'::regnamespace AND (proname LIKE 'on\_%' OR proname LIKE '%mine')`
				before := d.snapshot(queries)
				upgrade(d, p)
				d.expect(before, "after the upgrade")
			})
		}
	})
}

func TestAnUpgradeGivesTheSchemaOfAFreshDatabaseAndUndoingItThatOfTheRelease(t *testing.T) {
	fromPrevious(t, func(t *testing.T, f format) {
		d, p := f.restore(t)
		// An upgrade gives hand-written tables a replica identity, which undoing it leaves.
		const identify = "SELECT format('ALTER TABLE by_hand.%%I REPLICA IDENTITY %s', tablename) FROM pg_tables WHERE schemaname = 'by_hand' AND tablename <> '_changes'"
		d.Exec(strings.Join(d.lines(fmt.Sprintf(identify, "FULL")), ";"))
		released := d.objects()
		d.Exec(strings.Join(d.lines(fmt.Sprintf(identify, "DEFAULT")), ";"))
		d.upgrade(p)
		fresh := freshDatabase(t, p).objects()
		d.expect(fresh, "after the upgrade")

		// golang-migrate cannot tell whether a file that was interrupted has been applied.
		list, err := migrations.List(os.DirFS(p.migrations()))
		testenv.Must(t, err)
		d.Exec(list[len(list)-1].SQL)
		d.expect(fresh, "after running the upgrade twice")

		_, err = migrations.DownSchema(t.Context(), d.URL, migrations.OldestSchemaVersion)
		testenv.WantError(t, err, "by_hand, covered, ", "cannot run on 13", "pgjoin migrate down")
		d.undoUpgrade(p)
		d.expect(released, "after undoing the upgrade")
	})
}

func TestAnUpgradeReplacesOnlyTheViewsThatDiffer(t *testing.T) {
	fromPrevious(t, func(t *testing.T, f format) {
		d, p := f.restore(t)
		d.Exec("CREATE OR REPLACE VIEW paid.changes AS SELECT _part AS partition, seq, relation, diff, fields, at FROM paid._changes WHERE false")
		const shown = "SELECT (count(*) > 0)::text FROM paid.changes"
		d.migrate(p)
		reader, err := d.Pool.Begin(t.Context())
		testenv.Must(t, err)
		defer func() { _ = reader.Rollback(t.Context()) }() // or a failure would leave the pool unable to close
		_, err = reader.Exec(t.Context(), "SELECT FROM paid.results, paid.totals, paid.pending, paid.dead_letters LIMIT 1")
		testenv.Must(t, err)
		d.upgrade(p)
		testenv.Must(t, reader.Rollback(t.Context()))
		d.expectLines(shown, "true")
		d.undoUpgrade(p)
		d.expectLines(shown, "false")
	})
}

func TestAReshapeKeepsAChainWhoseUpstreamsFeedHasExpired(t *testing.T) {
	fromPrevious(t, func(t *testing.T, f format) {
		d, p := f.restore(t)
		d.Exec("DELETE FROM paid._changes WHERE seq = 1")
		before := d.snapshot(d.wholeViews())
		d.reshape(p)
		d.expect(before, "after the reshape")
	})
}

func TestAnUpgradeThatDoesNotFitChangesNothing(t *testing.T) {
	fromPrevious(t, func(t *testing.T, f format) {
		d, p := f.restore(t)
		d.migrate(p)
		p.generate(generate.Options{})
		before := d.objects()
		up := func() error {
			_, err := migrations.Up(t.Context(), d.URL, os.DirFS(p.migrations()))
			return err
		}

		d.Exec("INSERT INTO pgjoin._joins (name, generation, spec) VALUES ('marked__next', 0, '{}')")
		testenv.WantError(t, up(), "marked is still waiting for its rebuild", "pgjoin rebuild marked", "changed nothing")
		d.Exec("DELETE FROM pgjoin._joins WHERE name = 'marked__next'")

		d.Exec(`UPDATE pgjoin._joins SET spec = spec || '{"versions": {"functions": 99, "layout": 7}}' WHERE name = 'marked'`)
		testenv.WantError(t, up(), "marked has functions 99 and layout 7", "pgjoin migrate status", "changed nothing")
		d.Exec("UPDATE pgjoin._joins SET spec = spec - 'versions' WHERE name = 'marked'")
		d.expect(before, "after two failed upgrades")
	})
}

func TestASuperusersUpgradeLeavesEverythingWithItsOwner(t *testing.T) {
	fromPrevious(t, func(t *testing.T, f format) {
		d, p := newDatabase(t), f.unpack(t, projectSuffix)
		owner := d.newRole()
		d.Exec("GRANT CREATE ON DATABASE " + d.Pool.Config().ConnConfig.Database + " TO " + owner)
		d.restore("SET ROLE " + owner + ";" + string(f.gunzip(t, dumpSuffix)))
		d.upgrade(p)
		d.expectLines(`SELECT DISTINCT owner::regrole::text
			FROM (SELECT pronamespace, proowner FROM pg_proc UNION SELECT relnamespace, relowner FROM pg_class) o (schema, owner)
			WHERE schema::regnamespace::text IN (SELECT name FROM pgjoin._joins UNION SELECT 'pgjoin')`, owner)
	})
}
