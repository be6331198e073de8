package decode

import (
	"strings"
	"testing"
	"time"

	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// readTime gives a field's time in UTC; a date is its midnight.
func readTime(field definition.Field, text string) (time.Time, error) {
	p, err := newTimeParser(field)
	if err != nil {
		return time.Time{}, err
	}
	m, err := p.parse([]byte(text))
	if err != nil {
		return time.Time{}, err
	}
	if field.Type == definition.Date {
		return time.Unix(m.days*secondsPerDay, 0).UTC(), nil
	}
	micros, err := p.instant(m)
	return time.UnixMicro(micros).UTC(), err
}

// checkTimes takes for each text a time in RFC 3339, or else words of the error.
func checkTimes(t *testing.T, f definition.Field, cases map[string]string) {
	t.Helper()
	for text, want := range cases {
		got, err := readTime(f, text)
		if err == nil && got.Format(time.RFC3339Nano) != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q by %q: got %v, %v; want %s", text, f.Formats, got, err, want)
		}
	}
}

func TestCommonSpellingsNeedNoFormat(t *testing.T) {
	cases := map[string]string{
		"03/04/2024": "day or its month", "31.03.24 09:15": "day or its month", "1711876500": "bare number",
		"20240331": "bare number", "2024-03": "`format`", "31 Mar 24": "`format`", "March 2024": "`format`",
		"2024-03-31 09:15 CST": "`timezone`", "Feb 30, 2024": "exists", "2024-03-31 13:15 PM": "exists",
		"2024-03-3109:15": "`format`", "2024-03-31 0915": "`format`", "2024-W53-1": "exists", "2024-03-31 09:15 +01 PM": "`format`",
		"2024/3/31 12:05 am": "2024-03-31T00:05:00Z", "2024/3/31 12 PM": "2024-03-31T12:00:00Z",
		"31MAR2024": "2024-03-31T00:00:00Z", "Sept 1, 2024": "2024-09-01T00:00:00Z", "2024-03-31T09Z": "2024-03-31T09:00:00Z",
	}
	for _, text := range []string{
		"2024-03-31 09:15:00 GMT", "2024-03-31 09:15 utc", "20240331T091500Z", "20240331T1015+0100", "2024-091T09:15",
		"2024-W13-7T09:15", "2024-3-31 9:15", "2024/03/31 09:15:00", "Sun, 31 Mar 2024 09:15:00 GMT",
		"Sun, 31 Mar 2024 11:15:00 +0200 (CEST)", "Sunday, March 31, 2024 at 9:15\u202fAM", "31-Mar-2024 9:15:00 a.m.",
		"Sun Mar 31 09:15:00 2024", "Sun Mar 31 09:15:00 UTC 2024", "31/Mar/2024:04:15:00 -0500",
		"Sun Mar 31 2024 11:15:00 GMT+0200 (Central European Summer Time)", "2024-03-31T11:15+02:00[Europe/Paris]",
		"2024-03-31 09:15:00 +0000 UTC",
	} {
		cases[text] = "2024-03-31T09:15:00Z"
	}
	checkTimes(t, definition.Field{Type: definition.Timestamptz}, cases)
}

func TestAFormatSaysHowATimeIsRead(t *testing.T) {
	for formats, cases := range map[string]map[string]string{
		"%d/%m/%Y %T.%f":   {"3/4/2024 9:5:7.123456789": "2024-04-03T09:05:07.123457Z", "2024-04-03": "does not fit"},
		"%m/%d/%y %I:%M%p": {"3/4/69 12:00am": "1969-03-04T00:00:00Z", "3/4/68 1:00PM": "2068-03-04T13:00:00Z"},
		"%Y %m %d %H%M": {"2013 1 1 105": "2013-01-01T01:05:00Z", "2013 1 1 5": "2013-01-01T00:05:00Z",
			"2013 1 1 2400": "2013-01-02T00:00:00Z", "2013 1 11105": "does not fit", "2013 1 1 160": "exists"},
		"%Y%m%d":            {"20240331": "2024-03-31T00:00:00Z", "2024111": "does not fit"},
		"%d%m%Y":            {"1032024": "2024-03-01T00:00:00Z"},
		"%Y%m%d%H%M%S%f%z":  {"202403310915005+01:00": "2024-03-31T08:15:00.5Z"},
		"%d/%m/%Y|%m/%d/%Y": {"3/4/2024": "2024-04-03T00:00:00Z", "3/14/2024": "2024-03-14T00:00:00Z"},
		"epoch_s|%F": {"1711876500.000001": "2024-03-31T09:15:00.000001Z", "-0.5": "1969-12-31T23:59:59.5Z",
			"1.7118765e9": "2024-03-31T09:15:00Z", "1711876500000": "exists", "2024-03-31": "2024-03-31T00:00:00Z"},
		"epoch_ms": {"1711876500250": "2024-03-31T09:15:00.25Z"},
		"epoch_us": {"253402300799999999": "9999-12-31T23:59:59.999999Z"},
		"epoch_ns": {"1711876500000001500": "2024-03-31T09:15:00.000002Z", "2500": "1970-01-01T00:00:00.000002Z"},
	} {
		checkTimes(t, definition.Field{Type: definition.Timestamptz, Formats: strings.Split(formats, "|")}, cases)
	}
}

func TestATimezoneAppliesToTimesWithoutOne(t *testing.T) {
	checkTimes(t, definition.Field{Type: definition.Timestamptz, Timezone: "America/New_York"}, map[string]string{
		"2024-07-01": "2024-07-01T04:00:00Z", "2024-07-01 12:00Z": "2024-07-01T12:00:00Z",
		"2024-03-10 02:30": "2024-03-10T07:30:00Z", "2024-11-03 01:30": "2024-11-03T06:30:00Z",
		"2024-11-03 01:30 EDT": "2024-11-03T05:30:00Z", "2024-07-01 12:00 CET": "`timezone`",
	})
	checkTimes(t, definition.Field{Type: definition.Date, Timezone: "America/New_York", Formats: []string{"epoch_s"}},
		map[string]string{"0": "1969-12-31T00:00:00Z"})
}

func TestFromAndNullValuesFindAFieldsText(t *testing.T) {
	for _, c := range []struct{ from, body, want string }{
		{"a.b", `{"a":{"b":"x"},"v":"no"}`, `{"v":"x"}`},
		{"a.b", `{"a.b":"literal","a":{"b":"x"}}`, `{"v":"literal"}`},
		{"No. of items", `{"No. of items":3}`, `{"v":"3"}`},
		{"a.1.b", `{"a":[{"b":"x"},{"b":"y"}]}`, `{"v":"y"}`},
		{"a.b", `{"a":null}`, `{"v":null}`},
		{"a.b", `{"a":{}}`, "the key field v is missing"},
		{"a|b.c", `{"a":"\u00e9","b":{"c":2}}`, `{"v":"é 2"}`},
		{"a|b", `{"a":"-","b":"x"}`, `{"v":null}`},
		{"a|b", `{"a":null}`, "the key field v is missing"},
		{"a", `{"a":-999}`, `{"v":null}`},
		{"a", `{"a":"NA"}`, `{"v":"NA"}`},
	} {
		spec := valueSpec(definition.Text)
		spec.Inputs[0].Event.Fields[0].From = strings.Split(c.from, "|")
		spec.Inputs[0].Event.NullValues = []string{"-", "-999"}
		result := newDecoder(t, spec).Decode(message("events.e", c.body))
		var got string
		if result.Rejection != nil {
			got = result.Rejection.Detail
		} else {
			got = string(EventKey(spec.Inputs[0], result.Event))
		}
		if got != c.want {
			t.Errorf("%s in %s: got %s, want %s", c.from, c.body, got, c.want)
		}
	}
}
