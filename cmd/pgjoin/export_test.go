package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"

	"github.com/pgjoin/pgjoin/examples"
	"github.com/pgjoin/pgjoin/internal/testenv"
)

func TestExportWritesEachViewAndNoPartOfAFailedOne(t *testing.T) {
	t.Parallel()
	p, database := newProject(t), testenv.Database(t)
	p.Setenv("DATABASE_URL=" + database)
	p.run(exitFailure, "export", "shop").says("pgjoin migrate up")
	p.Write("events.jsonl", strings.ReplaceAll(shopEvents, `"b"`, `"=b"`))
	p.run(0, "run", "joins.yaml", "events.jsonl", "--database-url", database, "--output", "run.parquet")

	p.run(0, "export", "shop", "--output", "export.parquet").prints("").says("wrote 2 rows of shop.results")
	type result struct {
		Order string `parquet:"order_id"`
		Parts int64  `parquet:"parts"`
	}
	for _, name := range []string{"run.parquet", "export.parquet"} {
		if got, err := parquet.ReadFile[result](filepath.Join(p.Dir, name)); !slices.Equal(got, []result{{"=b", 1}, {"a", 2}}) {
			t.Errorf("%s holds %v: %v", name, got, err)
		}
	}
	p.run(0, "export", "shop.totals").prints("order_id,paid\n=b,2.50\na,10\n")
	p.run(0, "export", "shop.totals", "--spreadsheet").prints("order_id,paid\n'=b,2.50\na,10\n")
	testenv.Contains(t, p.run(0, "export", "shop.pending", "--format", "jsonl").Stdout.String(), `"payment_id":"p3"`)
	testenv.Contains(t, p.run(0, "export", "shop.dead_letters").Stdout.String(), "at,event,reason")
	p.run(exitFailure, "export", "shops").says(`no join named "shops"`, "has shop")
	p.run(exitFailure, "export", "shop.total").says("shop.results", "shop.totals", "shop.pending", "shop.dead_letters")
	p.run(exitUsage, "export", "shop", "--spreadsheet", "--format", "jsonl").says("--spreadsheet is for csv")

	testenv.Session(t, database).Exec("CREATE VIEW shop.broken AS SELECT 1 / (parts - 2) AS n FROM shop.results")
	p.Write("kept.csv", "old")
	p.run(exitFailure, "export", "shop.broken", "--output", "kept.csv").says("division by zero")
	kept, _ := os.ReadFile(filepath.Join(p.Dir, "kept.csv"))
	if drafts, _ := filepath.Glob(filepath.Join(p.Dir, "*.part")); string(kept) != "old" || len(drafts) > 0 {
		t.Errorf("a failed export left %q and %v", kept, drafts)
	}
}

func TestRunPrintsTheViewsOfACustomJoinWithoutResults(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.Write("joins.yaml", string(examples.CustomYAML))
	p.Write("totals.sql", strings.Replace(string(examples.CustomSQL), "VIEW results", "VIEW sums", 1))
	run := p.run(0, "run", "joins.yaml", "events.jsonl", "--database-url", testenv.Database(t))
	testenv.Contains(t, run.Stdout.String(), "totals.sums\n", "2.50", "(2 rows)")
}
