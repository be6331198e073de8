package definition

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/pgjoin/pgjoin/internal/model/words"
)

// value is a YAML node with its place in the file. Its readers report a wrong type and return a zero
// value; on an absent key they return the zero value or the given default silently.
type value struct {
	p    *parser
	path string
	// name is the key that the value stands under.
	name string
	// key is where a problem with the key is shown, and at where one with the value is.
	key, at *yaml.Node
	// node is nil when the key is absent, and never an alias.
	node *yaml.Node
}

func (v value) child(name string, key, node *yaml.Node) value {
	c := value{p: v.p, path: name, name: name, key: key, at: node, node: resolve(node)}
	if v.path != "" {
		c.path = v.path + "." + name
	}
	if c.node.Kind != yaml.ScalarNode || c.node.Value == "" {
		c.at = key
	}
	return c
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func (v value) present() bool { return v.node != nil }

func (v value) is(kind yaml.Kind) bool { return v.present() && v.node.Kind == kind }

// fail reports a problem with the value, as "cause; likely fix".
func (v value) fail(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	if v.path != "" {
		text = v.path + ": " + text
	}
	v.p.report(v.at.Line, v.at.Column, strings.ReplaceAll(text, "\n", `\n`))
}

// failKey reports a problem with the key itself.
func (v value) failKey(format string, args ...any) {
	v.at = v.key
	v.fail(format, args...)
}

func (v value) wrongType(want, fix string) {
	found := strconv.Quote(v.node.Value)
	switch {
	case v.is(yaml.MappingNode):
		found = "a mapping"
	case v.is(yaml.SequenceNode):
		found = "a list"
	case v.node.ShortTag() == "!!null":
		found = "no value"
	}
	v.fail("expected %s, found %s; %s", want, found, fix)
}

// text reads a scalar as it was written, so that a name such as `true` or `007` stays itself.
func (v value) text() (string, bool) {
	switch {
	case !v.present():
	case !v.is(yaml.ScalarNode):
		v.wrongType("text", "write one value, in quotes if it starts with [ or {")
	case v.node.ShortTag() == "!!null":
		v.wrongType("text", "give it a value or remove the key")
	case !strings.HasPrefix(v.node.ShortTag(), "!!"):
		v.fail("%s is read as a YAML tag; put the value in quotes", v.node.Tag)
	case strings.TrimSpace(v.node.Value) == "":
		v.fail("is empty; give it a value or remove the key")
	case strings.ContainsRune(v.node.Value, 0):
		v.fail("holds a NUL character, which Postgres cannot store; remove it")
	default:
		return v.node.Value, true
	}
	return "", false
}

func (v value) boolean(fallback bool) bool {
	if !v.present() {
		return fallback
	}
	if v.is(yaml.ScalarNode) && v.node.ShortTag() == "!!bool" {
		return strings.EqualFold(v.node.Value, "true")
	}
	v.wrongType("true or false", "write one of them, without quotes")
	return fallback
}

func (v value) integer(low, high, fallback int) int {
	if !v.present() {
		return fallback
	}
	n, err := strconv.Atoi(v.node.Value)
	if err != nil || n < low || n > high {
		v.wrongType("a whole number", fmt.Sprintf("write one from %d to %d", low, high))
		return fallback
	}
	return n
}

// choice reads one of a fixed set of words. It returns "" for any other.
func choice[T ~string](v value, fallback T, options ...T) T {
	if !v.present() {
		return fallback
	}
	word, ok := v.text()
	if !ok {
		return ""
	}
	if !slices.Contains(options, T(word)) {
		v.fail("unknown value %q; %s", word, words.Suggest(word, options))
		return ""
	}
	return T(word)
}

// list reads a sequence; anything else stands for a list of one.
func (v value) list() []value {
	if !v.present() {
		return nil
	}
	if !v.is(yaml.SequenceNode) {
		return []value{v}
	}
	items := make([]value, len(v.node.Content))
	for i, node := range v.node.Content {
		items[i] = v.child(v.name, node, node)
		items[i].path = fmt.Sprintf("%s[%d]", v.path, i)
	}
	return items
}

// filledList is list for a key that makes no sense empty.
func (v value) filledList() []value {
	items := v.list()
	if v.present() && len(items) == 0 {
		v.fail("is an empty list; give it an item")
	}
	return items
}

// entries reads a mapping whose keys the user chooses, in the file's order.
func (v value) entries() []value {
	if !v.present() {
		return nil
	}
	if !v.is(yaml.MappingNode) {
		v.wrongType("a mapping", "write `name: value` pairs, indented or in {braces}")
		return nil
	}
	var entries []value
	for _, pair := range v.pairs(v.node) {
		entries = append(entries, v.child(pair.name, pair.key, pair.node))
	}
	return entries
}

// filledEntries is entries for a key that makes no sense empty.
func (v value) filledEntries() []value {
	if v.is(yaml.MappingNode) && len(v.node.Content) == 0 {
		v.fail("is empty; give it an entry")
	}
	return v.entries()
}
