package generate

import (
	"strings"
	"testing"
)

func TestAQueryIsRebuiltUnlessItsMeaningIsTheSame(t *testing.T) {
	const yaml = `
events:
  a: {id: k, fields: {k: text, n: bigint}}
joins:
  j:
    query: select n, count(*) from a where k <> 'x y' group by n
`
	for _, c := range []struct{ old, changed, labels string }{
		{"events:", "\n\nevents:", ""},
		{"n, count", "n,   /* the total */ count", "in place: joins.j.query"},
		{"'x y'", "'x  y'", "rebuild:  joins.j.query"},
		{"  j:", "  j:\n    ttl: {state: 1h}", "in place: joins.j.ttl.state"},
		{"  j:", "  j:\n    partitions: 2", "rebuild:  joins.j.partitions"},
		{"n: bigint", "n: numeric", "rebuild:  joins.j.columns.n\nrebuild:  events.a.fields.n"},
		{"n: bigint", "n: {type: bigint, from: m}", "in place: events.a.fields.n"},
	} {
		changes, err := compare(parse(t, yaml).Joins, parse(t, yaml, c.old, c.changed).Joins, Options{})
		var labels []string
		for _, change := range changes {
			labels = append(labels, change.Labels()...)
		}
		if got := strings.Join(labels, "\n"); err != nil || got != c.labels {
			t.Errorf("%q: got %q, %v; want %q", c.changed, got, err, c.labels)
		}
	}
}
