package publish

import (
	"context"
	"fmt"
	"maps"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/decode"
	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// TableWriter takes the rows of the events that are tables.
type TableWriter interface {
	Write(ctx context.Context, event definition.Event, row catalog.Event) error
	Flush(ctx context.Context) error
}

// table reads a table's rows from a file, by the rules for messages.
type table struct {
	event   definition.Event
	decoder *decode.Decoder
}

// tablesOf gives those of a definition, which may be nil, by their events' names.
func tablesOf(def *definition.File) (map[string]*table, error) {
	tables := map[string]*table{}
	for i := 0; def != nil && i < len(def.Events); i++ {
		event := def.Events[i]
		if !event.IsTable() {
			continue
		}
		spec := catalog.Spec{
			Sources: []definition.Source{{Events: []string{event.Name}}},
			Inputs:  []catalog.Input{{Event: event, Routes: []catalog.Route{{Key: event.ID}}}},
		}
		decoder, err := decode.New(spec, catalog.Lane{Inputs: []int{0}})
		if err != nil {
			return nil, err
		}
		tables[event.Name] = &table{event, decoder}
	}
	return tables, nil
}

// read gives a record its row, or else its problem.
func (t *table) read(r *routed) {
	header := map[string][]string{decode.EventHeader: {t.event.Name}}
	maps.Copy(header, r.record.Header)
	result := t.decoder.Decode(catalog.Message{Header: header, Body: r.record.Body})
	if r.table, r.row = t, result.Event; result.Rejection != nil {
		r.problems = []Problem{{Place: r.record.Place, Rejection: *result.Rejection}}
	}
}

func (p *publisher) writeRow(ctx context.Context, r routed) (err error) {
	switch {
	case p.opts.Tables == nil:
		err = fmt.Errorf("%s is the table %s, whose rows are not published: write them with SQL", r.table.event.Name, r.table.event.Table)
	case r.problems == nil:
		err = p.opts.Tables.Write(ctx, r.table.event, r.row)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", r.record.Place, err)
	}
	p.progress.Sent++
	return nil
}
