package decode

import (
	"strings"
	"testing"

	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/internal/testenv"
)

func TestNaNAndNullWordsAreNull(t *testing.T) {
	o := newOracle(t)
	for typ := range postgresTypes {
		o.check(t, typ, `null,"other":[NaN,{"a":-Infinity},inf]`, nil)
		if typ != definition.Numeric && typ != definition.Bigint {
			o.check(t, typ, `NaN`, nil)
		}
	}
	for _, spelling := range []string{`nan`, `-nan`, `"NaN"`, `" nan "`, `"-NAN"`} {
		o.check(t, definition.Double, spelling, nil)
	}
	for _, word := range []string{`"n/a"`, `"Na"`, `"null"`} {
		for _, typ := range []definition.Type{definition.Numeric, definition.Boolean, definition.Date, definition.UUID} {
			o.check(t, typ, word, nil)
		}
		o.check(t, definition.JSONB, word, []byte(word))
		o.check(t, definition.Text, word, []byte(strings.Trim(word, `"`)))
	}
	o.check(t, definition.Text, `"NaN"`, []byte("NaN"))
	o.check(t, definition.JSONB, `{"NaN":[NaN,"a \" NaN",-Infinity]}`, []byte(`{"NaN":[null,"a \" NaN","-Infinity"]}`))
}

func TestAnInfinityOrAnExactNaNIsRefusedUnlessItIsListedAsNull(t *testing.T) {
	for typ, values := range map[definition.Type][]string{
		definition.Double:  {`Infinity`, `-Infinity`, `"+Inf"`},
		definition.Numeric: {`Infinity`, `NaN`, `"NaN"`},
		definition.Bigint:  {`NaN`},
	} {
		for _, value := range values {
			spec := valueSpec(typ)
			testenv.Contains(t, keyOrDetail(t, spec, valueMessage(value)), value+" is ", "`null_values`")
			spec.Inputs[0].Event.NullValues = []string{"infinity", "-infinity", "+inf", "nan"}
			testenv.Contains(t, keyOrDetail(t, spec, valueMessage(value)), `{"v":null}`)
		}
	}
}

func TestANaNDoesNotHideTheRestOfADebeziumRow(t *testing.T) {
	checkOutcomes(t, enveloped(shopSpec(), definition.Debezium), []outcomeCase{
		{"whole row", message("db", change("d", "payment", `{"payment_id":"1","order_id":"","x":NaN,"y":1}`, "null")), "delete payment"},
	})
}

func TestStripNULDropsOnlyNULs(t *testing.T) {
	o := newOracle(t)
	for _, c := range []struct {
		typ           definition.Type
		json, literal string
	}{
		{definition.Text, `"\u0000a\\u0000\u0000\u00e9\u0000"`, `a\u0000é`},
		{definition.Numeric, `"12\u0000\u0000"`, `12`},
		{definition.JSONB, `{"a\u0000":["\u0000b","\\u0000"]}`, `{"a":["b","\\u0000"]}`},
	} {
		spec := valueSpec(c.typ)
		testenv.Contains(t, keyOrDetail(t, spec, valueMessage(c.json)), "`strip_nul: true`")
		spec.Inputs[0].Event.Fields[0].StripNUL = true
		o.decoders[c.typ] = newDecoder(t, spec)
		o.check(t, c.typ, c.json, []byte(c.literal))
	}
}

func TestExcelReadsASpreadsheetsDayNumbers(t *testing.T) {
	excel := []string{"excel", "%F"}
	checkTimes(t, definition.Field{Type: definition.Date}, map[string]string{"45365": "or excel"})
	checkTimes(t, definition.Field{Type: definition.Date, Formats: excel, Timezone: "Asia/Tokyo"}, map[string]string{
		"45365": "2024-03-14T00:00:00Z", "45365.99": "2024-03-14T00:00:00Z", "2024-03-14": "2024-03-14T00:00:00Z",
		"1": "1900-01-01T00:00:00Z", "59": "1900-02-28T00:00:00Z", "60.5": "exists", "61": "1900-03-01T00:00:00Z",
		"2958465": "9999-12-31T00:00:00Z", "2958466": "exists", "1e400": "exists", "0.5": "exists", "-1": "exists", "inf": "does not fit",
	})
	checkTimes(t, definition.Field{Type: definition.Timestamptz, Formats: excel, Timezone: "Europe/Paris"}, map[string]string{
		"45365.5208333333": "2024-03-14T11:30:00Z", "45474.5": "2024-07-01T10:00:00Z",
		"45365.500002893517": "2024-03-14T11:00:00.25Z", "45365.9999999999": "2024-03-14T23:00:00Z",
	})
}

func TestValuesThatPrintFarLargerThanTheirMessageAreRefused(t *testing.T) {
	numbers := func(n int, number string) string { return "[" + strings.Repeat(number+",", n) + "0]" }
	for _, c := range []struct {
		value   string
		readers int
		want    string
	}{
		{numbers(150_000, "1e999"), 1, "invalid e v"},
		{numbers(150_000, "1e-999"), 1, "invalid e v"},
		{numbers(150_000, "1e9"), 1, "e"},
		{numbers(10_000, "1e999"), 1, "e"},
		{numbers(10_000, "1e999"), 2, "invalid e v"},
	} {
		spec := valueSpec(definition.JSONB)
		if c.readers == 2 {
			event := &spec.Inputs[0].Event
			event.Fields = append(event.Fields, definition.Field{Name: "w", Type: definition.JSONB, From: []string{"v"}})
		}
		d := newDecoder(t, spec)
		result := d.Decode(valueMessage(c.value))
		if got := strings.TrimSuffix(outcome(spec, result), " {}"); got != c.want {
			t.Errorf("%.20s, of %d bytes, in %d fields: got %s", c.value, len(c.value), c.readers, got)
		} else if result.Rejection != nil {
			testenv.Contains(t, result.Rejection.Detail, "writes numbers out in full; the limit is 16777216")
		}
		if next := d.Decode(valueMessage("1")); next.Rejection != nil {
			t.Errorf("the next message is refused: %s", next.Rejection.Detail)
		}
	}
}

func TestACloudEventsHeaderIsUnquotedAndThenDecoded(t *testing.T) {
	spec := enveloped(valueSpec(definition.Text), definition.CloudEvents)
	spec.Inputs[0].Event.Fields[0].From = []string{"$.id"}
	for _, naming := range []definition.TypeFrom{{}, {Header: "Ce-Type"}} {
		spec.Sources[0].TypeFrom = naming
		for header, want := range map[string]string{
			`"a b"`: `a b`, `"a\"b\\c%C3%A9"`: `a\"b\\cé`, `%22a%22`: `\"a\"`, `"a" or "b"`: `\"a\" or \"b\"`, `"`: `\"`, `5%ff`: `5%ff`,
		} {
			if got := keyOrDetail(t, spec, message("x", `{}`, "ce-type", `"shop.e"`, "ce-id", header)); got != `{"v":"`+want+`"}` {
				t.Errorf("%s gives %s", header, got)
			}
		}
	}
}
