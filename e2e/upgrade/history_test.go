package upgrade

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/golang-migrate/migrate/v4"
	_ "github.com/golang-migrate/migrate/v4/database/postgres"
	_ "github.com/golang-migrate/migrate/v4/source/file"

	"github.com/pgjoin/pgjoin/internal/admin/generate"
	"github.com/pgjoin/pgjoin/internal/testenv"
	"github.com/pgjoin/pgjoin/migrations"
)

const joinNames = "SELECT name FROM pgjoin._joins ORDER BY 1"

func TestAReleasesMigrationsApplyToAnEmptyDatabaseAndCanBeUndone(t *testing.T) {
	eachFormat(t, func(t *testing.T, f format) {
		d, p := newDatabase(t), f.unpack(t, historySuffix)
		d.migrate(p)
		d.expectLines(joinNames, "by_hand", "paid", "shares")
		objects := d.script("objects.sql")
		if f != current {
			d.upgrade(p)
		} else {
			// A rebuilt join's functions were laid out for its successor's longer name, so their lines break elsewhere.
			objects = `SELECT name, regexp_replace(definition, '\s+', ' ', 'g') FROM (` + objects + `) o`
		}
		d.expect(freshDatabase(t, p).snapshot(map[string]string{"the schema": objects}), "after the last migration")

		_, err := migrations.DownDroppingData(t.Context(), d.URL, os.DirFS(p.migrations()), 100)
		testenv.Must(t, err)
		d.expectLines(joinNames)
	})
}

// stock runs golang-migrate as its own users do.
func (d *database) stock(p project, run func(*migrate.Migrate) error) error {
	m, err := migrate.New("file://"+filepath.ToSlash(p.migrations()), d.URL)
	testenv.Must(d.t, err)
	defer m.Close()
	return run(m)
}

// startAfresh leaves the project its definition alone.
func (p project) startAfresh() project {
	testenv.Must(p.t, os.RemoveAll(p.migrations()))
	return p
}

func TestStockGolangMigrateTakesAnEmptyDatabaseUpDownAndUp(t *testing.T) {
	fromPrevious(t, func(t *testing.T, f format) {
		for name, p := range map[string]project{"new": f.unpack(t, historySuffix).startAfresh(), "released": f.unpack(t, historySuffix)} {
			t.Run(name, func(t *testing.T) {
				d := newDatabase(t)
				p.generate(generate.Options{IncludeSchema: true})
				testenv.Must(t, d.stock(p, (*migrate.Migrate).Up))
				testenv.Must(t, migrations.CheckVersion(t.Context(), d.Pool))
				d.expect(freshDatabase(t, p).objects(), "after golang-migrate")

				testenv.Must(t, d.stock(p, (*migrate.Migrate).Down))
				d.expectLines(joinNames)
				testenv.Must(t, d.stock(p, (*migrate.Migrate).Up))
				d.expectLines(joinNames, "by_hand", "paid", "shares")

				// The same directory suits pgjoin's runner.
				other := newDatabase(t)
				other.migrate(p)
				other.expectLines(joinNames, "by_hand", "paid", "shares")
			})
		}
	})
}

func TestADatabaseInUseGetsTheIncludedSchemaFromEitherRunner(t *testing.T) {
	fromPrevious(t, func(t *testing.T, f format) {
		for name, up := range map[string]func(*database, project){
			"pgjoin": func(d *database, p project) {
				d.migrate(p)
				_, err := migrations.Status(d.t.Context(), d.URL, os.DirFS(p.migrations()))
				testenv.Must(d.t, err)
			},
			"golang-migrate": func(d *database, p project) {
				testenv.Must(d.t, d.stock(p, func(m *migrate.Migrate) error { return errors.Join(m.Force(1), m.Up()) }))
			},
		} {
			t.Run(name, func(t *testing.T) {
				d, p := f.restore(t)
				p.generate(generate.Options{IncludeSchema: true})
				up(d, p)
				d.expect(freshDatabase(t, p).objects(), "after migrating")
				d.expect(f.rows(t)[asDumped], "after migrating")
			})
		}
	})
}

func TestStockGolangMigrateIsToldWhenTheSchemaIsMissingOrOld(t *testing.T) {
	fromPrevious(t, func(t *testing.T, f format) {
		// The library's error quotes the whole file after the message.
		message := func(err error) error { return errors.New(strings.SplitN(err.Error(), " in line ", 2)[0]) }
		p := f.unpack(t, historySuffix).startAfresh()
		p.generate(generate.Options{})
		testenv.WantError(t, message(newDatabase(t).stock(p, (*migrate.Migrate).Up)), "lacks pgjoin's schema", "pgjoin generate --include-schema")

		d, p := f.restore(t)
		before := d.objects()
		p.generate(generate.Options{})
		err := d.stock(p, func(m *migrate.Migrate) error { return errors.Join(m.Force(1), m.Up()) })
		testenv.WantError(t, message(err), "needs version 14 of pgjoin's schema, and the database has 13", "pgjoin migrate up")
		d.expect(before, "after the refusal")
	})
}
