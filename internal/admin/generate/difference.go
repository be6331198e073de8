package generate

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// path leads to a value in a join's JSON, through object members and the names of list items.
type path []string

// overlaps reports whether one of two paths lies within the other.
func (p path) overlaps(q path) bool {
	n := min(len(p), len(q))
	return slices.Equal(p[:n], q[:n])
}

// differences compares joins by their JSON, so that no field of the model can be overlooked.
func differences(from, to definition.Join) ([]path, error) {
	a, err := json.Marshal(from)
	if err != nil {
		return nil, err
	}
	b, err := json.Marshal(to)
	if err != nil {
		return nil, err
	}
	return differ(nil, a, b), nil
}

func differ(at path, a, b json.RawMessage) []path {
	if bytes.Equal(a, b) {
		return nil
	}
	as, bs := members(a), members(b)
	if as == nil || bs == nil {
		return []path{at}
	}
	all := maps.Clone(as)
	maps.Copy(all, bs)
	var paths []path
	for _, name := range slices.Sorted(maps.Keys(all)) {
		paths = append(paths, differ(append(slices.Clone(at), name), as[name], bs[name])...)
	}
	if len(paths) == 0 {
		return []path{at} // the same items in another order
	}
	return paths
}

// members opens an object or a list of named objects. It is nil for any other value, and for an expression.
func members(value json.RawMessage) map[string]json.RawMessage {
	var object map[string]json.RawMessage
	if json.Unmarshal(value, &object) == nil {
		if len(object) == 2 && object["sql"] != nil && object["key"] != nil {
			return nil
		}
		return object
	}
	var items []json.RawMessage
	if json.Unmarshal(value, &items) != nil {
		return nil
	}
	byName := map[string]json.RawMessage{}
	for _, item := range items {
		var named struct {
			Name  string
			Event struct{ Name string }
		}
		if json.Unmarshal(item, &named) != nil || named.Name+named.Event.Name == "" {
			return nil
		}
		byName[cmp.Or(named.Name, named.Event.Name)] = item
	}
	return byName
}

// spellings are the keys that the definition file writes otherwise than the model.
var spellings = map[string]string{
	"drop_results": "keep_results", "ignore_unknown": "unknown_types", "key_columns": "group_by", "keyed": "group_by",
	"from_now": "from", "split": "lanes", "elements": "split", "key_of": "lanes.key_of",
}

// definitionKey spells a path as the user knows it, such as joins.order_payments.select.paid.
func definitionKey(join definition.Join, p path) string {
	spell := func(name string) string { return cmp.Or(spellings[name], definition.OptionKeys[name], name) }
	key := path{"joins", join.Name}
	switch {
	case (p[0] == "left" || p[0] == "right") && len(p) > 2 && p[1] == "event" && p[2] != "name":
		side := join.Left
		if p[0] == "right" {
			side = join.Right
		}
		key = append(path{"events", side.Event.Name}, p[2:min(len(p), 4)]...)
	case p[0] == "changes" && len(p) > 1:
		key = append(key, p[0], spell(p[1]))
	case p[0] == "inputs" && len(p) > 3 && p[2] == "event":
		key = append(path{"events", p[1]}, p[3:min(len(p), 5)]...)
	case p[0] == "inputs" && join.Kind == definition.Query:
		key = append(key, "query")
	case p[0] == "inputs":
		key = append(key, "events")
	case declaresEvents(p):
		return "events (the set that is declared on the join's source)"
	case p[0] == "sources" && len(p) > 2:
		key = path{"sources", p[1], spell(p[2])}
	case p[0] == "sources":
		key = p
	case p[0] == "aggregates" && len(p) > 2:
		key = append(append(key, p[0], p[1], spell(p[2])), p[3:min(len(p), 4)]...)
	default:
		key = append(append(key, spell(p[0])), p[1:min(len(p), 2)]...)
	}
	return strings.Join(key, ".")
}
