package input

import (
	"bytes"

	"github.com/pgjoin/pgjoin/internal/publish/records"
)

// jsonLines passes each line on unchanged. Checking it is the decoder's job.
type jsonLines struct {
	lines *lineReader
	event string
	namer *records.Namer
}

func (r *jsonLines) next() (records.Record, error) {
	l, err := r.lines.nextFilled()
	if err != nil {
		return records.Record{}, err
	}
	return r.record(l), nil
}

func (r *jsonLines) record(l line) records.Record {
	// Files that were joined end to end keep their byte-order marks.
	body := bytes.TrimPrefix(l.text(), []byte(byteOrderMark))
	record := records.Record{Place: records.Place{Line: l.number}, Event: r.event, Body: body}
	if l.overlong {
		return record.Shortened(r.lines.limit)
	}
	if record.Event == "" {
		record.Event = r.namer.Name(record.Body)
	}
	return record
}
