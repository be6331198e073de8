package decode

import (
	"bytes"
	"strings"
)

// member is a node in the tree of JSON members that are wanted from a body. A scan leaves each one's value in it.
type member struct {
	name     string
	children []*member
	value    value
	// text holds the content of a string that the children are in.
	text []byte
}

// child returns the member of that name, adding it if need be.
func (m *member) child(name string) *member {
	child := m.find([]byte(name))
	if child == nil {
		child = &member{name: name}
		m.children = append(m.children, child)
	}
	return child
}

// path is child for a dotted path.
func (m *member) path(dotted string) *member {
	for name := range strings.SplitSeq(dotted, ".") {
		m = m.child(name)
	}
	return m
}

// find is linear: events have few fields, and most names already differ in length.
func (m *member) find(name []byte) *member {
	for _, child := range m.children {
		if child.name == string(name) {
			return child
		}
	}
	return nil
}

func (m *member) clear() {
	m.value.kind = absent
	for _, child := range m.children {
		child.clear()
	}
}

// lookInside fills the children from a string that holds a JSON object or array.
func (m *member) lookInside() {
	whole := m.value
	text, err := whole.text(&m.text)
	if text = bytes.TrimSpace(text); err == nil && len(text) > 0 && (text[0] == '{' || text[0] == '[') {
		if new(scanner).scanValue(text, m) != nil {
			m.clear()
		}
		m.value = whole
	}
}
