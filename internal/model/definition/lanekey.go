package definition

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/pgjoin/pgjoin/internal/model/words"
)

// LaneKey is the fields by which a join keys an event.
type LaneKey struct {
	Join   string
	Fields []string
}

func (k LaneKey) String() string { return "[" + strings.Join(k.Fields, ", ") + "] in " + k.Join }

// CompareJoins orders joins by their say in the key's token: those in KeyOf first, then the rest by name.
func (s Source) CompareJoins(a, b string) int {
	rank := func(join string) int {
		if i := slices.Index(s.KeyOf, join); i >= 0 {
			return i
		}
		return len(s.KeyOf)
	}
	return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a, b))
}

// LaneKeys lists the keys that joins give one of the source's events. The first goes in the token.
func (s Source) LaneKeys(event string, joins []Join) (keys []LaneKey) {
	for _, join := range joins {
		sides := join.Reads()
		i := slices.IndexFunc(sides, func(side Side) bool {
			return side.Upstream.Join == "" && side.Event.Source == s.Name && side.Event.Name == event && len(side.Key) > 0
		})
		if i >= 0 {
			keys = append(keys, LaneKey{join.Name, sides[i].Key})
		}
	}
	slices.SortFunc(keys, func(a, b LaneKey) int { return s.CompareJoins(a.Join, b.Join) })
	return keys
}

// checkKeyOf refuses a split source in which the names of joins would choose between an event's keys.
func (p *parser) checkKeyOf(s Source, joins []Join) {
	lanes := p.splits[s.Name]
	deciding := map[string]bool{}
	for _, event := range s.Events {
		keys := s.LaneKeys(event, joins)
		for _, key := range keys {
			deciding[key.Join] = true
		}
		other := slices.IndexFunc(keys, func(key LaneKey) bool { return !slices.Equal(key.Fields, keys[0].Fields) })
		if s.Split.Count > 0 && other >= 0 && !slices.Contains(s.KeyOf, keys[0].Join) {
			lanes.failKey("%s has the key %s and %s, and a subject holds one; add key_of, naming the join whose key "+
				"producers put there", event, keys[0], keys[other])
		}
	}
	for i, item := range lanes.get("key_of").list() {
		switch name := s.KeyOf[i]; {
		case len(deciding) == 0:
			item.fail("no join reads this source by a key; remove key_of")
		case !deciding[name]:
			item.fail("no join named %q reads this source by a key; %s", name, words.Suggest(name, slices.Sorted(maps.Keys(deciding))))
		}
	}
}
