package input

import (
	"bytes"
	"slices"

	"github.com/pgjoin/pgjoin/internal/model/decode"
	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// typeName is the member or the column that names the event in a file of mixed events.
const typeName = "type"

// jsonLines passes each line on unchanged. Checking it is the decoder's job.
type jsonLines struct {
	lines *lineReader
	event string
	namer *Namer
}

// Namer finds the event that a JSON object names.
type Namer struct {
	// names has a reader for each place where a body may name its event.
	names    []*decode.NameReader
	declared map[string]bool
}

// NewNamer looks where the definition's sources do, and then at the member "type".
func NewNamer(def *definition.File) *Namer {
	r := &Namer{declared: map[string]bool{}}
	var paths []string
	for _, source := range def.Sources {
		path := source.Naming().Path
		if path != "" && path != typeName && !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
	}
	for _, declared := range def.Events {
		r.declared[declared.Name] = true
	}
	for _, path := range append(paths, typeName) {
		r.names = append(r.names, decode.NewNameReader(path))
	}
	return r
}

func (r *jsonLines) next() (Record, error) {
	l, err := r.lines.nextFilled()
	if err != nil {
		return Record{}, err
	}
	return r.record(l), nil
}

func (r *jsonLines) record(l line) Record {
	// Files that were joined end to end keep their byte-order marks.
	body := bytes.TrimPrefix(l.text(), []byte(byteOrderMark))
	record := Record{Place: Place{Line: l.number}, Event: r.event, Body: body}
	if l.overlong {
		return record.Shortened(r.lines.limit)
	}
	if record.Event == "" {
		record.Event = r.namer.Name(record.Body)
	}
	return record
}

// Name prefers a declared event's name to any other that the body gives.
func (r *Namer) Name(body []byte) (found string) {
	for _, reader := range r.names {
		name := reader.Name(body)
		if r.declared[name] {
			return name
		}
		if found == "" {
			found = name
		}
	}
	return found
}
