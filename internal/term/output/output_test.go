package output

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func connect(t *testing.T) *pgconn.PgConn {
	t.Helper()
	conn, err := pgconn.Connect(t.Context(), testenv.Database(t)+"&timezone=Asia/Tokyo")
	testenv.Must(t, err)
	t.Cleanup(func() { conn.Close(t.Context()) })
	return conn
}

func printed(t *testing.T, conn *pgconn.PgConn, format Format, sql string) string {
	t.Helper()
	var out strings.Builder
	testenv.Must(t, Print(t.Context(), conn, &out, format, []Query{{SQL: sql}}))
	return out.String()
}

func TestRowsComeInAStableOrderThatRespectsTheQuerysOwn(t *testing.T) {
	const from = " FROM (VALUES (10, 'b'), (9, 'b'), (2, 'a')) t (n, s)"
	conn := connect(t)
	for sql, want := range map[string]string{
		"SELECT n" + from:                                                  "2 9 10",
		"SELECT n" + from + "; -- done":                                    "2 9 10",
		"SELECT n" + from + " LIMIT 2":                                     "2 9",
		"SELECT n" + from + " ORDER BY n DESC":                             "10 9 2",
		"SELECT n" + from + " order /* a /* b */ */ by s desc":             "9 10 2",
		"SELECT n" + from + " ORDER BY s DESC LIMIT 1":                     "9",
		"(SELECT n" + from + " ORDER BY n DESC)":                           "10 9 2",
		"SELECT n AS limit" + from + " WHERE s <> ' order by '":            "2 9 10",
		"SELECT n" + from + ` WHERE s NOT IN ($x$)$x$, E'\'(')`:            "2 9 10",
		"SELECT max(n) OVER (ORDER BY n DESC) - n" + from:                  "0 1 8",
		"SELECT n" + from + " UNION ALL SELECT 1":                          "1 2 9 10",
		"SELECT to_json(s)::json->0 IS NULL, to_json(n % 9)" + from:        "t,0 t,1 t,2",
		"SELECT DISTINCT ON (n % 7) 0 - n % 7" + from:                      "-3 -2",
		"SELECT s" + from + " ORDER BY s DESC FETCH FIRST 1 ROW WITH TIES": "b b",
		"SHOW timezone": "UTC",
	} {
		_, rows, _ := strings.Cut(printed(t, conn, CSV, sql), "\n")
		if got := strings.Join(strings.Fields(rows), " "); got != want {
			t.Errorf("%s\ngot  %s\nwant %s", sql, got, want)
		}
	}
}

func TestEachFormatKeepsValuesExact(t *testing.T) {
	const sql = `SELECT 12345678901234567890.10 AS "a,b", E' "x"\n' AS text, ' y' AS space, '\.' AS mark, NULL AS none,
		true AS yes, timestamptz '2026-01-02 03:04:05+01' AS at, E'{"k":\n1.0}'::json AS doc`
	conn := connect(t)
	for format, want := range map[Format]string{
		CSV: `"a,b",text,space,mark,none,yes,at,doc
12345678901234567890.10," ""x""
", y,"\.",,t,2026-01-02 02:04:05+00,"{""k"":
1.0}"
`,
		JSONL: `{"a,b":12345678901234567890.10,"text":" \"x\"\n","space":" y","mark":"\\.","none":null,"yes":true,` +
			`"at":"2026-01-02T02:04:05+00:00","doc":{"k":1.0}}` + "\n",
	} {
		if got := printed(t, conn, format, sql); got != want {
			t.Errorf("%s:\n%s\nwant:\n%s", format, got, want)
		}
	}
}

func TestATableAlignsWideTextAndSpellsOutControlCharacters(t *testing.T) {
	conn := connect(t)
	got := printed(t, conn, Table, `VALUES ('東京', 5), (E'\x1b[2J\n', 100) ORDER BY 2`)
	want := ` column1   | column2
-----------+---------
 東京      |       5
 \x1b[2J\n |     100
(2 rows)
`
	if got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
	long := printed(t, conn, Table, "SELECT generate_series(1, 2500)")
	if strings.Count(long, "\n") != 2503 || !strings.HasSuffix(long, " 2500\n(2,500 rows)\n") {
		t.Errorf("a table longer than its sample ends with %q", long[len(long)-40:])
	}
}

func TestCheckNamesTheMistakeInAQuery(t *testing.T) {
	conn := connect(t)
	for sql, want := range map[string]string{
		"SELECT * FROM nowhere": `relation "nowhere" does not exist`,
		"SELECT 1 AS a, 2 AS a": `two columns are named "a"`,
	} {
		if err := Check(t.Context(), conn, JSONL, []Query{{SQL: sql}}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", sql, err, want)
		}
	}
}

func TestAFileKeepsItsContentUntilCommit(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "out.csv")
	for _, step := range []struct {
		text   string
		commit bool
		want   string
	}{{"first", true, "first"}, {"second", false, "first"}, {"third", true, "third"}} {
		file, err := Create(path)
		testenv.Must(t, err)
		if _, err = file.WriteString(step.text); step.commit {
			err = errors.Join(err, file.Commit())
		}
		file.Discard()
		got, _ := os.ReadFile(path)
		if entries, _ := os.ReadDir(dir); err != nil || string(got) != step.want || len(entries) != 1 {
			t.Fatalf("after %s: %q among %d files, %v", step.text, got, len(entries), err)
		}
	}
}
