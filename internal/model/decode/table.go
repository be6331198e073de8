package decode

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// Table decodes the changes of a table for one join. It is for one goroutine.
type Table struct {
	scanner scanner
	row     member
	reader  *eventReader
}

// NewTable prepares a decoder for one of spec's lanes that reads a mirror.
func NewTable(spec catalog.Spec, lane catalog.Lane) (t *Table, err error) {
	t, input := new(Table), spec.Inputs[lane.Inputs[0]]
	// A mirror has each column under its field's name, and no text of it means null.
	input.Event.NullValues, input.Event.Fields = []string{}, nil
	for _, f := range spec.Inputs[lane.Inputs[0]].Event.Fields {
		input.Event.Fields = append(input.Event.Fields, definition.Field{Name: f.Name, Type: f.Type, Timezone: f.Timezone})
	}
	if t.reader, err = newEventReader(lane.Inputs[0], input, origin{row: &t.row, columns: tableColumns{}}); err != nil {
		return nil, fmt.Errorf("table %s: %w", input.Event.Table, err)
	}
	t.reader.ofQuery = spec.Query != nil
	return t, nil
}

// Change takes a row as it was and as it is. Either may be nil. If the new row is rejected, the old one is still vacated.
func (t *Table) Change(before, after []byte) Result {
	var old *catalog.Event
	if before != nil {
		// A row that was rejected was never stored.
		if was := t.read(before, true); was.Rejection == nil {
			old = &was.Event
		}
	}
	switch {
	case after != nil:
		result := t.read(after, false)
		if result.Vacated = old; old != nil && result.Rejection == nil {
			result.Vacated = t.reader.vacated(*old, result.Event)
		}
		return result
	case old != nil:
		return Result{Event: *old}
	}
	return Result{Ignored: true}
}

func (t *Table) read(row []byte, isDelete bool) (result Result) {
	if len(row) > maxMessageBytes {
		return invalid(t.reader.name, fmt.Sprintf("the row's fields have %d bytes; the limit is %d", len(row), maxMessageBytes))
	}
	if err := t.scanner.scanObject(row, &t.row); err != nil {
		return invalid(t.reader.name, err.Error())
	}
	result.Event.Delete = isDelete
	problem := t.reader.readFields("")
	if !problem.found() {
		problem = t.reader.build(&result.Event)
	}
	if problem.found() {
		return t.reader.reject(problem)
	}
	return result
}

// tableColumns reads what pgjoin._mirror_columns makes of a value.
type tableColumns struct{}

var errTableNaN = errors.New("is not a number, which a join cannot hold")

func (tableColumns) translate(f *field, _ string, v value) (value, error) {
	switch {
	case f.typ == definition.JSONB:
		text, err := v.text(new([]byte))
		return value{composite, text}, err
	case f.typ == definition.Double && bytes.Equal(v.raw, []byte(`"NaN"`)):
		return v, errTableNaN
	}
	return v, nil
}
