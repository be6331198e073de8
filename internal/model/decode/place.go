package decode

import (
	"strings"

	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// origin is what fields are read from.
type origin struct {
	// A `from` is looked up in these trees. Without an envelope they are one.
	row, message *member
	// columns is set where the fields are a table's.
	columns translator
	// outside gathers the values that are not in the body.
	outside *[]*outside
}

// translator gives the value of a column, which is not null, as a field should read it.
type translator interface {
	translate(f *field, column string, v value) (value, error)
}

// place is where one `from` is found.
type place struct {
	// literal is the row's member of exactly that name. It wins, since a column heading may hold dots.
	literal *member
	// steps are the members along the dotted path, if it is one.
	steps []*member
	// column is the first of those, if the path starts in the row.
	column *member
}

func (r origin) place(from string) place {
	p := place{literal: r.row.child(from)}
	if !strings.Contains(from, ".") {
		return p
	}
	m := r.row
	rest, isOuter := strings.CutPrefix(from, definition.EnvelopePrefix)
	if isOuter {
		m, from = r.message, rest
	}
	for name := range strings.SplitSeq(from, ".") {
		m = m.child(name)
		p.steps = append(p.steps, m)
	}
	if !isOuter {
		p.column = p.steps[0]
	}
	return p
}

// value is null, not absent, where the path runs into a null.
func (p *place) value() value {
	v := p.literal.value
	if v.kind != absent {
		return v
	}
	for _, step := range p.steps {
		if v = step.value; v.kind == null {
			break
		}
	}
	return v
}
