package procedures_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/procedures"
)

func TestEveryOptionGivesItsGoldenSQL(t *testing.T) {
	const dir = "testdata/golden"
	want := map[string]string{}
	for _, join := range everyOption(t).Joins {
		var err error
		want[join.Name], err = procedures.Create(join)
		must(t, err)
		if join.Name == "one_to_many_aggregates" {
			narrow := join
			narrow.Select, narrow.Aggregates = join.Select[:1], nil
			want["reshape"], err = procedures.Reshape(narrow, join)
			must(t, err)
		}
		if join.Name == "served" {
			plain := join
			plain.Select, plain.Access, plain.Emit.After = join.Select[:1], definition.Access{}, 2*join.Emit.After
			join.Select = slices.Clone(join.Select)
			join.Select[1].Added = 1
			want["alter"], err = procedures.Alter(plain, join)
			must(t, err)
			want["seeded"], err = procedures.Staging{Seeded: true}.SQL(plain)
			must(t, err)
		}
	}
	if *update {
		must(t, os.RemoveAll(dir))
		must(t, os.Mkdir(dir, 0o777))
	}
	for name, sql := range want {
		path := filepath.Join(dir, name+".sql")
		if *update {
			must(t, os.WriteFile(path, []byte(sql), 0o666))
		}
		if golden, err := os.ReadFile(path); err != nil || strings.ReplaceAll(string(golden), "\r\n", "\n") != sql {
			t.Errorf("%s is out of date: run `go test ./procedures -update`, and read the diff", path)
		}
	}
}
