package generate

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/internal/testenv"
	"github.com/pgjoin/pgjoin/migrations"
)

func TestMain(m *testing.M) {
	testenv.Suite{Slow: "ATTLChanges|Down|Amend|ANewEvent|AChain|AnUpgrade|EveryKind"}.Main(m)
}

const base = `
events:
  a: {id: [k], fields: {k: text, n: bigint}}
  b: {id: [id], fields: {id: text, k: text, n: bigint}, where: n > 0}
joins:
  j:
    kind: one_to_many
    left: a
    right: b
    key: [k]
    select: {k: l.k, n: r.n}
    aggregates:
      totals: {group_by: {k: l.k}, values: {total: {sum: r.n}}}
    ttl: {pending: 1h}
`

const second = "  other: {kind: one_to_many, left: a, right: b, key: [k]}\n"

func parse(t *testing.T, yaml string, replacements ...string) *definition.File {
	t.Helper()
	def, err := definition.Parse("joins.yaml", []byte(strings.NewReplacer(replacements...).Replace(yaml)))
	if err != nil {
		t.Fatal(err)
	}
	return def
}

// project is a directory of migrations and, once it is needed, a database.
type project struct {
	*testing.T
	testenv.DB
	dir string
}

func newProject(t *testing.T) *project {
	return &project{T: t, dir: filepath.Join(t.TempDir(), "migrations")}
}

func (p *project) write(def *definition.File, options Options) Result {
	p.Helper()
	result, err := Write(def, p.dir, options)
	testenv.Must(p, err)
	testenv.Must(p, Check(def, p.dir, Options{}))
	return result
}

func (p *project) up() error {
	if p.URL == "" {
		p.DB = testenv.Session(p.T, testenv.Database(p.T))
	}
	_, err := migrations.Up(p.Context(), p.URL, os.DirFS(p.dir))
	return err
}

func (p *project) wantFiles(want ...string) {
	p.Helper()
	entries, err := os.ReadDir(p.dir)
	testenv.Must(p, err)
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	if !slices.Equal(names, want) {
		p.Fatalf("the files are %v, want %v", names, want)
	}
}

func TestAnUnchangedDefinitionWritesNothing(t *testing.T) {
	p := newProject(t)
	testenv.WantError(p, Check(parse(t, base), p.dir, Options{}), "create j")
	p.write(parse(t, base), Options{})
	p.write(parse(t, "# a comment"+base, "1h", "60m"), Options{})
	p.wantFiles("0001_create_j.down.sql", "0001_create_j.up.sql")
}

func TestATTLChangesInPlaceAndLeavesHandSetOnesAlone(t *testing.T) {
	p := newProject(t)
	p.write(parse(t, base), Options{})
	testenv.Must(p, os.WriteFile(filepath.Join(p.dir, "007_by_hand.up.sql"), []byte("SELECT pgjoin.set_ttl('j', 'state', '9 days')"), 0o666))
	longer := parse(t, base, "1h", "2h")
	testenv.WantError(p, Check(longer, p.dir, Options{}), "joins.j.ttl.pending")
	p.write(longer, Options{Name: "longer"})
	p.wantFiles("0001_create_j.down.sql", "0001_create_j.up.sql", "007_by_hand.up.sql", "008_longer.down.sql", "008_longer.up.sql")

	testenv.Must(p, p.up())
	p.Want("pending = '2 hours' AND state = '9 days' FROM pgjoin.ttls")
	_, err := migrations.Down(t.Context(), p.URL, os.DirFS(p.dir), 1)
	testenv.Must(p, err)
	p.Want("pending = '1 hour' AND state = '9 days' FROM pgjoin.ttls")
}

func TestEachChangeIsLabelledByKey(t *testing.T) {
	for label, edit := range map[string][]string{
		"in place: joins.j.select.n":                           {"n: r.n}", "n: r.n + 1}"},
		"in place: joins.j.select":                             {"{k: l.k, n: r.n}", "{n: r.n, k: l.k}"},
		"in place: joins.j.aggregates.totals.values.total":     {"sum:", "max:"},
		"rebuild:  joins.j.how\nin place: joins.j.ttl.pending": {"left: a", "left: a\n    how: left", "1h", "2h"},
		"rebuild:  events.b.where":                             {"n > 0", "n > 1"},
		"rebuild:  events.a.fields.n":                          {"{k: text, n: bigint", "{k: text, n: numeric"},
	} {
		changes, err := compare(parse(t, base).Joins, parse(t, base, edit...).Joins, Options{})
		if err != nil || len(changes) != 1 || strings.Join(changes[0].Labels(), "\n") != label {
			t.Errorf("got %v, %v; want %s", changes, err, label)
		}
	}
}

func TestARebuildSaysWhereItsRowsComeFrom(t *testing.T) {
	for want, edit := range map[string][]string{
		"for joins.j.how (from its stored rows)":                  {"left: a", "left: a\n    how: left"},
		"(from its stream, since it would store other rows of b)": {"n > 0", "n > 1"},
		"(from its stream, since the type of a.n has changed)":    {"{k: text, n: bigint", "{k: text, n: numeric"},
		"for joins.j.select.m (from its stored rows)":             {"n: r.n}", "n: r.n, m: l.n}"},
	} {
		changes, err := compare(parse(t, base).Joins, parse(t, base, edit...).Joins, Options{Online: true})
		testenv.Must(t, err)
		testenv.Contains(t, changes[0].String(), want)
	}
}

func TestAChangeThatAllowsNoSuccessorIsRefused(t *testing.T) {
	p := newProject(t)
	const recorded = base + "    changes: true\n"
	p.write(parse(t, recorded), Options{})
	_, err := Write(parse(t, recorded+"    partitions: 3\n"), p.dir, Options{})
	testenv.WantError(p, err, "for joins.j.partitions", "its feed cannot go on", "--drop-data", "0001_create_j.up.sql", "--amend")
	_, err = Write(parse(t, recorded), p.dir, Options{Rebuild: []string{"k"}})
	testenv.WantError(p, err, `no join named "k"`)
	p.wantFiles("0001_create_j.down.sql", "0001_create_j.up.sql")

	for sql, names := range map[string]bool{"TABLE j.t": true, `TABLE "j"."t"`: true, "SELECT obj.t -- for j.": false} {
		if got := obstacleIn(definition.Join{Name: "j", Kind: definition.Custom, SQL: sql}); (got != "") != names {
			t.Errorf("%s: got %q", sql, got)
		}
	}
}

func TestDownRemovesASuccessorOrStagesThePreviousDefinition(t *testing.T) {
	p := newProject(t)
	down := func() {
		_, err := migrations.DownDroppingData(t.Context(), p.URL, os.DirFS(p.dir), 1)
		testenv.Must(p, err)
	}
	p.write(parse(t, base), Options{})
	testenv.Must(p, p.up())
	p.Want("pgjoin._execute('UPDATE pgjoin._partitions SET read = 1, applied = 1') IS NOT NULL")
	p.write(parse(t, base, "n: r.n}", "m: r.n}", "1h", "2h"), Options{Rebuild: []string{"j"}})
	testenv.Must(p, p.up())
	p.Want("count(*) = 2 FROM pgjoin.ttls WHERE pending = '2 hours'")
	down()
	p.Want("array_agg(join_name) = '{j}' AND min(read) > 0 FROM pgjoin.ledger")

	testenv.Must(p, p.up())
	p.Want("pgjoin._execute('SELECT pgjoin._lock_join(''j''); UPDATE pgjoin._partitions SET read = 1, applied = 1; SELECT pgjoin._swap(''j'')') IS NOT NULL")
	down()
	p.Want("count(m) + count(n) = 0 FROM j.results, j__next.results")
}

func TestDropDataRemovesJoinsAndDownRestoresTheirShape(t *testing.T) {
	p := newProject(t)
	p.write(parse(t, base), Options{})
	p.write(parse(t, base+second), Options{})
	_, err := Write(parse(t, base), p.dir, Options{})
	testenv.WantError(p, err, "drop other", "--drop-data")
	p.write(parse(t, base, "n: r.n}", "m: r.n}"), Options{DropData: true})
	testenv.Must(p, p.up())
	p.Want("count(m) = 0 AND to_regnamespace('other') IS NULL FROM j.results")

	_, err = migrations.Down(t.Context(), p.URL, os.DirFS(p.dir), 1)
	testenv.Must(p, err)
	p.Want("count(n) = 0 AND to_regnamespace('other') IS NOT NULL FROM j.results")

	if _, err := migrations.Down(t.Context(), p.URL, os.DirFS(p.dir), 1); !errors.Is(err, migrations.ErrDropsJoin) {
		t.Fatalf("got %v", err)
	}
	_, err = migrations.DownDroppingData(t.Context(), p.URL, os.DirFS(p.dir), 1)
	testenv.Must(p, err)
	p.Want("to_regnamespace('other') IS NULL")
}

func TestAmendFixesAFailedMigration(t *testing.T) {
	p := newProject(t)
	p.write(parse(t, base, "n: r.n}", "n: r.n + l.k}"), Options{})
	testenv.WantError(p, p.up(), "0001_create_j.up.sql:", "joins.j.select.n", "--amend")
	p.Want("to_regnamespace('j') IS NULL")
	p.write(parse(t, base), Options{Amend: true, Name: "fixed"})
	testenv.Must(p, p.up())

	p.write(parse(t, base, "1h", "2h"), Options{})
	p.write(parse(t, base), Options{Amend: true})
	p.wantFiles("0001_fixed.down.sql", "0001_fixed.up.sql")

	p.write(parse(t, base, "1h", "2h"), Options{Amend: true})
	testenv.WantError(p, p.up(), "is not the file that was applied")
}

func TestANewEventAndJoinLeaveTheOthersTheirData(t *testing.T) {
	p := newProject(t)
	p.write(parse(t, base), Options{})
	testenv.Must(p, p.up())
	p.Want("pgjoin._execute('UPDATE pgjoin._positions SET seq = 7') IS NOT NULL")
	p.write(parse(t, base+"  other: {kind: equi, left: a, right: c, key: [k]}\n", "joins:", "  c: {fields: {k: text}}\njoins:"), Options{})
	testenv.Must(p, p.up())

	const declared = "spec #> '{sources,0,events}' ? 'c' FROM pgjoin._joins WHERE name = 'j'"
	const kept = "bool_and(seq = 7) FROM pgjoin._positions WHERE join_name = 'j'"
	p.Want(declared)
	p.Want(kept)
	p.Want("bool_and(p.generation = j.generation AND j.generation > 1) FROM pgjoin._partitions p JOIN pgjoin._joins j ON name = join_name")
	_, err := migrations.DownDroppingData(t.Context(), p.URL, os.DirFS(p.dir), 1)
	testenv.Must(p, err)
	p.Want("NOT " + declared)
	p.Want(kept)
}

// chain declares a reader before the join that it reads.
const chain = `joins:
  last: {kind: equi, left: {join: middle}, right: a, key: [k], select: {k: l.k}}
  middle: {kind: equi, left: {join: j}, right: a, key: [k], select: {k: l.k}}
`

func TestAChainStartsItsUpstreamsFeedInPlace(t *testing.T) {
	p := newProject(t)
	p.write(parse(t, base), Options{})
	_, err := Write(parse(t, base, "joins:\n", chain, "n > 0", "n > 1"), p.dir, Options{})
	testenv.WantError(p, err, "drop j and create it again", "change and rebuild j first")
	if got := list(p.write(parse(t, base, "joins:\n", chain), Options{}).Changes); !strings.HasPrefix(got, "  reshape j in place") {
		t.Errorf("the changes are:\n%s", got)
	}
	testenv.Must(p, p.up())

	p = newProject(t)
	const recorded = base + "    changes: true\n"
	p.write(parse(t, recorded), Options{})
	changes := p.write(parse(t, recorded, "joins:\n", chain), Options{}).Changes
	if got := list(changes); got != "  create middle\n  create last\n" {
		t.Errorf("the changes are:\n%s", got)
	}
	testenv.Must(p, p.up())
}

func TestAChainIsRecreatedAndDroppedWithItsUpstream(t *testing.T) {
	p := newProject(t)
	p.write(parse(t, base, "joins:\n", chain), Options{})
	p.write(parse(t, base, "joins:\n", chain, "    ttl:", "    partitions: 3\n    ttl:"), Options{DropData: true})
	testenv.Must(p, p.up())
	p.Want("array_agg(name ORDER BY generation) = '{j,middle,last}' AND min(generation) > 3 FROM pgjoin._joins")

	_, err := migrations.DownDroppingData(t.Context(), p.URL, os.DirFS(p.dir), 2)
	testenv.Must(p, err)
	p.Want("count(*) = 0 FROM pgjoin._joins")
}

func TestUnfitDirectoriesAndNamesAreRefused(t *testing.T) {
	p := newProject(t)
	def := parse(t, base)
	testenv.WantError(p, Check(def, "../../../migrations", Options{}), "pgjoin's own schema")
	_, err := Write(def, p.dir, Options{Amend: true})
	testenv.WantError(p, err, "no generated migration")
	_, err = Write(def, p.dir, Options{Name: "a/b"})
	testenv.WantError(p, err, `"a/b"`)

	up := p.write(def, Options{}).Written[0]
	text, err := os.ReadFile(up)
	testenv.Must(p, err)
	for _, length := range []int{len(text) - 20, len(header) + 1} {
		testenv.Must(p, os.WriteFile(up, text[:length], 0o666))
		testenv.WantError(p, Check(def, p.dir, Options{}), up, "restore it")
	}
}
