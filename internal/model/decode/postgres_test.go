package decode

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"pgregory.net/rapid"

	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// postgresTypes gives each type's name, and the SQL for the key encoding of a value v of it.
var postgresTypes = map[definition.Type]struct{ name, key string }{
	definition.Text:        {"text", `convert_to(v, 'UTF8') || '\x00'::bytea`},
	definition.Bigint:      {"int8", `int8send(v)`},
	definition.Numeric:     {"numeric", `convert_to(trim_scale(v)::text, 'UTF8') || '\x00'::bytea`},
	definition.Double:      {"float8", `float8send(v + 0)`},
	definition.Boolean:     {"bool", `boolsend(v)`},
	definition.Timestamptz: {"timestamptz", `timestamptz_send(v)`},
	definition.Date:        {"date", `date_send(v)`},
	definition.UUID:        {"uuid", `uuid_send(v)`},
	definition.JSONB:       {"jsonb", `NULL`},
}

// oracle compares decoded values with Postgres's own reading of a literal.
type oracle struct {
	conn     *pgconn.PgConn
	decoders map[definition.Type]*Decoder
}

func newOracle(t testing.TB) oracle {
	conn, err := pgconn.Connect(t.Context(), testenv.Database(t))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close(context.Background()) })
	o := oracle{conn, map[definition.Type]*Decoder{}}
	setup := "SET timezone = 'UTC';"
	for typ, pg := range postgresTypes {
		setup += fmt.Sprintf("CREATE TYPE holds_%s AS (v %[1]s);", pg.name)
		o.decoders[typ] = newDecoder(t, valueSpec(typ))
	}
	if _, err := conn.Exec(t.Context(), setup).ReadAll(); err != nil {
		t.Fatal(err)
	}
	return o
}

// check takes a nil literal for null.
func (o oracle) check(t rapid.TB, typ definition.Type, json string, literal []byte) {
	t.Helper()
	result := o.decoders[typ].Decode(valueMessage(json))
	if result.Rejection != nil {
		t.Fatalf("%s %s: %s", typ, json, result.Rejection.Detail)
	}
	rejectedKey := o.decoders[typ].Decode(message("events.e", `{"_op":"?","v":`+json+`}`)).Rejection.Key

	pg := postgresTypes[typ]
	query := fmt.Sprintf(`SELECT ($1::holds_%s).v, v, coalesce('\x01'::bytea || %s, '\x00'),
			to_jsonb(t) = $3::jsonb OR pg_typeof(v) = 'float8'::regtype AND ($3 ->> 'v')::%[1]s = v
		FROM (SELECT $2::%[1]s AS v) t`, pg.name, pg.key)
	answer := o.conn.ExecParams(context.Background(), query, [][]byte{result.Event.Fields, literal, rejectedKey},
		nil, []int16{1, 0, 0}, []int16{0, 0, 1, 0}).Read()
	if answer.Err != nil {
		t.Fatalf("%s %s: %v", typ, json, answer.Err)
	}
	row := answer.Rows[0]
	if string(row[0]) != string(row[1]) || (row[0] == nil) != (literal == nil) {
		t.Errorf("%s %s arrives as %q, want %q", typ, json, row[0], row[1])
	}
	if typ != definition.JSONB && (string(result.Event.Keys[0]) != string(row[2]) || string(row[3]) != "t") {
		t.Errorf("%s %s has key %q and %s, want %q", typ, json, result.Event.Keys[0], rejectedKey, row[2])
	}
}

func TestValuesArriveAsPostgresWouldReadThem(t *testing.T) {
	o := newOracle(t)
	asWritten := map[definition.Type][]string{
		definition.Text:   {``, `NA`, ` 007 `, `Zoë 😀`, "\uFFFD<&>"},
		definition.Bigint: {`0`, `-0`, `+007`, ` 42 `, `9223372036854775807`, `-9223372036854775808`},
		definition.Numeric: {`0`, `-0.00`, `0e5`, `1.50`, `.5`, `5.`, `10000`, `0.0001`, `-0.00001230`, `1.5e-7`, `12E+9`,
			`9007199254740993.01`, `1e999`, `1e-1000`},
		definition.Double:  {`-0`, `0.1`, `1.7976931348623157e308`, `5e-324`},
		definition.Boolean: {`true`, `F`, `Yes`, `no`, `1`, `0`},
		definition.Timestamptz: {`2024-02-29`, `2024-03-31 09:15`, `2024-03-31T09:15:00Z`, `0001-01-01T00:00:00Z`,
			`9999-12-31T23:59:59.999999Z`, `2024-03-31t09:15:00.123456789-0330`, `2024-03-31 09:15:00.9999996 +02`,
			`2016-12-31 23:59:60 UTC`, `2024-03-31T24:00:00`, `1883-11-18 12:00:00-04:56:02`},
		definition.Date: {`0001-01-01`, `1999-12-31`, `9999-12-31`, `2024-03-31 23:00:00-05`},
		definition.UUID: {`0E05C002-7e31-a0a9-cf10-74ec1b95c8da`, `{0e05c0027e31a0a9cf1074ec1b95c8da}`},
	}
	for typ, texts := range asWritten {
		for _, text := range texts {
			o.check(t, typ, `"`+text+`"`, []byte(text))
		}
	}
	deepest := strings.Repeat("[", maxDepth-1) + strings.Repeat("]", maxDepth-1)
	for _, json := range []string{`{"a": [1.50, null, "\ud83d\ude00"], "\\u0000": 1e999}`, `"text"`, `false`, deepest} {
		o.check(t, definition.JSONB, json, []byte(json))
	}
	for _, c := range []struct {
		typ           definition.Type
		json, literal string
	}{
		{definition.Text, `1.50`, `1.50`},
		{definition.Text, `true`, `true`},
		{definition.Text, `"\"\\\/\b\f\n\r\t\u00e9\ud83d\ude00"`, "\"\\/\b\f\n\r\té😀"},
		{definition.Bigint, `42.0`, `42`},
		{definition.Bigint, `4.2e1`, `42`},
		{definition.Bigint, `4200e-2`, `42`},
		{definition.Bigint, `9e18`, `9000000000000000000`},
		{definition.Boolean, `false`, `f`},
		{definition.Timestamptz, `"2024-03-31T09:15:00,5"`, `2024-03-31 09:15:00.5`},
	} {
		o.check(t, c.typ, c.json, []byte(c.literal))
	}
	for typ := range postgresTypes {
		o.check(t, typ, `null`, nil)
		if typ != definition.Text {
			for _, text := range []string{`""`, `"NA"`, `"N/A"`, `"NULL"`} {
				o.check(t, typ, text, nil)
			}
		}
	}
}

func TestRandomNumbersAndTimesAgreeWithPostgres(t *testing.T) {
	o := newOracle(t)
	rapid.Check(t, func(t *rapid.T) {
		for _, number := range rapid.SliceOfN(
			rapid.StringMatching(`-?(0|[1-9][0019]{0,14})(\.[00159]{1,14})?(e[+-]?[0-2]?[0-9])?`), 5, 5).Draw(t, "numbers") {
			o.check(t, definition.Numeric, number, []byte(number))
			o.check(t, definition.Double, number, []byte(number))
		}
		whole := strconv.FormatInt(rapid.Int64().Draw(t, "whole"), 10)
		o.check(t, definition.Bigint, whole, []byte(whole))

		zone := time.FixedZone("", 60*rapid.IntRange(-900, 900).Draw(t, "zone"))
		moment := time.UnixMicro(rapid.Int64Range(-6e16, 25e16).Draw(t, "micros")).In(zone).Format(time.RFC3339Nano)
		o.check(t, definition.Timestamptz, `"`+moment+`"`, []byte(moment))
		o.check(t, definition.Date, `"`+moment+`"`, []byte(moment))
	})
}

func TestValuesThatWouldFailABatchOrMisleadAreInvalid(t *testing.T) {
	for typ, values := range map[definition.Type][]string{
		definition.Text: {`"\u0000"`, `"\ud83d"`, `"\ude00\ud83d"`, `"\ud83d\u0041"`, "\"\xff\"", "\"\xed\xa0\x80\"", `{}`, `[]`},
		definition.Bigint: {`42.5`, `4e-1`, `9223372036854775808`, `-9223372036854775809`, `18446744073709551617`, `1e19`,
			`true`, `"1 2"`, `"0x10"`},
		definition.Numeric: {`"NaN"`, `"Infinity"`, `1e131072`, `0e-20000`, `1e99999999999999999999`, `"1,5"`, `"."`, `"1e"`, `"-"`},
		definition.Double:  {`"-Inf"`, `1e309`, `"0x1p2"`, `"1_0"`},
		definition.Boolean: {`2`, `"maybe"`, `"falsely"`},
		definition.Timestamptz: {`"yesterday"`, `"infinity"`, `1700000000`, `"0000-01-01"`, `"10000-01-01"`, `"2023-02-29"`,
			`"2024-03-31T24:00:01"`, `"2024-03-31T09:60"`, `"2024-03-31T09:15+16"`, `"2024-03-31 09:15 PST"`, `"03/04/2024"`,
			`"2024-03-31T"`, `"2024-03-31 09:15:00."`},
		definition.Date:  {`"today"`, `"2024-04-31"`, `"2024-13-01"`, `20240331`},
		definition.UUID:  {`"0e05c002"`, `"0e05c0027e31a0a9cf1074ec1b95c8dg"`, `"0e05c0027e31a0a9cf1074ec1b95c8da0"`},
		definition.JSONB: {`["\u0000"]`, `{"\u0000":1}`, `{"a":{"b":"\udc00"}}`, `[1e131072]`, "[\"\xc3\"]", `"\u0000"`},
	} {
		spec := valueSpec(typ)
		for _, value := range values {
			if got := outcome(spec, newDecoder(t, spec).Decode(valueMessage(value))); !strings.HasPrefix(got, "invalid e v") {
				t.Errorf("%s %s: got %q", typ, value, got)
			}
		}
	}
}
