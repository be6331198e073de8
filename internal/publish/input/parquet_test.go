package input

import (
	"bytes"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/deprecated"

	"github.com/pgjoin/pgjoin/internal/model/definition"
)

func parquetOf[Row any](t testing.TB, rows []Row) []byte {
	var content bytes.Buffer
	if err := parquet.Write(&content, rows, parquet.MaxRowsPerRowGroup(100)); err != nil {
		t.Fatal(err)
	}
	return content.Bytes()
}

func TestParquetKeepsItsTypes(t *testing.T) {
	type point struct {
		X *int32 `parquet:"x"`
	}
	content := parquetOf(t, []struct {
		ID     uint64           `parquet:"id"`
		Note   *string          `parquet:"note"`
		Price  int64            `parquet:"price,decimal(3:18)"`
		Wide   [9]byte          `parquet:"wide,decimal(2:20)"`
		Ratio  float32          `parquet:"ratio"`
		Day    int32            `parquet:"day,date"`
		Millis int64            `parquet:"ms,timestamp(millisecond)"`
		Micros int64            `parquet:"us,timestamp(microsecond:local)"`
		Nanos  int64            `parquet:"ns,timestamp(nanosecond)"`
		Spark  deprecated.Int96 `parquet:"spark"`
		Points []point          `parquet:"points,list"`
		Counts map[string]int32 `parquet:"counts"`
		At     point            `parquet:"at"`
	}{{
		ID: 1<<64 - 1, Price: -5, Wide: [9]byte{0xff}, Ratio: 0.1, Day: 1, Millis: -1, Micros: 1, Nanos: 1,
		Spark: deprecated.Int96{1e9, 0, 2_440_589}, Points: []point{{new(int32(1))}, {}},
		Counts: map[string]int32{"a": 2}, At: point{new(int32(3))},
	}})
	const want = `{"id":18446744073709551615,"note":null,"price":-0.005,"wide":-184467440737095516.16,"ratio":0.1,` +
		`"day":"1970-01-02","ms":"1969-12-31T23:59:59.999Z","us":"1970-01-01T00:00:00.000001",` +
		`"ns":"1970-01-01T00:00:00.000000001Z","spark":"1970-01-02T00:00:01Z","points":[{"x":1},{"x":null}],` +
		`"counts":{"a":2},"at":{"x":3},"At.X":3}`
	def := eventOf(definition.Field{Name: "x", Type: definition.Bigint, From: []string{"At.X"}})
	for _, form := range []string{string(content), gzipped(string(content))} {
		if got := readAll(t, strings.NewReader(form), Options{Definition: def}); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
	if got := readAll(t, bytes.NewReader(content[:len(content)-9]), Options{}); !strings.Contains(got, "cut short") {
		t.Errorf("a truncated file gave %s", got)
	}
}

func TestTextInParquetIsReadByItsWholeColumn(t *testing.T) {
	rows := make([]struct{ Day string }, 250)
	for i := range rows {
		rows[i].Day = "01/02/2024"
	}
	rows[249].Day = "01/13/2024"
	def := eventOf(definition.Field{Name: "day", Type: definition.Date})
	got := readAll(t, bytes.NewReader(parquetOf(t, rows)), Options{Definition: def})
	if want := strings.Repeat(`{"day":"2024-01-02"}`+"\n", 249) + `{"day":"2024-01-13"}`; got != want {
		t.Errorf("got %s", got)
	}
}
