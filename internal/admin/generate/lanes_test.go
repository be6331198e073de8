package generate

import (
	"slices"
	"strings"
	"testing"

	"github.com/pgjoin/pgjoin/internal/model/definition"
)

func TestAChangeOfLanesIsARebuild(t *testing.T) {
	const yaml = `
sources: {default: {SOURCE}}
events:
  a: {time: t, fields: {k: text, t: bigint}}
  b: {time: t, fields: {k: text, t: bigint}}
joins:
  j: {kind: equi, left: a, right: b, key: [k], select: {k: l.k}, cutoff: 10}
`
	const eight, byEvent, byPath = "lanes: {count: 8, token: 3}", "lanes: [events.a, events.b]", ", type_from: {path: type}"
	for _, c := range []struct{ from, to, label string }{
		{"", eight, "rebuild:  sources.default.lanes"},
		{eight, "lanes: {count: 4, token: 3}", "rebuild:  sources.default.lanes"},
		{eight, "lanes: {count: 8, token: 4}", "rebuild:  sources.default.lanes"},
		{eight, eight + byPath, "in place: sources.default.type_from"},
		// Each lane can now carry either event.
		{byEvent, byEvent + byPath, "rebuild:  sources.default.type_from"},
	} {
		changes, err := compare(parse(t, yaml, "SOURCE", c.from).Joins, parse(t, yaml, "SOURCE", c.to).Joins, Options{})
		if err != nil || len(changes) != 1 || !slices.Equal(changes[0].Labels(), []string{c.label}) {
			t.Errorf("%s to %s: got %v, %v; want %s", c.from, c.to, changes, err, c.label)
		}
	}
}

func TestANewJoinCannotChangeTheKeyOfTheLanes(t *testing.T) {
	const yaml = `
sources: {default: {lanes: {count: 8, token: 3, PIN}}}
events:
  a: {fields: {k: text, c: text}}
  b: {fields: {k: text, c: text}}
joins:
  j: {kind: equi, left: a, right: b, key: k, select: {k: l.k}}
`
	const grown = yaml + "  first: {kind: equi, left: a, right: b, key: c, select: {k: l.k}}\n"
	p := newProject(t)
	p.write(parse(t, yaml, ", PIN", ""), Options{})
	for pin, want := range map[string]string{"": "[c] in first and [k] in j", ", key_of: k": `no join named "k"`} {
		_, err := definition.Parse("joins.yaml", []byte(strings.Replace(grown, ", PIN", pin, 1)))
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "sources.default.lanes") {
			t.Errorf("with %q: got %v, want %s", pin, err, want)
		}
	}
	rekeyed := parse(t, grown, "PIN", "key_of: first")
	if _, err := Write(rekeyed, p.dir, Options{}); err == nil || !strings.Contains(err.Error(), "a, from [k] in j to [c] in first") {
		t.Errorf("another key: got %v", err)
	}
	changes := p.write(parse(t, grown, "PIN", "key_of: j"), Options{}).Changes
	if c := changeOf(changes, "j"); c == nil || !slices.Equal(c.Labels(), []string{"in place: sources.default.lanes.key_of"}) {
		t.Errorf("the same key: got %v", changes)
	}
	p.write(rekeyed, Options{DropData: true})
}
