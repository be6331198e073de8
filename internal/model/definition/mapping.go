package definition

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/pgjoin/pgjoin/internal/model/words"
)

type pair struct {
	name      string
	key, node *yaml.Node
}

type mergedPairs struct {
	pairs []pair
	done  bool
}

// pairs lists a mapping's keys with its merges (<<) spelled out. Its own keys win over merged ones.
func (v value) pairs(mapping *yaml.Node) []pair {
	if known := v.p.merged[mapping]; known != nil {
		if !known.done {
			v.fail("merges a mapping into itself; remove that <<")
		}
		return known.pairs
	}
	result := &mergedPairs{}
	v.p.merged[mapping] = result
	var pairs []pair
	index, ownLine := map[string]int{}, map[string]int{}
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		key, node := mapping.Content[i], mapping.Content[i+1]
		name := resolve(key).Value
		entry := v.child(name, key, node)
		at, seen := index[name]
		switch {
		case resolve(key).Kind != yaml.ScalarNode:
			v.fail("has a key that is not a name; write `name: value`")
		case key.ShortTag() == "!!merge":
			for _, merged := range v.mergeSources(entry) {
				if _, seen := index[merged.name]; !seen {
					index[merged.name] = len(pairs)
					pairs = append(pairs, merged)
				}
			}
		case ownLine[name] != 0:
			entry.failKey("duplicate key, first on line %d; remove or rename one of them", ownLine[name])
		case seen:
			pairs[at], ownLine[name] = pair{name, key, node}, key.Line
		default:
			index[name], ownLine[name] = len(pairs), key.Line
			pairs = append(pairs, pair{name, key, node})
		}
	}
	result.pairs, result.done = pairs, true
	return pairs
}

func (v value) mergeSources(merge value) []pair {
	var pairs []pair
	for _, source := range merge.list() {
		if !source.is(yaml.MappingNode) {
			source.wrongType("a mapping to merge", "write <<: *anchor")
			continue
		}
		pairs = append(pairs, v.pairs(source.node)...)
	}
	return pairs
}

// object is a mapping with a fixed set of keys.
type object struct {
	value
	values map[string]value
	// misspelled holds the keys that an unknown one was taken for; they are not reported missing as well.
	misspelled map[string]bool
}

func (v value) object(keys ...string) object {
	o := object{value: v, values: map[string]value{}, misspelled: map[string]bool{}}
	if v.present() && !v.is(yaml.MappingNode) {
		v.wrongType("a mapping", "its keys are "+strings.Join(keys, ", "))
		return o
	}
	for _, entry := range v.entries() {
		if slices.Contains(keys, entry.name) {
			o.values[entry.name] = entry
			continue
		}
		entry.failKey("unknown key; %s", words.Suggest(entry.name, keys))
		o.misspelled[words.Closest(entry.name, keys)] = true
	}
	return o
}

// get returns a key's value. An absent one reports its problems at the mapping.
func (o object) get(key string) value {
	if v, ok := o.values[key]; ok {
		return v
	}
	absent := o.value
	absent.node = nil
	return absent
}

// need is get for a key that must be there.
func (o object) need(key, fix string) value {
	v := o.get(key)
	if !v.present() && o.is(yaml.MappingNode) && !o.misspelled[key] {
		o.fail("%s is missing; %s", key, fix)
	}
	return v
}

// forbid reports each of keys that is present.
func (o object) forbid(cause string, keys ...string) {
	for _, key := range keys {
		if v := o.get(key); v.present() {
			v.failKey("%s", cause)
		}
	}
}

// only returns the one of keys that is present, or reports that there are none or several.
func (o object) only(keys ...string) (value, bool) {
	var found []value
	for _, key := range keys {
		if v := o.get(key); v.present() {
			found = append(found, v)
		}
	}
	switch {
	case len(found) == 1:
		return found[0], true
	case len(found) > 1:
		found[1].failKey("cannot go with %s; keep one of them", found[0].name)
	case o.is(yaml.MappingNode) && len(o.misspelled) == 0:
		o.fail("is incomplete; add %s", words.Alternatives(keys))
	}
	return value{}, false
}
