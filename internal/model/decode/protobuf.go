package decode

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// protoReader writes the wanted fields of a Protobuf message as JSON, which is then read like any other.
// It goes straight from the bytes, since dynamicpb and protojson would take longer than all the rest of an event.
type protoReader struct {
	plan  *protoMessage
	types *dynamicpb.Types
	json  []byte
	// stack has the records of the messages that are being written.
	stack []record
}

// record is a field as it is on the wire.
type record struct {
	number protowire.Number
	wire   protowire.Type
	bits   uint64
	bytes  []byte
}

var errProtoSize = errors.New("it is too large or too deep once it is written out")

func newProtoReader(event definition.Event) (*protoReader, error) {
	message, files, err := event.Protobuf.Load()
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, f := range event.Fields {
		if f.Outside == (definition.Outside{}) {
			paths = append(paths, f.Paths()...)
		}
	}
	return &protoReader{plan: protoPlanner{}.some(message, paths), types: dynamicpb.NewTypes(files)}, nil
}

// toJSON gives bytes that last until the next call.
func (r *protoReader) toJSON(body []byte) ([]byte, error) {
	r.json, r.stack = r.json[:0], r.stack[:0]
	if err := r.message(r.plan, body, 0); err != nil {
		return nil, fmt.Errorf("the message is not a Protobuf %s: %w", r.plan.FullName(), err)
	}
	return r.json, nil
}

// readRecord reads the value after a tag, and gives its length, or a negative code.
func readRecord(rec *record, b []byte) (n int) {
	switch rec.wire {
	case protowire.VarintType:
		rec.bits, n = protowire.ConsumeVarint(b)
	case protowire.Fixed64Type:
		rec.bits, n = protowire.ConsumeFixed64(b)
	case protowire.Fixed32Type:
		var bits uint32
		bits, n = protowire.ConsumeFixed32(b)
		rec.bits = uint64(bits)
	case protowire.BytesType:
		rec.bytes, n = protowire.ConsumeBytes(b)
	case protowire.StartGroupType:
		rec.bytes, n = protowire.ConsumeGroup(rec.number, b)
	default:
		n = protowire.ConsumeFieldValue(rec.number, rec.wire, b)
	}
	return n
}

// push puts a message's records on the stack. The caller takes them off.
func (r *protoReader) push(b []byte) ([]record, error) {
	start := len(r.stack)
	for len(b) > 0 {
		var rec record
		var n int
		if rec.number, rec.wire, n = protowire.ConsumeTag(b); n >= 0 {
			b = b[n:]
			n = readRecord(&rec, b)
		}
		if n < 0 {
			return nil, fmt.Errorf("its bytes are cut short or malformed at %s", quote(b))
		}
		b, r.stack = b[n:], append(r.stack, rec)
	}
	return r.stack[start:], nil
}

func (r *protoReader) pop(records []record) { r.stack = r.stack[:len(r.stack)-len(records)] }

func (r *protoReader) message(m *protoMessage, b []byte, depth int) error {
	if depth > maxDepth/2 || len(r.json) > maxMessageBytes {
		return errProtoSize
	}
	if m.form == asLibrary {
		return r.byLibrary(m, b)
	}
	records, err := r.push(b)
	if err != nil {
		return err
	}
	defer r.pop(records)
	switch m.form {
	case asTime:
		return r.time(m, records)
	case asScalar:
		return r.field(m.fields[0], records, depth)
	}
	r.json = append(r.json, '{')
	for _, f := range m.fields {
		r.json = append(r.json, f.label...)
		if err := r.field(f, records, depth); err != nil {
			return err
		}
		r.json = append(r.json, ',')
	}
	r.close('}')
	return nil
}

func (r *protoReader) close(bracket byte) {
	r.json = append(bytes.TrimSuffix(r.json, []byte(",")), bracket)
}

func (r *protoReader) byLibrary(m *protoMessage, b []byte) error {
	err := withoutPanic(func() error {
		message := dynamicpb.NewMessage(m.MessageDescriptor)
		err := proto.UnmarshalOptions{RecursionLimit: maxDepth, Resolver: r.types}.Unmarshal(b, message)
		if err == nil {
			r.json, err = protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true, Resolver: r.types}.MarshalAppend(r.json, message)
		}
		return err
	})
	if err != nil {
		return errors.New(printable([]byte(err.Error()), maxDetail))
	}
	return nil
}

// withoutPanic is for the library, which panics at a map's entry whose key comes again with another wire type.
func withoutPanic(read func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("it is malformed: %v", cause)
		}
	}()
	return read()
}

func (r *protoReader) time(m *protoMessage, records []record) error {
	seconds, _, badSeconds := m.fields[0].last(records)
	nanos, _, badNanos := m.fields[1].last(records)
	at := timestamppb.Timestamp{Seconds: int64(seconds.bits), Nanos: int32(nanos.bits)}
	if badSeconds != nil || badNanos != nil || !at.IsValid() {
		return errors.New("a Timestamp is malformed or out of range")
	}
	r.json = append(at.AsTime().AppendFormat(append(r.json, '"'), time.RFC3339Nano), '"')
	return nil
}

// A parser would pass over a field of another wire type, but zeros would then hide that the schema is the wrong one.
func (f *protoField) mismatch() error {
	return fmt.Errorf("field %d is not of the type of %s", f.number, f.Name())
}

// last gives the value of a field that is not repeated. The parts of a message add up.
func (f *protoField) last(records []record) (value record, found bool, err error) {
	for i := range records {
		switch rec := &records[i]; {
		case rec.number != f.number:
			if found && slices.Contains(f.rivals, rec.number) {
				value, found = record{}, false
			}
		case rec.wire != f.wire:
			return value, false, f.mismatch()
		case found && f.message != nil:
			value.bytes = append(value.bytes, rec.bytes...)
		default:
			value, found = *rec, true
			value.bytes = slices.Clip(value.bytes)
		}
	}
	return value, found, nil
}

func (r *protoReader) field(f *protoField, records []record, depth int) error {
	if f.isList || f.isMap {
		return r.repeated(f, records, depth)
	}
	value, found, err := f.last(records)
	if err != nil || !found && f.nullable {
		r.json = append(r.json, "null"...)
		return err
	}
	return r.value(f, value, depth)
}

func (r *protoReader) repeated(f *protoField, records []record, depth int) (err error) {
	brackets := "[]"
	if f.isMap {
		brackets = "{}"
	}
	r.json = append(r.json, brackets[0])
	for _, rec := range records {
		switch {
		case rec.number != f.number:
			continue
		case rec.wire == f.wire && f.isMap:
			err = r.entry(f.message, rec.bytes, depth)
		case rec.wire == f.wire:
			err = r.value(f, rec, depth)
			r.json = append(r.json, ',')
		case rec.wire == protowire.BytesType && f.message == nil:
			err = r.packed(f, rec.bytes)
		default:
			err = f.mismatch()
		}
		if err != nil {
			return err
		}
	}
	r.close(brackets[1])
	return nil
}

func (r *protoReader) packed(f *protoField, b []byte) error {
	for rec := (record{wire: f.wire}); len(b) > 0; {
		n := readRecord(&rec, b)
		if n < 0 {
			return f.mismatch()
		} else if len(r.json) > maxMessageBytes {
			return errProtoSize
		}
		b, r.json = b[n:], append(f.appendScalar(r.json, rec), ',')
	}
	return nil
}

// entry writes one of a map. Its key and its value are zero where they are left out.
func (r *protoReader) entry(m *protoMessage, b []byte, depth int) error {
	records, err := r.push(b)
	if err != nil {
		return err
	}
	defer r.pop(records)
	key, _, badKey := m.fields[0].last(records)
	value, _, badValue := m.fields[1].last(records)
	if err := errors.Join(badKey, badValue); err != nil {
		return err
	}
	if m.fields[0].kind == protoreflect.StringKind {
		r.json = append(appendQuoted(r.json, key.bytes), ':')
	} else {
		r.json = append(m.fields[0].appendScalar(append(r.json, '"'), key), '"', ':')
	}
	err = r.value(m.fields[1], value, depth)
	r.json = append(r.json, ',')
	return err
}

func (r *protoReader) value(f *protoField, rec record, depth int) error {
	if f.message != nil {
		return r.message(f.message, rec.bytes, depth+1)
	}
	r.json = f.appendScalar(r.json, rec)
	return nil
}

func (f *protoField) appendScalar(dst []byte, rec record) []byte {
	switch f.kind {
	case protoreflect.StringKind:
		return appendQuoted(dst, rec.bytes)
	case protoreflect.BytesKind:
		return append(base64.StdEncoding.AppendEncode(append(dst, '"'), rec.bytes), '"')
	case protoreflect.BoolKind:
		return strconv.AppendBool(dst, rec.bits != 0)
	case protoreflect.FloatKind:
		return appendFloat(dst, float64(math.Float32frombits(uint32(rec.bits))), 32)
	case protoreflect.DoubleKind:
		return appendFloat(dst, math.Float64frombits(rec.bits), 64)
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		return strconv.AppendUint(dst, rec.bits, 10)
	case protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
		return strconv.AppendUint(dst, rec.bits&math.MaxUint32, 10)
	case protoreflect.Int64Kind, protoreflect.Sfixed64Kind:
		return strconv.AppendInt(dst, int64(rec.bits), 10)
	case protoreflect.Sint64Kind:
		return strconv.AppendInt(dst, protowire.DecodeZigZag(rec.bits), 10)
	case protoreflect.Sint32Kind:
		return strconv.AppendInt(dst, protowire.DecodeZigZag(rec.bits&math.MaxUint32), 10)
	case protoreflect.EnumKind:
		if named := f.Enum().Values().ByNumber(protoreflect.EnumNumber(rec.bits)); named != nil {
			return appendQuoted(dst, string(named.Name()))
		}
	}
	return strconv.AppendInt(dst, int64(int32(rec.bits)), 10)
}

// appendFloat leaves NaN and infinity as bare words, which the scanner takes.
func appendFloat(dst []byte, value float64, bits int) []byte {
	if size := math.Abs(value); size == 0 || size >= 1e-6 && size < 1e21 {
		return strconv.AppendFloat(dst, value, 'f', -1, bits)
	}
	return strconv.AppendFloat(dst, value, 'e', -1, bits)
}
