package decode

import "strings"

// member is a node in the tree of JSON members that are wanted from a body. A scan leaves each one's value in it.
type member struct {
	name     string
	children []*member
	value    value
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
