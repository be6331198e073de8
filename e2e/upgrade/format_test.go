package upgrade

import (
	"archive/zip"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pgjoin/pgjoin/e2e/workload"
	"github.com/pgjoin/pgjoin/ingest"
	"github.com/pgjoin/pgjoin/internal/admin/generate"
	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/internal/testenv"
	"github.com/pgjoin/pgjoin/migrations"
)

const dumpSuffix, projectSuffix, rowsSuffix, historySuffix = ".sql.gz", ".zip", ".rows.json.gz", ".history.zip"

func TestMain(m *testing.M) {
	testenv.Patience = workload.Patience
	testenv.Suite{Quick: "ReleasedFixturesAreUnchanged"}.Main(m)
}

// format is the path of a released format's files, without their suffixes.
type format string

// current is the format that this program writes, and previous the one that it upgrades and can go back to.
const current, previous format = "testdata/format-2", "testdata/format-1"

func eachFormat(t *testing.T, test func(*testing.T, format)) {
	t.Parallel()
	dumps, err := filepath.Glob(filepath.Join("testdata", "format-*"+dumpSuffix))
	testenv.Must(t, err)
	if len(dumps) == 0 {
		t.Fatal("testdata holds no dump")
	}
	for _, dump := range dumps {
		path := strings.TrimSuffix(dump, dumpSuffix)
		t.Run(filepath.Base(path), func(t *testing.T) { test(t, format(filepath.ToSlash(path))) })
	}
}

func fromPrevious(t *testing.T, test func(*testing.T, format)) {
	t.Parallel()
	test(t, previous)
}

func (f format) gunzip(t *testing.T, suffix string) []byte {
	t.Helper()
	file, err := os.Open(string(f) + suffix)
	testenv.Must(t, err)
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	testenv.Must(t, err)
	text, err := io.ReadAll(unzipped)
	testenv.Must(t, err)
	return text
}

// restore gives a database as the release left it, and the project that made it.
func (f format) restore(t *testing.T) (*database, project) {
	t.Helper()
	d := newDatabase(t)
	d.restore(string(f.gunzip(t, dumpSuffix)))
	return d, f.unpack(t, projectSuffix)
}

// rows gives what the release showed at each stage.
func (f format) rows(t *testing.T) (byStage map[string]snapshot) {
	t.Helper()
	testenv.Must(t, json.Unmarshal(f.gunzip(t, rowsSuffix), &byStage))
	return byStage
}

// project is a user's directory, with a definition and its migrations.
type project struct {
	t   *testing.T
	dir string
	// wholeFeeds says that its release gave a feed every column, also if only chains read it. An upgrade keeps that.
	wholeFeeds bool
}

func (f format) unpack(t *testing.T, suffix string) project {
	t.Helper()
	archive, err := zip.OpenReader(string(f) + suffix)
	testenv.Must(t, err)
	defer archive.Close()
	p := project{t, t.TempDir(), f == "testdata/format-1"}
	testenv.Must(t, os.CopyFS(p.dir, archive))
	return p
}

func (p project) migrations() string { return filepath.Join(p.dir, "migrations") }

func (p project) definition() *definition.File {
	p.t.Helper()
	def, err := definition.Load(filepath.Join(p.dir, "joins.yaml"))
	testenv.Must(p.t, err)
	return def
}

// installed has the feeds that the release made.
func (p project) installed() *definition.File {
	def := p.definition()
	for i := range def.Joins {
		if p.wholeFeeds {
			def.Joins[i].Changes.Only = nil
		}
	}
	return def
}

func (p project) generate(options generate.Options) generate.Result {
	p.t.Helper()
	result, err := generate.Write(p.definition(), p.migrations(), options)
	testenv.Must(p.t, err)
	return result
}

func (p project) log() []ingest.Stored {
	p.t.Helper()
	text, err := os.ReadFile(filepath.Join(p.dir, "log.json"))
	testenv.Must(p.t, err)
	var entries []entry
	testenv.Must(p.t, json.Unmarshal(text, &entries))
	return stored(entries)
}

func TestReleasedFixturesAreUnchanged(t *testing.T) {
	sums, err := os.ReadFile("testdata/released.sum")
	testenv.Must(t, err)
	paths, err := filepath.Glob("testdata/format-*")
	testenv.Must(t, err)
	var found []string
	for _, path := range paths {
		content, err := os.ReadFile(path)
		testenv.Must(t, err)
		found = append(found, fmt.Sprintf("%x", sha256.Sum256(content)), filepath.Base(path))
	}
	if !slices.Equal(found, strings.Fields(string(sums))) {
		t.Errorf("the files differ from testdata/released.sum. Restore a released format, and add a new one to that list:\n%v", found)
	}
}

// Up compares the checksums of the user's files only.
func TestReleasedMigrationsAreUnchanged(t *testing.T) {
	eachFormat(t, func(t *testing.T, f format) {
		own, err := migrations.List(os.DirFS("../../migrations"))
		testenv.Must(t, err)
		var present []string
		for _, m := range own {
			present = append(present, fmt.Sprintf("%s %x", m.UpFile, sha256.Sum256([]byte(m.SQL))))
		}
		d, _ := f.restore(t)
		for _, released := range d.lines("SELECT file || ' ' || checksum FROM pgjoin._own_migrations ORDER BY version") {
			if file, _, _ := strings.Cut(released, " "); !slices.Contains(present, released) {
				t.Errorf("migrations/%s has changed since its release, and no existing database will run it again: "+
					"restore it, and make the change in a new migration", file)
			}
		}
	})
}
