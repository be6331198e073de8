package input

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/pgjoin/pgjoin/internal/model/decode"
	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// spelling is how one column writes its values. All are observed, then it is settled, then they are normalised.
type spelling interface {
	observe(value string, line int)
	settle() error
	// normalise returns a value that it does not know unchanged, for the decoder to check.
	normalise(value string) (string, error)
}

// sighting is the first value of some kind in a column.
type sighting struct {
	value string
	line  int
}

func (s *sighting) note(value string, line int) {
	if !s.seen() {
		*s = sighting{value, line}
	}
}

func (s sighting) seen() bool { return s.line > 0 }

func (s sighting) String() string { return fmt.Sprintf("%.60q on line %d", s.value, s.line) }

// plan says how a row becomes one event's body.
type plan struct {
	event   string
	members []member
	// enveloped says that the source takes a bare row only if a header names its event.
	enveloped bool
	scratch   []byte
}

// member is a key of the body, and the column that fills it.
type member struct {
	key, heading string
	// label is the key as `"key":`.
	label  []byte
	column int
	// field is zero for a column that no field reads.
	field     definition.Field
	nullTexts []string
	spelling  spelling
	// twin is an earlier member with the same key, which is sent in this one's place.
	twin *member
	// rewritten says that the spelling changed the cell of the row at hand.
	rewritten bool
}

func newPlan(event definition.Event, s shape, opts Options) (*plan, error) {
	envelope := opts.Definition.SourceOf(event).Envelope
	p := &plan{event: event.Name, enveloped: envelope != "" && envelope != definition.Plain}
	var missing []string
	for _, field := range event.Fields {
		for _, key := range field.Paths() {
			column, err := s.headings.find(key)
			if err != nil {
				return nil, err
			}
			if column < 0 {
				missing = append(missing, key)
				continue
			}
			m := newMember(key, column, s)
			m.field, m.nullTexts = field, event.NullValues
			if s.typed == nil || !s.typed[column] {
				m.spelling = spellingOf(field, slices.Contains(event.ID, field.Name), s, opts)
			}
			if i := slices.IndexFunc(p.members, func(other member) bool { return other.key == key }); i >= 0 {
				twin := p.members[i]
				m.twin = &twin
			}
			p.members = append(p.members, m)
		}
	}
	if len(missing) > 0 {
		return nil, fmt.Errorf("event %s has no column for %s; %s", event.Name, strings.Join(missing, ", "), s.headings)
	}
	p.addOthers(s)
	return p, nil
}

func newMember(key string, column int, s shape) member {
	return member{key: key, heading: s.headings[column], label: append(appendString(nil, []byte(key)), ':'), column: column}
}

func spellingOf(field definition.Field, isID bool, s shape, opts Options) spelling {
	// A spreadsheet writes its day numbers with the decimal mark of its other numbers.
	switch isSerial := slices.Contains(field.Formats, definition.Excel); {
	case len(field.Formats) > 0 && !isSerial:
	case !isSerial && (field.Type == definition.Timestamptz || field.Type == definition.Date):
		return &dateColumn{}
	case isSerial, field.Type == definition.Bigint, field.Type == definition.Numeric, field.Type == definition.Double:
		whole := field.Type == definition.Bigint
		column := &numberColumn{commas: s.commas, whole: whole, exact: whole || isID}
		if opts.DecimalMark != "" {
			column.mark = opts.DecimalMark[0]
		}
		return column
	}
	return nil
}

// addOthers adds the columns that no field reads, so that a field declared later finds them in the stream.
func (p *plan) addOthers(s shape) {
	keys, columns := map[string]bool{"": true}, map[int]bool{}
	for _, m := range p.members {
		keys[m.key], columns[m.column] = true, true
	}
	for column, heading := range s.headings[:len(s.headings)-s.nested] {
		if !keys[heading] && !columns[column] {
			keys[heading] = true
			p.members = append(p.members, newMember(heading, column, s))
		}
	}
	slices.SortStableFunc(p.members, func(a, b member) int { return a.column - b.column })
}

func (p *plan) needsSurvey() bool {
	return slices.ContainsFunc(p.members, func(m member) bool { return m.spelling != nil })
}

func (p *plan) observe(r row) {
	for i := range p.members {
		m := &p.members[i]
		if value, ok := m.spelt(r); ok {
			m.spelling.observe(value, r.line)
		}
	}
}

func (p *plan) settle() error {
	for _, m := range p.members {
		if m.spelling == nil {
			continue
		}
		if err := m.spelling.settle(); err != nil {
			return fmt.Errorf("column %q (field %s.%s): %w", m.heading, p.event, m.field.Name, err)
		}
	}
	return nil
}

// appendObject writes the whole body even if a cell has a fault, so that the dead letter shows the row.
func (p *plan) appendObject(dst []byte, r row) (_ []byte, fault error) {
	dst = append(dst, '{')
	for i := range p.members {
		m := &p.members[i]
		var err error
		if m.twin != nil {
			err = p.checkTwin(m, r)
		} else {
			if i > 0 {
				dst = append(dst, ',')
			}
			dst, err = m.appendValue(append(dst, m.label...), r)
		}
		if err != nil && fault == nil {
			fault = fmt.Errorf("column %q: %w", m.heading, err)
		}
	}
	return append(dst, '}'), fault
}

// rewrittenDates lists the keys of the last object whose dates are no longer as the file wrote them.
func (p *plan) rewrittenDates() (keys []string) {
	for i := range p.members {
		m := &p.members[i]
		if _, isDate := m.spelling.(*dateColumn); isDate && m.rewritten {
			keys = append(keys, m.key)
		}
	}
	return keys
}

// checkTwin refuses a cell that two fields would need in different forms, since one key holds only one.
func (p *plan) checkTwin(m *member, r row) (err error) {
	p.scratch, _ = m.twin.appendValue(p.scratch[:0], r) // The twin reports its own fault.
	n := len(p.scratch)
	if p.scratch, err = m.appendValue(p.scratch, r); err != nil || bytes.Equal(p.scratch[:n], p.scratch[n:]) {
		return err
	}
	return fmt.Errorf("the fields %s and %s need the value in different forms; give each a column of its own",
		m.twin.field.Name, m.field.Name)
}

// cell returns the member's text, without the ="007" that keeps a spreadsheet from taking it for a number.
func (m *member) cell(r row) []byte {
	cell := r.cells[m.column]
	if m.field.StripNUL {
		cell = bytes.ReplaceAll(cell, []byte{0}, nil)
	}
	if n := len(cell); r.typed == nil && n > 3 && cell[0] == '=' && cell[1] == '"' && bytes.IndexByte(cell[2:], '"') == n-3 {
		return cell[2 : n-1]
	}
	return cell
}

// spelt returns the cell if it is a value for the member's spelling.
func (m *member) spelt(r row) (string, bool) {
	if m.spelling == nil || r.typed != nil && r.typed[m.column] {
		return "", false
	}
	value := string(bytes.TrimSpace(m.cell(r)))
	return value, value != "" && !slices.Contains(m.nullTexts, value)
}

func (m *member) appendValue(dst []byte, r row) ([]byte, error) {
	cell := m.cell(r)
	m.rewritten = false
	if value, ok := m.spelt(r); ok {
		normal, err := m.spelling.normalise(value)
		m.rewritten = normal != value
		return appendString(dst, []byte(normal)), err
	}
	isText := m.field.Type == definition.Text
	switch {
	case r.typed != nil && r.typed[m.column], m.field.Type == definition.JSONB && isJSON(cell):
		return append(dst, cell...), nil
	case r.typed != nil:
	case len(cell) == 0 && (!isText || m.nullTexts == nil):
		return append(dst, "null"...), nil
	case isText && bytes.IndexByte(cell, '+') > 0:
		return appendString(dst, cell), checkUnrounded(string(bytes.TrimSpace(cell)))
	}
	return appendString(dst, cell), nil
}

// isJSON also admits an object or an array that holds a bare NaN or infinity.
func isJSON(cell []byte) bool {
	return json.Valid(cell) || bytes.ContainsAny(cell, "{[") && json.Valid(decode.MaskNonFinite(cell))
}
