package definition

import (
	"maps"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/pgjoin/pgjoin/internal/model/words"
)

var sideKeys = withKindKeys(rules.ofSide, "event", "join", "aggregate", "time", "key", "where")

// declaredSide keeps a side with its place, since its key and lifetime are read once the other is known.
type declaredSide struct {
	Side
	// at has no keys when the side is a plain name.
	at object
}

// readSide resolves a name, or a mapping with the given keys, and reports whether its fields are known.
func (p *parser) readSide(v value, keys []string) (declaredSide, bool) {
	side := declaredSide{at: object{value: v}}
	if !v.is(yaml.MappingNode) {
		name, ok := v.text()
		if ok && p.events[name] == nil && p.joins[name] != nil {
			ok = p.readUpstream(&side, v)
		} else if ok {
			ok = p.readSideEvent(&side, v)
		}
		return side, ok
	}
	side.at = v.object(keys...)
	side.Where = side.at.get("where").expr()
	input, ok := side.at.only("event", "join")
	switch {
	case !ok:
	case input.name == "join":
		ok = p.readUpstream(&side, input)
	default:
		if at := side.at.get("aggregate"); at.present() {
			at.failKey("an event has no aggregates; name a join with `join`")
		}
		if at := side.at.get("time"); at.present() {
			at.failKey("is for a side that reads a join; declare an event's time under events")
		}
		ok = p.readSideEvent(&side, input)
	}
	return side, ok
}

func (p *parser) readSideEvent(side *declaredSide, v value) bool {
	name, ok := v.text()
	if !ok || len(p.events) == 0 {
		return false
	}
	declared := p.events[name]
	if declared == nil {
		v.fail("unknown event %q; %s", name, words.Suggest(name, slices.Sorted(maps.Keys(p.events))))
		return false
	}
	side.Event = declared.event
	return declared.sound
}

// readKeys gives each side its own key or else the join's, and reports whether they fit each other.
func readKeys(join object, sides ...*declaredSide) bool {
	places := make([]value, len(sides))
	for i, side := range sides {
		if places[i] = side.at.get("key"); !places[i].present() {
			places[i] = join.need("key", "list the fields that must be equal, or write [] for one key")
		}
		if !places[i].present() {
			return false
		}
	}
	return join.p.cleanly(func() {
		for i, side := range sides {
			side.Key = places[i].fieldList(side.Event, "part of a key")
		}
	}) && join.p.cleanly(func() {
		for i, side := range sides[1:] {
			checkKeysAgree(sides[0].Side, side.Side, places[i+1])
		}
	})
}

func checkKeysAgree(a, b Side, at value) {
	if len(a.Key) != len(b.Key) {
		at.fail("the keys of %s and %s have %d and %d fields; give both the same number",
			a.Event.Name, b.Event.Name, len(a.Key), len(b.Key))
		return
	}
	for i := range a.Key {
		x, _ := a.Event.Field(a.Key[i])
		y, _ := b.Event.Field(b.Key[i])
		if x.Type != y.Type && x.Type != "" && y.Type != "" {
			at.fail("%s.%s is %s but %s.%s is %s; declare both with one type",
				a.Event.Name, x.Name, x.Type, b.Event.Name, y.Name, y.Type)
		}
	}
}

// checkVersion is for sides whose rows are told apart by id: all but the left of one_to_many.
func (p *parser) checkVersion(side Side, join string) {
	if e := side.Event; e.Version != "" && len(e.ID) == 0 {
		p.events[e.Name].at.get("version").failKey(
			"without an id, %s takes every %s as a new row, so versions never meet; add id", join, e.Name)
	}
}
