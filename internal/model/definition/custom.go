package definition

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"
)

var customKeys = []string{"kind", "sql", "events", "left", "right", "key", "partitions", "changes", "ttl"}

// readCustom fills a hand-written join and reports whether its inputs could be resolved.
func (p *parser) readCustom(j *Join, o object) bool {
	for key, v := range o.values {
		if !slices.Contains(customKeys, key) {
			v.failKey("does not apply to kind: custom; do that in the join's SQL file")
		}
	}
	j.How, j.StoreResults = Inner, true
	_, j.SQL = p.readTextFile(o.need("sql", "name the file that holds the on_<event> functions"), "the join's tables and on_<event> functions")
	var inputs []*declaredSide
	resolved := true
	for _, v := range customInputs(o) {
		input, ok := p.readSide(v, []string{"event", "key"})
		switch {
		case input.Event.IsTable():
			v.fail("a custom join cannot take a table's changes; read %s in its functions", input.Event.Table)
			ok = false
		case input.Event.Lasts() || input.Event.IDScope == WithinStream:
			v.fail("a custom join keeps its own rows, and so cannot follow %s by its primary key; use a query or a built-in kind", input.Event.Name)
			ok = false
		case input.Upstream.Join != "":
			v.fail("a custom join cannot read another join; name an event")
			ok = false
		case ok && slices.ContainsFunc(inputs, func(s *declaredSide) bool { return s.Event.Name == input.Event.Name }):
			v.fail("%s is listed twice, and has one function; remove one", input.Event.Name)
		}
		inputs, resolved = append(inputs, &input), resolved && ok
	}
	if !resolved || len(inputs) == 0 || !readKeys(o, inputs...) {
		return false
	}
	for _, input := range inputs {
		p.checkVersion(input.Side, j.Name)
		j.Inputs = append(j.Inputs, input.Side)
	}
	j.Partitions = readPartitions(o.get("partitions"), len(j.Inputs[0].Key) == 0)
	j.Sources = p.sourcesOf(j.Inputs)
	// A custom join's apply would count both halves of a row's move, and unbalance the ledger.
	if i := slices.IndexFunc(j.Sources, func(s Source) bool { return s.Envelope == Debezium }); i >= 0 {
		o.get("kind").fail("a custom join cannot read the debezium source %s; use a built-in kind", j.Sources[i].Name)
	}
	return true
}

func customInputs(o object) []value {
	sides := slices.DeleteFunc([]value{o.get("left"), o.get("right")}, func(v value) bool { return !v.present() })
	if len(sides) == 0 {
		return o.need("events", "list the events that the join takes").filledList()
	}
	if o.get("events").present() {
		sides[0].failKey("cannot go with events; list every input under events")
		return nil
	}
	return sides
}

// readTextFile takes what the file should hold, for a message.
func (p *parser) readTextFile(v value, contents string) (path, text string) {
	path, ok := v.text()
	if !ok {
		return "", ""
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(p.filename), path)
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		v.fail("found no file at %s; give a path relative to the definition file", filepath.ToSlash(path))
		return "", ""
	}
	raw, err := os.ReadFile(path) //nolint:gosec // The user names the file.
	text = decodeText(raw)
	switch {
	case err != nil:
		v.fail("%v; make the file readable", err)
	case strings.TrimSpace(text) == "":
		v.fail("the file is empty; write %s in it", contents)
	case !utf8.ValidString(text) || strings.ContainsRune(text, 0):
		v.fail("the file is not text; save it as UTF-8")
	}
	return path, text
}
