package output

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/big"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/parquet-go/parquet-go"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

func written(t *testing.T, conn *pgconn.PgConn, sql string) (file *parquet.File, notes string) {
	t.Helper()
	var out, told bytes.Buffer
	testenv.Must(t, (Printer{Format: Parquet, Notes: &told}).Print(t.Context(), conn, &out, []Query{{SQL: sql}}))
	file, err := parquet.OpenFile(bytes.NewReader(out.Bytes()), int64(out.Len()))
	testenv.Must(t, err)
	return file, told.String()
}

// readBack gives each column as its name, its type and its values.
func readBack(t *testing.T, file *parquet.File) string {
	t.Helper()
	var columns []string
	for _, field := range file.Schema().Fields() {
		columns = append(columns, field.Name()+" "+field.Type().String())
	}
	reader, rows := parquet.NewReader(file), make([]parquet.Row, 1)
	for range file.NumRows() {
		if n, err := reader.ReadRows(rows); n != 1 || err != nil && !errors.Is(err, io.EOF) {
			t.Fatalf("read %d rows: %v", n, err)
		}
		for i, value := range rows[0] {
			text := value.String()
			if value.Kind() == parquet.FixedLenByteArray {
				n := new(big.Int).SetBytes(value.ByteArray())
				if n.Bit(127) == 1 {
					n.Sub(n, twoTo128)
				}
				text = n.String()
			} else if value.Kind() == parquet.Double {
				text = fmt.Sprint(value.Double())
			}
			columns[i] += " " + text
		}
	}
	return strings.Join(columns, "\n")
}

func TestParquetKeepsColumnOrderTypesAndNulls(t *testing.T) {
	file, _ := written(t, connect(t), `SELECT * FROM (VALUES
		(-9007199254740993, -2::smallint, 0.1::float8, true, '', timestamptz '1970-01-01 01:00:00.000001+01', date '1969-12-31',
			uuid '00000000-0000-0000-0000-000000000101', jsonb '{"k": 1.0}', bytea 'ab', interval '1 day'),
		(1, 2, 'NaN', false, '007', 'infinity', '-infinity', NULL, NULL, NULL, NULL),
		(NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)) t (z, y, x, w, v, u, t, s, r, q, "p.o")`)
	want := `z INT(64,true) -9007199254740993 1 <null>
y INT(64,true) -2 2 <null>
x DOUBLE 0.1 NaN <null>
w BOOLEAN true false <null>
v STRING  007 <null>
u TIMESTAMP(isAdjustedToUTC=true,unit=MICROS) 1 9223372036854775807 <null>
t DATE -1 -2147483647 <null>
s UUID 257 <null> <null>
r JSON {"k": 1.0} <null> <null>
q BYTE_ARRAY ab <null> <null>
p.o STRING 1 day <null> <null>`
	if got := readBack(t, file); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestParquetDecimalsAreExactOrElseText(t *testing.T) {
	conn, nines := connect(t), strings.Repeat("9", 37)
	for values, want := range map[string]string{
		"":                             "DECIMAL(18,0)",
		"NULL":                         "DECIMAL(18,0) <null>",
		"-0.05,0,2.500":                "DECIMAL(18,3) -50 0 2500",
		"9999999999999999.99":          "DECIMAL(18,2) 999999999999999999",
		"-99999999999999999.99,0.1":    "DECIMAL(38,2) -9999999999999999999 10",
		"-" + nines + ".9,1.500000000": "DECIMAL(38,1) -" + nines + "9 15",
		"0.01," + nines:                "STRING 0.01 " + nines,
		"1.5,NaN":                      "STRING 1.5 NaN",
		"-Infinity":                    "STRING -Infinity",
	} {
		file, notes := written(t, conn, "SELECT unnest('{"+values+"}'::numeric[]) AS n")
		if got := readBack(t, file); got != "n "+want || strings.Contains(notes, `"n"`) != strings.HasPrefix(want, "STRING") {
			t.Errorf("%s: got %s with the note %q, want %s", values, got, notes, want)
		}
	}
}

func TestParquetHoldsOneRowGroupAtATime(t *testing.T) {
	file, _ := written(t, connect(t), "SELECT n, repeat('x', 100000) FROM generate_series(1, 400) n")
	if file.NumRows() != 400 || len(file.RowGroups()) != 2 {
		t.Errorf("got %d rows in %d groups", file.NumRows(), len(file.RowGroups()))
	}
}

func TestSpreadsheetCSVKeepsFormulasAsTextAndNumbersAsNumbers(t *testing.T) {
	const sql = `SELECT -1.50 AS "-1", '=1+1' AS "=a", '-5' AS b, ' @x' AS c, E'\t+1' AS d, 'a;=1' AS e, -1e-9::float8 AS f,
		'-Infinity'::float8 AS g, jsonb '-3' AS h, 'a=b' AS i, '' AS j`
	var out strings.Builder
	testenv.Must(t, (Printer{Format: CSV, Spreadsheet: true}).Print(t.Context(), connect(t), &out, []Query{{SQL: sql}}))
	want := "'-1,'=a,b,c,d,e,f,g,h,i,j\n-1.50,'=1+1,'-5,' @x,\"'\t+1\",\"a;=1\",-1e-09,'-Infinity,-3,a=b,\n"
	if out.String() != want {
		t.Errorf("got:\n%s\nwant:\n%s", &out, want)
	}
}
