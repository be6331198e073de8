package generate

import (
	"slices"
	"strings"
	"testing"
)

func TestDecodingChangesInPlace(t *testing.T) {
	const yaml = `
sources: {default: {unknown_types: reject}}
events:
  a: {time: t, fields: {k: text, t: timestamptz}}
  b: {time: u, fields: {k: text, u: timestamptz}}
joins:
  j: {kind: equi, left: a, right: b, key: [k], select: {k: l.k}, cutoff: 1h}
`
	for _, c := range []struct{ old, changed, label string }{
		{"t: timestamptz", `t: {type: timestamptz, format: "%d.%m.%Y"}`, "in place: events.a.fields.t"},
		{"t: timestamptz", "t: {type: timestamptz, from: at}", "in place: events.a.fields.t"},
		{"u: timestamptz", "u: {type: timestamptz, timezone: Asia/Tokyo}", "in place: events.b.fields.u"},
		{"t: timestamptz", "t: {type: timestamptz, format: excel}", "in place: events.a.fields.t"},
		{"k: text, u", "k: {type: text, strip_nul: true}, u", "in place: events.b.fields.k"},
		{"time: t,", "time: t, null_values: [none],", "in place: events.a.null_values"},
		{"reject", "ignore", "in place: sources.default.unknown_types"},
		{"1h", "1h, max_ahead: 2h", "in place: joins.j.max_ahead"},
		{"1h", "1h, quiet_after: 2h", "in place: joins.j.quiet_after"},
		{"cutoff: 1h", "cutoff: 1h, how: left", "rebuild:  joins.j.how"},
	} {
		from, to := parse(t, yaml), parse(t, yaml, c.old, c.changed)
		changes, err := compare(from.Joins, to.Joins, Options{})
		if err != nil || len(changes) != 1 || !slices.Equal(changes[0].Labels(), []string{c.label}) {
			t.Fatalf("%s: got %v, %v; want %s", c.changed, changes, err, c.label)
		}
		m, err := render(changes, state{joins: to.Joins})
		inPlace := strings.HasPrefix(c.label, "in place")
		for _, sql := range []string{m.up, m.down} {
			if err != nil || strings.Contains(sql, "_set_spec") != inPlace || strings.Contains(sql, "CREATE TABLE") == inPlace {
				t.Errorf("%s: %v\n%.500s", c.changed, err, sql)
			}
		}
	}
}
