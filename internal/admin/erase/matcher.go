package erase

import (
	"bytes"
	"context"
	"slices"

	"github.com/pgjoin/pgjoin/internal/conn"
	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/decode"
	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/procedures"
)

// finding is what a join makes of a message.
type finding int

const (
	// unread is a message that the join ignores, or rejects with no sign of the value.
	unread finding = iota
	// suspect is one that it rejects, and that mentions the value.
	suspect
	// theirs has the value, or is a version of a row that has. others is any other event.
	theirs
	others
)

// matcher tells which of a lane's events are to be erased.
type matcher struct {
	mention
	join    *procedures.Join
	source  definition.Source
	decoder *decode.Decoder
	// wanted has, for each input, the value as a key, by the name of each field that goes by the erased name.
	wanted []map[string][]byte
	rows   map[rowName]bool
}

// rowName has no key where the id alone names a row.
type rowName struct {
	input   int
	key, id string
}

func (m *matcher) nameOf(input int, key, id []byte) rowName {
	if m.join.Spec.Inputs[input].PrimaryKey {
		key = nil
	}
	return rowName{input, string(key), string(id)}
}

func (e *erasure) newMatcher(ctx context.Context, join *procedures.Join, lane catalog.Lane, rows []procedures.StoredRow) (m *matcher, err error) {
	spec := join.Spec
	spec.Inputs = slices.Clone(spec.Inputs)
	m = &matcher{mention: e.mention, join: join, source: spec.SourceOf(lane), rows: map[rowName]bool{}}
	for _, row := range rows {
		m.rows[m.nameOf(row.Input, row.Key, row.ID)] = true
	}
	for i, input := range spec.Inputs {
		spec.Inputs[i].Unused = nil
		m.wanted = append(m.wanted, map[string][]byte{})
		for _, f := range input.Event.Fields {
			if slices.Contains(lane.Inputs, i) && f.Type != definition.JSONB && spec.IsNamed(i, f.Name, e.Field) {
				if m.wanted[i][f.Name], err = e.keyOf(ctx, f.Type); err != nil {
					return nil, err
				}
			}
		}
	}
	m.decoder, err = decode.New(spec, lane)
	return m, err
}

// keyOf has Postgres read the value, as it does for the stored rows. It gives nil if the type has no such value.
func (e *erasure) keyOf(ctx context.Context, t definition.Type) ([]byte, error) {
	constant, err := conn.Value[*string](ctx, e.Pool, "SELECT pgjoin._constant($1, $2)", e.Value, t.SQL())
	if constant == nil {
		return nil, err
	}
	return conn.Value[[]byte](ctx, e.Pool, "SELECT pgjoin._key($1::text::"+t.SQL()+")", e.Value)
}

// findings has one for each event of a message.
func (m *matcher) findings(msg catalog.Message) (all []finding) {
	for _, element := range m.decoder.Elements(msg) {
		switch result := m.decoder.Decode(element); {
		case result.Rejection != nil && (m.isIn(element.Body) || m.isInSubject(element.Subject)):
			all = append(all, suspect)
		case result.Rejection != nil || result.Ignored:
			all = append(all, unread)
		case m.hasValue(result.Event) || m.isOfErasedRow(result.Event):
			all = append(all, theirs)
		default:
			all = append(all, others)
		}
	}
	return all
}

func (m *matcher) hasValue(event catalog.Event) bool {
	for name, key := range m.wanted[event.Input] {
		if event.Fields != nil && bytes.Equal(decode.FieldKey(m.join.Spec.Inputs[event.Input], event, name), key) {
			return true
		}
	}
	return false
}

// isOfErasedRow finds the versions that lack the value, which a rebuild would otherwise make the row's last.
func (m *matcher) isOfErasedRow(event catalog.Event) bool {
	if len(m.rows) == 0 || event.Fields == nil {
		return false
	}
	id, named := decode.RowID(m.join.Spec.Inputs[event.Input], event)
	return named && slices.ContainsFunc(event.Keys[:], func(key []byte) bool {
		return key != nil && m.rows[m.nameOf(event.Input, m.join.StoredKey(key), procedures.StoredID(id))]
	})
}
