package input

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/pgjoin/pgjoin/internal/model/decode"
	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/internal/publish/records"
)

// table is a file of rows that can be read more than once. A row without a fault has a cell for each heading.
type table interface {
	rewind() error
	next() (row, error)
}

// shape is what is known of a table before its rows are read.
type shape struct {
	headings headings
	// nested counts the last headings, which are paths into the others and are sent only when a field names them.
	nested int
	// commas says that commas separate the cells.
	commas bool
	// delimited text may have faults of layout that only a whole pass finds.
	delimited bool
	// typed marks the columns that never hold text. It is nil in CSV.
	typed []bool
}

// tableRecords turns each row into a JSON object.
type tableRecords struct {
	table table
	shape
	opts  Options
	event string
	// typeColumn is -1 unless the events are mixed.
	typeColumn int
	// plans has the declared events met so far, in that order. verbatim serves all others.
	plans    []*plan
	verbatim *plan
	body     []byte
}

func newTableRecords(t table, s shape, f *file, opts Options) (_ *tableRecords, err error) {
	r := &tableRecords{table: t, shape: s, opts: opts, event: f.event, typeColumn: -1, verbatim: &plan{}}
	r.verbatim.addOthers(s)
	if f.event == "" {
		r.typeColumn, err = s.headings.typeColumn(f, opts.Definition)
	} else {
		_, err = r.planFor(f.event)
	}
	if err != nil {
		return nil, err
	}
	if len(opts.Definition.Events) == 0 {
		seen := map[string]bool{}
		for _, heading := range s.headings {
			if heading != "" && seen[heading] {
				return nil, errTwice(heading)
			}
			seen[heading] = true
		}
	}
	if s.delimited || f.event == "" || slices.ContainsFunc(r.plans, (*plan).needsSurvey) {
		if err := r.survey(); err != nil {
			return nil, err
		}
	}
	return r, t.rewind()
}

// planFor plans an event when it is first met, so a mixed file needs columns only for the events that it holds.
func (r *tableRecords) planFor(event string) (*plan, error) {
	for _, p := range r.plans {
		if p.event == event {
			return p, nil
		}
	}
	def := r.opts.Definition
	i := slices.IndexFunc(def.Events, func(e definition.Event) bool { return e.Name == event })
	if i < 0 {
		return r.verbatim, nil
	}
	p, err := newPlan(def.Events[i], r.shape, r.opts)
	if err != nil {
		return nil, err
	}
	r.plans = append(r.plans, p)
	return p, nil
}

func (r *tableRecords) eventOf(row row) string {
	if r.typeColumn < 0 {
		return r.event
	}
	return string(bytes.TrimSpace(row.cells[r.typeColumn]))
}

// survey is the first pass, which settles how each column spells its dates and numbers.
func (r *tableRecords) survey() error {
	if err := r.table.rewind(); err != nil {
		return err
	}
	for {
		row, err := r.table.next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return err
		}
		if row.overlong || row.fault != "" {
			continue
		}
		p, err := r.planFor(r.eventOf(row))
		if err != nil {
			return err
		}
		p.observe(row)
	}
	for _, p := range r.plans {
		if err := p.settle(); err != nil {
			return err
		}
	}
	return nil
}

func (r *tableRecords) next() (records.Record, error) {
	row, err := r.table.next()
	if err != nil {
		return records.Record{}, err
	}
	record := records.Record{Place: records.Place{Line: row.line}, Event: r.event, Body: row.raw}
	switch {
	case row.overlong:
		return record.Shortened(r.opts.MaxBytes), nil
	case row.fault != "":
		return record.Failed(row.fault), nil
	}
	record.Event = r.eventOf(row)
	p, err := r.planFor(record.Event)
	if err != nil {
		return records.Record{}, err
	}
	var fault error
	r.body, fault = p.appendObject(r.body[:0], row)
	if len(r.body) > r.opts.MaxBytes {
		if record.Body == nil {
			record.Body = r.body
		}
		return record.Shortened(r.opts.MaxBytes), nil
	}
	record.Body = slices.Clone(r.body)
	if fault != nil {
		return record.Failed(fault.Error()), nil
	}
	if p.enveloped {
		record.Header = map[string][]string{decode.EventHeader: {record.Event}}
	}
	if keys := p.rewrittenDates(); keys != nil {
		if record.Header == nil {
			record.Header = map[string][]string{}
		}
		record.Header[decode.ISOHeader] = []string{decode.ISOKeys(keys)}
	}
	return record, nil
}

func (r *tableRecords) markOverrides() bool {
	return slices.ContainsFunc(r.plans, func(p *plan) bool {
		return slices.ContainsFunc(p.members, func(m member) bool {
			column, isNumber := m.spelling.(*numberColumn)
			return isNumber && column.overridden
		})
	})
}

// appendString keeps bytes that are not UTF-8, so that the decoder rejects them; encoding/json would silently
// put U+FFFD in their place.
func appendString(dst, text []byte) []byte {
	dst = append(dst, '"')
	for _, c := range text {
		switch {
		case c == '"' || c == '\\':
			dst = append(dst, '\\', c)
		case c < ' ':
			dst = fmt.Appendf(dst, `\u%04x`, c)
		default:
			dst = append(dst, c)
		}
	}
	return append(dst, '"')
}
