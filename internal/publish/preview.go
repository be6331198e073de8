package publish

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/decode"
	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/procedures"
)

// EntriesOf gives the joins of a definition, which may be nil, as the catalog will list them.
func EntriesOf(def *definition.File) (joins []procedures.Entry) {
	if def != nil {
		for _, join := range def.Joins {
			joins = append(joins, procedures.Entry{Name: join.Name, Spec: procedures.Spec(join)})
		}
	}
	return joins
}

// readers decode a source's messages as its joins will. There is always at least one.
type readers []reader

type reader struct {
	// join is empty if none reads the source.
	join    string
	inputs  []catalog.Input
	decoder *decode.Decoder
}

// preview is what the joins make of a message.
type preview struct {
	// problems has one for each join that rejects the message.
	problems []Problem
	// key is encoded as for choosing a partition. It is nil unless a join takes the message.
	key []byte
	// by is the join that found a key, perhaps in a message that it rejects, and result what it found.
	by     *reader
	result decode.Result
}

// token spells the key for a subject.
func (v preview) token() string {
	switch {
	case v.by == nil:
		return filler
	case v.result.Rejection != nil:
		return keyToken(v.result.Rejection.Key)
	}
	return keyToken(decode.EventKey(v.by.inputs[v.result.Event.Input], v.result.Event))
}

func newReaders(source definition.Source, joins []procedures.Entry) (readers, error) {
	// A file and the catalog list joins in different orders. A successor comes after the join that it will replace.
	joins = slices.Clone(joins)
	slices.SortFunc(joins, func(a, b procedures.Entry) int {
		live := func(j procedures.Entry) string { return strings.TrimSuffix(j.Name, procedures.NextSuffix) }
		return cmp.Or(source.CompareJoins(live(a), live(b)), cmp.Compare(a.Name, b.Name))
	})
	var all readers
	for _, join := range joins {
		spec := join.Spec
		// The lanes of one source all decode alike.
		i := slices.IndexFunc(spec.Lanes, func(lane catalog.Lane) bool { return lane.Source == source.Name })
		if i < 0 {
			continue
		}
		decoder, err := decode.New(spec, spec.Lanes[i])
		if err != nil {
			return nil, fmt.Errorf("join %s: %w", join.Name, err)
		}
		all = append(all, reader{join.Name, spec.Inputs, decoder})
	}
	if len(all) > 0 {
		return all, nil
	}

	// A decoder that knows no event still finds what any join would reject: a message that is no JSON object.
	anyEvent := catalog.Spec{Sources: []definition.Source{{Name: source.Name, IgnoreUnknown: true}}}
	decoder, err := decode.New(anyEvent, catalog.Lane{Source: source.Name})
	return readers{{decoder: decoder}}, err
}

// joined reports whether a join reads the source.
func (all readers) joined() bool { return all[0].join != "" }

// preview takes the key of the first join that finds one. A join without a key has no say: it would put every event in
// one lane.
func (all readers) preview(msg *nats.Msg, place Place) (v preview) {
	for i, j := range all {
		result := j.decode(catalog.Message{Subject: msg.Subject, Header: msg.Header, Body: msg.Data, StoredAt: time.Now()})
		key := result.Event.Keys[0]
		if key == nil {
			key = result.Event.Keys[1]
		}
		keyed := len(key) > 0
		if keyed && v.key == nil {
			v.key = key
		}
		if r := result.Rejection; r != nil {
			keyed = len(r.Key) > len("{}")
			v.problems = append(v.problems, Problem{Place: place, Join: j.join, Rejection: *r})
		}
		if keyed && v.by == nil {
			v.by, v.result = &all[i], result
		}
	}
	return v
}

// decode gives, of a message that holds several events, the first that is rejected, or else the last.
func (r reader) decode(msg catalog.Message) (result decode.Result) {
	elements := r.decoder.Elements(msg)
	for i := 0; i < len(elements) && result.Rejection == nil; i++ {
		result = r.decoder.Decode(elements[i])
	}
	return result
}
