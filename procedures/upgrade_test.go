package procedures_test

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/pgjoin/pgjoin/internal/admin/generate"
	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/internal/testenv"
	"github.com/pgjoin/pgjoin/migrations"
	"github.com/pgjoin/pgjoin/procedures"
)

var update = flag.Bool("update", false, "rewrite the golden SQL, and record the functions of new joins and of a new version")

var must = testenv.Must

func everyOption(t *testing.T) *definition.File {
	def, err := definition.Load("testdata/every_option.yaml")
	must(t, err)
	return def
}

type digest struct {
	version int
	sum     string
}

func TestFunctionsChangeOnlyWithTheirVersion(t *testing.T) {
	const path = "testdata/functions.sum"
	text, err := os.ReadFile(path)
	must(t, err)
	recorded := map[string]digest{}
	for line := range strings.Lines(string(text)) {
		var name string
		var d digest
		_, err := fmt.Sscan(line, &name, &d.version, &d.sum)
		must(t, err)
		recorded[name] = d
	}

	var lines strings.Builder
	latest := procedures.LatestVersions()
	for _, join := range everyOption(t).Joins {
		sql, err := procedures.Upgrade(join, latest)
		must(t, err)
		now := digest{latest.Functions, fmt.Sprintf("%x", sha256.Sum256([]byte(sql)))}
		fmt.Fprintln(&lines, join.Name, now.version, now.sum)
		switch was := recorded[join.Name]; {
		case was == now:
		case was.version >= now.version:
			t.Errorf("the functions of %s have changed, and existing joins would never get that: raise sqlgen.FunctionsVersion above %d", join.Name, was.version)
		case !*update:
			t.Errorf("version %d of the functions of %s is not recorded: run `go test ./procedures -update`", now.version, join.Name)
		}
	}
	if *update && !t.Failed() {
		must(t, os.WriteFile(path, []byte(lines.String()), 0o666))
	}
}

// An upgrade fails if it meets a function or type that pgjoin._begin_upgrade did not know to drop.
func TestTheNextUpgradeCanReplaceEveryFunction(t *testing.T) {
	t.Parallel()
	def, url := everyOption(t), testenv.Database(t)
	db := testenv.Session(t, url)
	db.Exec("CREATE TABLE rows (id bigint PRIMARY KEY, k bigint, v bigint)")
	files, err := generate.Initial(def)
	must(t, err)
	_, err = migrations.Up(t.Context(), url, files)
	must(t, err)
	for _, join := range def.Joins {
		sql, err := procedures.Upgrade(join, procedures.LatestVersions())
		must(t, err)
		if _, err := db.Pool.Exec(t.Context(), sql); err != nil {
			t.Errorf("%s: %v", join.Name, err)
		}
	}
}
