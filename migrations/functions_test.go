package migrations

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

var update = flag.Bool("update", false, "write the functions of the newest migration from the files in functions/")

// function is one overload as the database has it.
type function struct {
	Signature, Name, Definition string
	Public                      bool
}

// functions holds the overloads of each name.
type functions map[string][]function

func (d db) functions() functions {
	d.Helper()
	rows, _ := d.conn.Query(d.Context(), `
		SELECT oid::regprocedure::text, proname::text, pg_get_functiondef(oid), has_function_privilege('public', oid, 'EXECUTE')
		FROM pg_proc WHERE pronamespace = 'pgjoin'::regnamespace ORDER BY 1`)
	list, err := pgx.CollectRows(rows, pgx.RowToStructByPos[function])
	testenv.Must(d, err)
	byName := functions{}
	for _, f := range list {
		byName[f.Name] = append(byName[f.Name], f)
	}
	return byName
}

// differentFrom lists the names that are not the same in both.
func (fs functions) differentFrom(others functions) []string {
	either := maps.Clone(fs)
	maps.Copy(either, others)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(either)), func(name string) bool { return slices.Equal(fs[name], others[name]) })
}

// functionFiles gives the text of each file by the function's name.
func functionFiles(t *testing.T) map[string]string {
	paths, err := filepath.Glob("functions/*.sql")
	testenv.Must(t, err)
	files := map[string]string{}
	for _, path := range paths {
		files[strings.TrimSuffix(filepath.Base(path), ".sql")] = readText(t, path)
	}
	return files
}

func readText(t *testing.T, path string) string {
	raw, err := os.ReadFile(path)
	testenv.Must(t, err)
	return text(raw)
}

// defineFunctions starts each function from the privileges of a new one, so that its file must state any others.
func (d db) defineFunctions(files map[string]string) {
	d.Helper()
	d.exec("SET check_function_bodies = off; GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA pgjoin TO PUBLIC")
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if _, err := d.conn.Exec(d.Context(), files[name]); err != nil {
			d.Fatalf("functions/%s.sql: %v", name, err)
		}
	}
}

func TestTheMigrationsInstallTheFunctionFiles(t *testing.T) {
	files := functionFiles(t)
	if *update {
		rewriteNewestMigration(t, files)
		return // The embedded migrations are those from before.
	}
	d := newDB(t)
	d.up(nil)
	installed := d.functions()
	for name, overloads := range installed {
		if found := strings.Count(files[name], "CREATE OR REPLACE FUNCTION pgjoin."+name+"("); found != len(overloads) {
			t.Errorf("the migrations create %d functions named %s, and functions/%[2]s.sql has %d", len(overloads), name, found)
		}
	}
	d.defineFunctions(files)
	for _, name := range d.functions().differentFrom(installed) {
		t.Errorf("the migrations differ from functions/%s.sql: run `go test ./migrations -update`", name)
	}
}

func TestFunctionsThatWriteOrLendRightsAreClosedToThePublic(t *testing.T) {
	d := newDB(t)
	d.up(nil)
	d.want(`array_agg(proname::text ORDER BY proname) = '{_all_partitions,_all_positions}' FROM pg_proc
		WHERE pronamespace = 'pgjoin'::regnamespace AND (provolatile = 'v' OR prosecdef) AND has_function_privilege('public', oid, 'EXECUTE')`)
	d.want(`bool_and('search_path=pg_catalog, pg_temp' = ANY (proconfig) IS TRUE) FROM pg_proc
		WHERE pronamespace = 'pgjoin'::regnamespace AND prosecdef`)
}

var functionsPart = regexp.MustCompile(`(?ms)(^-- BEGIN FUNCTIONS[^\n]*\n).*(^-- END FUNCTIONS\n)`)

// rewriteNewestMigration has its up file define what differs from the earlier migrations, and its down file undo that.
// A function that goes, or whose signature changes, needs a DROP FUNCTION by hand above that part of the up file.
func rewriteNewestMigration(t *testing.T, files map[string]string) {
	own, err := ownSet()
	testenv.Must(t, err)
	newest := own.migrations[len(own.migrations)-1]
	part := functionsPart.FindStringIndex(newest.SQL)
	if newest.Version <= OldestSchemaVersion || part == nil {
		t.Fatalf("%s is released or has no BEGIN FUNCTIONS line: add a migration that has one", newest.UpFile)
	}
	d := newDB(t)
	d.installOwn(newest.Version - 1)
	before := d.functions()
	d.exec(newest.SQL[:part[0]])
	d.defineFunctions(files)
	after := d.functions()

	var up, drops, restores []string
	for _, name := range after.differentFrom(before) {
		if file, stays := files[name]; stays {
			up = append(up, file)
		}
		for _, f := range after[name] {
			if !slices.ContainsFunc(before[name], func(old function) bool { return old.Signature == f.Signature }) {
				drops = append(drops, f.Signature)
			}
		}
		for _, f := range before[name] {
			privilege := "REVOKE ALL ON FUNCTION %s FROM PUBLIC;\n"
			if f.Public {
				privilege = "GRANT EXECUTE ON FUNCTION %s TO PUBLIC;\n"
			}
			restores = append(restores, strings.TrimSpace(f.Definition)+";\n"+fmt.Sprintf(privilege, f.Signature))
		}
	}
	if len(drops) > 0 {
		restores = append(restores, "DROP FUNCTION\n    "+strings.Join(drops, ",\n    ")+";\n")
	}
	writeFunctionsPart(t, newest.UpFile, up)
	writeFunctionsPart(t, newest.DownFile, restores)
}

func writeFunctionsPart(t *testing.T, path string, definitions []string) {
	// The functions are in order of name, so one may call another that comes later.
	body := "SET LOCAL check_function_bodies = off;\n\n" + strings.Join(definitions, "\n") + "\nSET LOCAL check_function_bodies TO DEFAULT;\n"
	sql := readText(t, path)
	at := functionsPart.FindStringSubmatchIndex(sql)
	if at == nil {
		t.Fatalf("%s has no BEGIN FUNCTIONS line", path)
	}
	testenv.Must(t, os.WriteFile(path, []byte(sql[:at[3]]+body+sql[at[4]:]), 0o666))
}

// installOwn applies the next of pgjoin's own migrations.
func (d db) installOwn(count int) {
	d.Helper()
	own, err := ownSet()
	if err == nil {
		err = (&driver{ctx: d.Context(), conn: d.conn, set: own}).migrate(count)
	}
	testenv.Must(d, err)
}
