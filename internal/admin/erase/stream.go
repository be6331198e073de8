package erase

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/conn"
	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/decode"
	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/internal/term"
	"github.com/pgjoin/pgjoin/procedures"
)

// messages are those of a stream that have the value, by their sequence. One is true if all its events have it.
type messages map[uint64]bool

// findMessages gives those that can be deleted, by the name of their stream.
func (e *erasure) findMessages(ctx context.Context) (map[string][]uint64, error) {
	found := map[string]messages{}
	for _, join := range e.joins {
		for _, lane := range join.Spec.Lanes {
			source := join.Spec.SourceOf(lane)
			if e.JetStream == nil || lane.Source == "" || source.IsBucket() {
				continue
			}
			if found[source.Stream] == nil {
				found[source.Stream] = messages{}
			}
			e.state.Store(new("reading stream " + source.Stream + " for " + join.Name))
			if err := e.scan(ctx, join, lane, found[source.Stream]); err != nil {
				return nil, fmt.Errorf("read stream %s: %w", source.Stream, err)
			}
		}
	}
	whole := map[string][]uint64{}
	for _, stream := range slices.Sorted(maps.Keys(found)) {
		var shared []uint64
		for _, seq := range slices.Sorted(maps.Keys(found[stream])) {
			if found[stream][seq] {
				whole[stream] = append(whole[stream], seq)
			} else {
				shared = append(shared, seq)
			}
		}
		e.report.count("stream "+stream, "messages").Rows = int64(len(whole[stream]))
		if shared != nil {
			e.report.remains("stream %s keeps the value in %s that also hold other events: %.200s", stream, term.Count(int64(len(shared)), "message"), fmt.Sprint(shared))
		}
	}
	return whole, nil
}

// scan reads a lane's messages as its join does.
func (e *erasure) scan(ctx context.Context, join *procedures.Join, lane catalog.Lane, found messages) error {
	m, err := e.newMatcher(ctx, join.Spec, lane)
	if err != nil {
		return err
	}
	source := join.Spec.SourceOf(lane)
	stream, err := e.JetStream.Stream(ctx, source.Stream)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	picked, err := conn.FindLane(ctx, stream, source, lane)
	if err != nil {
		return err
	}
	scan, err := conn.OpenScan(ctx, e.JetStream, stream, picked, 0)
	if err != nil {
		return err
	}
	defer scan.Close(ctx)
	return scan.ReadTo(ctx, stream.CachedInfo().State.LastSeq, func(msg catalog.Message) error {
		if elements := m.decoder.Elements(msg); slices.ContainsFunc(elements, m.matches) {
			found[msg.Seq] = found[msg.Seq] || !slices.ContainsFunc(elements, func(element catalog.Message) bool { return !m.matches(element) })
		}
		return nil
	})
}

// matcher tells which of a lane's events have the value.
type matcher struct {
	value   string
	spec    catalog.Spec
	decoder *decode.Decoder
	// wanted has, for each input, the value as a key, by the name of each field that goes by the erased name.
	wanted []map[string][]byte
}

func (e *erasure) newMatcher(ctx context.Context, spec catalog.Spec, lane catalog.Lane) (m *matcher, err error) {
	spec.Inputs = slices.Clone(spec.Inputs)
	m = &matcher{value: e.Value, spec: spec}
	for i, input := range spec.Inputs {
		spec.Inputs[i].Unused = nil
		m.wanted = append(m.wanted, map[string][]byte{})
		for _, f := range input.Event.Fields {
			if slices.Contains(lane.Inputs, i) && spec.IsNamed(i, f.Name, e.Field) {
				if m.wanted[i][f.Name], err = e.keyOf(ctx, f.Type); err != nil {
					return nil, err
				}
			}
		}
	}
	m.decoder, err = decode.New(spec, lane)
	return m, err
}

// keyOf has Postgres read the value, as it does for the stored rows. It gives nil if no key of the type has that value.
func (e *erasure) keyOf(ctx context.Context, t definition.Type) ([]byte, error) {
	constant, err := conn.Value[*string](ctx, e.Pool, "SELECT pgjoin._constant($1, $2)", e.Value, t.SQL())
	if constant == nil || t == definition.JSONB {
		return nil, err
	}
	return conn.Value[[]byte](ctx, e.Pool, "SELECT pgjoin._key($1::text::"+t.SQL()+")", e.Value)
}

// matches takes a message that the join rejects as it does a dead letter.
func (m *matcher) matches(msg catalog.Message) bool {
	result := m.decoder.Decode(msg)
	if result.Rejection != nil {
		return contains(msg.Body, m.value) || contains([]byte(msg.Subject), m.value)
	}
	if result.Ignored || result.Event.Fields == nil {
		return false
	}
	input := m.spec.Inputs[result.Event.Input]
	for name, key := range m.wanted[result.Event.Input] {
		f, _ := input.Event.Field(name)
		if bytes.Equal(decode.FieldKey(input, result.Event, name), key) ||
			f.Type == definition.JSONB && contains(bytes.TrimPrefix(decode.FieldValue(input, result.Event, name), []byte{1}), m.value) {
			return true
		}
	}
	return false
}

// deleteMessages notes the messages first, so that no lane takes their gaps for losses.
func (e *erasure) deleteMessages(ctx context.Context) error {
	found, err := e.findMessages(ctx)
	if err != nil {
		return err
	}
	for name, seqs := range found {
		e.state.Store(new("deleting from stream " + name))
		stream, err := e.JetStream.Stream(ctx, name)
		if err == nil && stream.CachedInfo().Config.DenyDelete {
			err = errors.New("it denies deletes; run this without --from-stream")
		}
		if err == nil {
			err = conn.Exec(ctx, e.Pool, "SELECT pgjoin._note_erased_messages($1, $2)", name, seqs)
		}
		for i := 0; i < len(seqs) && err == nil; i++ {
			if err = stream.SecureDeleteMsg(ctx, seqs[i]); err != nil {
				// The stream's limits may have taken it meanwhile.
				if _, lookup := stream.GetMsg(ctx, seqs[i]); errors.Is(lookup, jetstream.ErrMsgNotFound) {
					err = nil
				}
			}
		}
		if err != nil {
			return fmt.Errorf("delete from stream %s: %w", name, err)
		}
	}
	return nil
}
