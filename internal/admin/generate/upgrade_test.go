package generate

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

var recordedVersions = regexp.MustCompile(`,"versions":\{.*?\}`)

// edit rewrites a file of the project.
func (p *project) edit(name string, change func(string) string) {
	p.Helper()
	path := filepath.Join(p.dir, name)
	text, err := os.ReadFile(path)
	testenv.Must(p, err)
	testenv.Must(p, os.WriteFile(path, []byte(change(string(text))), 0o666))
}

// releasedProject has a first migration whose record, like the first release's, names no versions.
func releasedProject(t *testing.T) *project {
	p := newProject(t)
	p.write(parse(t, base+second), Options{})
	p.edit("0001_joins.up.sql", func(sql string) string { return recordedVersions.ReplaceAllString(sql, "") })
	return p
}

func (p *project) wantUpFiles(want string) {
	p.Helper()
	paths, err := filepath.Glob(filepath.Join(p.dir, "*"+upSuffix))
	testenv.Must(p, err)
	for i, path := range paths {
		paths[i] = strings.TrimSuffix(filepath.Base(path), upSuffix)
	}
	if got := strings.Join(paths, " "); got != want {
		p.Fatalf("the migrations are %s, want %s", got, want)
	}
}

func TestAnUpgradeIsReportedAndGetsAMigrationOfItsOwn(t *testing.T) {
	p := releasedProject(t)
	testenv.WantError(p, Check(parse(t, base+second), p.dir, Options{}), "upgrade j from (functions 1, layout 1, wire 1) to", "upgrade other", "--no-upgrade")
	p.write(parse(t, base+second, "1h", "2h"), Options{Name: "longer"})
	p.wantUpFiles("0001_joins 0002_upgrade_joins 0003_longer")
	p.write(parse(t, base+second), Options{Amend: true})
	p.write(parse(t, base+second, "1h", "3h"), Options{Amend: true})
	p.wantUpFiles("0001_joins 0002_upgrade_joins 0003_alter_j")
	testenv.Must(p, p.up())
}

func TestAnUpgradeCanBePutOffUntilAChangeNeedsNewSQL(t *testing.T) {
	p := releasedProject(t)
	later := Options{NoUpgrade: true}
	for _, edit := range [][]string{{}, {"1h", "2h"}, {"1h", "2h", "n: r.n}", "m: r.n}"}} {
		def := parse(t, base+second, edit...)
		_, err := Write(def, p.dir, later)
		testenv.Must(p, err)
		testenv.Must(p, Check(def, p.dir, later))
		testenv.WantError(p, Check(def, p.dir, Options{}), "upgrade other")
	}
	p.wantUpFiles("0001_joins 0002_alter_j 0003_upgrade_j 0004_reshape_j")
	testenv.Must(p, p.up())
}

func TestAJoinThatIsMadeAnewOrDroppedNeedsNoUpgrade(t *testing.T) {
	p := releasedProject(t)
	p.write(parse(t, base), Options{Rebuild: []string{"j"}, DropData: true})
	p.wantUpFiles("0001_joins 0002_joins")
}

func TestADirectoryFromANewerReleaseIsRefused(t *testing.T) {
	p := newProject(t)
	def := parse(t, base)
	p.write(def, Options{IncludeSchema: true})
	p.edit("0001_pgjoin_schema.up.sql", func(sql string) string { return strings.Replace(sql, "pgjoin:schema ", "pgjoin:schema 9", 1) })
	testenv.WantError(p, Check(def, p.dir, Options{}), "0001_pgjoin_schema.up.sql holds version 9", "upgrade pgjoin")
	p.edit("0002_create_j.up.sql", func(sql string) string {
		return recordedVersions.ReplaceAllString(sql, `,"novel":1,"versions":{"functions":99,"layout":9,"wire":9}`)
	})
	testenv.WantError(p, Check(def, p.dir, Options{}), "0002_create_j.up.sql: j has functions 99, layout 9, wire 9, newer than this program's", "upgrade pgjoin")
}

func TestAnIncludedSchemaComesFirstAndIsKeptUpToDate(t *testing.T) {
	p := releasedProject(t)
	def := parse(t, base+second)
	testenv.Must(p, os.WriteFile(filepath.Join(p.dir, "0000_mine.up.sql"), nil, 0o666))
	_, err := Write(def, p.dir, Options{IncludeSchema: true})
	testenv.WantError(p, err, "before 0001_joins.up.sql, and every lower number is taken")
	testenv.Must(p, os.Remove(filepath.Join(p.dir, "0000_mine.up.sql")))
	p.write(def, Options{IncludeSchema: true})
	p.wantUpFiles("0000_pgjoin_schema 0001_joins 0002_pgjoin_schema_14 0003_upgrade_joins")

	p = newProject(t)
	p.write(def, Options{IncludeSchema: true})
	p.edit("0001_pgjoin_schema.up.sql", func(sql string) string { return strings.Replace(sql, "pgjoin:schema 14", "pgjoin:schema 13", 1) })
	testenv.WantError(p, Check(def, p.dir, Options{}), "take pgjoin's own schema from version 13 to 14")
	p.write(def, Options{})
	p.wantUpFiles("0001_pgjoin_schema 0002_joins 0003_pgjoin_schema_14")
}
