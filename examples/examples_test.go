package examples

import (
	"flag"
	"io/fs"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/pgjoin/pgjoin/internal/admin/generate"
	"github.com/pgjoin/pgjoin/internal/testenv"
	"github.com/pgjoin/pgjoin/internal/testjoin"
)

var update = flag.Bool("update", false, "rewrite the examples' migrations")

func TestMain(m *testing.M) { testenv.Suite{Quick: "CommittedMigrations"}.Main(m) }

func TestCommittedMigrationsAreWhatTheTemplatesGive(t *testing.T) {
	const dir = "orders/migrations"
	def, err := Orders()
	testenv.Must(t, err)
	want, err := generate.Initial(def)
	testenv.Must(t, err)
	if *update {
		testenv.Must(t, os.RemoveAll(dir))
		testenv.Must(t, os.CopyFS(dir, want))
	}
	if !reflect.DeepEqual(contents(t, os.DirFS(dir)), contents(t, want)) {
		t.Errorf("examples/%s is out of date: run `go test ./examples -update`", dir)
	}
}

func contents(t *testing.T, files fs.FS) map[string]string {
	t.Helper()
	names, err := fs.Glob(files, "*.sql")
	testenv.Must(t, err)
	texts := map[string]string{}
	for _, name := range names {
		text, err := fs.ReadFile(files, name)
		testenv.Must(t, err)
		texts[name] = strings.ReplaceAll(string(text), "\r\n", "\n")
	}
	return texts
}

func TestPostgresAcceptsEveryExample(t *testing.T) {
	for name, yaml := range map[string][]byte{"orders": OrdersYAML, "starter": StarterYAML} {
		t.Run(name, func(t *testing.T) { testjoin.Install(t, testenv.Database(t), string(yaml)) })
	}
}
