package upgrade

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/pgjoin/pgjoin/internal/admin/generate"
	"github.com/pgjoin/pgjoin/internal/testenv"
)

var newFormat = flag.Uint("write-dump", 0, "write the files of the next format, which has this `number`; needs pg_dump")

// notPortable matches pg_dump's comments, its commands for psql, and a setting that PostgreSQL 15 lacks.
var notPortable = regexp.MustCompile(`(?m)^(--\n-- (Name: |Data for Name: |PostgreSQL database dump).*\n--|` +
	`-- Dumped (from|by) .*|\\(un)?restrict .*|SET transaction_timeout = .*)\n+`)

// The test keeps the next format's project fit to be written, since that is needed only at a release.
func TestTheNextFormatHasEveryKindOfStateInFlight(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.generate(generate.Options{Name: "create"})
	d := newDatabase(t)
	d.migrate(p)
	d.runToMidFlight(p.log())
	if lacking := d.lines(d.script("in_flight.sql")); len(lacking) > 0 {
		t.Fatalf("the dump would lack %s", strings.Join(lacking, ", "))
	}
	if *newFormat != 0 {
		format(filepath.Join("testdata", fmt.Sprint("format-", *newFormat))).write(d, p)
	}
}

// write never replaces a file.
func (f format) write(d *database, p project) {
	t := d.t
	if testenv.Citus() {
		t.Fatal("a dump must come from plain Postgres: unset PGJOIN_TEST_CITUS")
	}
	files := map[string][]byte{dumpSuffix: gzipped(t, d.dump()), projectSuffix: p.zipped(), historySuffix: newHistory(t).zipped()}
	byStage := map[string]snapshot{}
	d.carryOn(p.log(), func(stage string) { byStage[stage] = d.snapshot(d.viewQueries()) })
	rows, err := json.MarshalIndent(byStage, "", " ")
	testenv.Must(t, err)
	files[rowsSuffix] = gzipped(t, rows)

	for suffix := range files {
		if _, err := os.Stat(string(f) + suffix); err == nil {
			t.Fatalf("%s exists, and a released format never changes: give -write-dump the next number", string(f)+suffix)
		}
	}
	for suffix, content := range files {
		testenv.Must(t, os.WriteFile(string(f)+suffix, content, 0o666))
	}
}

func gzipped(t *testing.T, text []byte) []byte {
	var out bytes.Buffer
	zipped := gzip.NewWriter(&out)
	_, err := zipped.Write(text)
	testenv.Must(t, errors.Join(err, zipped.Close()))
	return out.Bytes()
}

func (p project) zipped() []byte {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	testenv.Must(p.t, errors.Join(archive.AddFS(os.DirFS(p.dir)), archive.Close()))
	return out.Bytes()
}

// newHistory leads to the first format's definition again, by a change of each sort.
func newHistory(t *testing.T) project {
	p := format("testdata/format-1").unpack(t, historySuffix).startAfresh()
	path := filepath.Join(p.dir, "joins.yaml")
	last, err := os.ReadFile(path)
	testenv.Must(t, err)
	differences := []string{"pending: 2h", "pending: 1h", ", customer: l.customer}", "}", "how: left", "how: inner", "  by_hand:", "  spare:", "", ""}
	for ; len(differences) > 0; differences = differences[2:] {
		testenv.Must(t, os.WriteFile(path, []byte(strings.NewReplacer(differences...).Replace(string(last))), 0o666))
		p.generate(generate.Options{DropData: true})
	}
	return p
}

func newProject(t *testing.T) project {
	t.Helper()
	dir := t.TempDir()
	testenv.Must(t, os.Mkdir(filepath.Join(dir, "migrations"), 0o777))
	for name, path := range map[string]string{
		"joins.yaml": "testdata/joins.yaml", "totals.sql": "../../examples/custom/totals.sql", "migrations/" + tablesFile: "testdata/tables.sql",
	} {
		text, err := os.ReadFile(path)
		testenv.Must(t, err)
		testenv.Must(t, os.WriteFile(filepath.Join(dir, name), text, 0o666))
	}
	log, err := json.MarshalIndent(drawLog(), "", " ")
	testenv.Must(t, err)
	testenv.Must(t, os.WriteFile(filepath.Join(dir, "log.json"), log, 0o666))
	return project{t: t, dir: dir}
}

// dump asks for INSERTs, since only psql can feed a COPY from the same file.
func (d *database) dump() []byte {
	d.t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(d.t.Context(), "pg_dump", "--no-owner", "--rows-per-insert=200", "--encoding=UTF8", "--dbname", d.URL)
	cmd.Stderr = &stderr
	sql, err := cmd.Output()
	if err != nil {
		d.t.Fatalf("pg_dump: %v\n%s", err, &stderr)
	}
	return notPortable.ReplaceAll(sql, nil)
}
