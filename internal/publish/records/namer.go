package records

import (
	"slices"

	"github.com/pgjoin/pgjoin/internal/model/decode"
	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// TypeName is the member or the column that names the event in a file of mixed events.
const TypeName = "type"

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
		if path != "" && path != TypeName && !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
	}
	for _, declared := range def.Events {
		r.declared[declared.Name] = true
	}
	for _, path := range append(paths, TypeName) {
		r.names = append(r.names, decode.NewNameReader(path))
	}
	return r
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
