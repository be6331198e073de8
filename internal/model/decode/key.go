package decode

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// maxKeyBytes bounds a key and an id together: Postgres refuses an index entry over 2,704 bytes.
const maxKeyBytes = 2000

// Partition gives the partition of an encoded key. Stored rows depend on it, so it must never change.
func Partition(key []byte, partitions int) int {
	return int(xxhash.Sum64(key) % uint64(partitions))
}

// appendKey writes the encoding of keys and ids, which is stored and so must never change. A null is 0x00. Any other
// value is 0x01 and then its Postgres binary form, but text ends in 0x00, a numeric is the text of its trim_scale
// ending in 0x00, and -0 is 0. So equal values have equal bytes, no key is a prefix of another, and SQL can do the same.
func appendKey(dst []byte, fields []*field) []byte {
	for _, f := range fields {
		if f.state != fieldSet {
			dst = append(dst, 0)
			continue
		}
		dst = append(dst, 1)
		switch {
		case f.typ == definition.Text:
			dst = append(append(dst, f.encoded...), 0)
		case f.typ == definition.Numeric:
			dst = append(appendTrimmedNumeric(dst, f.encoded), 0)
		case f.typ == definition.Double && doubleValue(f.encoded) == 0:
			dst = binary.BigEndian.AppendUint64(dst, 0)
		default:
			dst = append(dst, f.encoded...)
		}
	}
	return dst
}

// EventKey gives a decoded event's key as JSON, as a rejection would have it. It is worked out on demand,
// because few events ever need it.
func EventKey(input catalog.Input, event catalog.Event) []byte {
	route := input.Routes[0]
	if event.Keys[0] == nil && event.Keys[1] != nil {
		route = input.Routes[1]
	}
	key := make([]*field, len(route.Key))
	for i, name := range route.Key {
		key[i] = fieldOf(input, event, name)
	}
	return keyJSON(key)
}

// FieldKey encodes one of an event's fields as a key.
func FieldKey(input catalog.Input, event catalog.Event, name string) []byte {
	return appendKey(nil, []*field{fieldOf(input, event, name)})
}

func fieldOf(input catalog.Input, event catalog.Event, name string) *field {
	declared, _ := input.Event.Field(name)
	f := &field{name: name, typ: declared.Type, state: fieldSet, encoded: FieldValue(input, event, name)}
	if f.encoded == nil {
		f.state = fieldNull
	}
	return f
}

// keyJSON writes a key as an object that equals Postgres's to_jsonb of its fields in UTC, but for the rare double
// that Postgres spells longer than it need (1e23). It returns nil for a key that is absent, invalid or too long.
func keyJSON(fields []*field) []byte {
	if firstIn(fields, fieldAbsent) != nil || firstIn(fields, fieldInvalid) != nil ||
		len(appendKey(nil, fields)) > maxKeyBytes {
		return nil
	}
	out := []byte{'{'}
	for i, f := range fields {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(appendJSONString(out, f.name), ':')
		out = appendJSONValue(out, f)
	}
	return append(out, '}')
}

func appendJSONValue(dst []byte, f *field) []byte {
	if f.state != fieldSet {
		return append(dst, "null"...)
	}
	if word := f.endless(); word != "" {
		return appendJSONString(dst, word)
	}
	b := f.encoded
	switch f.typ {
	case definition.Bigint:
		return strconv.AppendInt(dst, int64(binary.BigEndian.Uint64(b)), 10)
	case definition.Numeric:
		return appendTrimmedNumeric(dst, b)
	case definition.Double:
		return strconv.AppendFloat(dst, doubleValue(b), 'g', -1, 64)
	case definition.Boolean:
		return strconv.AppendBool(dst, b[0] == 1)
	case definition.Timestamptz:
		return time.UnixMicro(timestamptzMicros(b)).UTC().AppendFormat(dst, `"2006-01-02T15:04:05.999999-07:00"`)
	case definition.Date:
		return time.UnixMicro(dateMicros(b)).UTC().AppendFormat(dst, `"2006-01-02"`)
	case definition.UUID:
		return fmt.Appendf(dst, `"%x-%x-%x-%x-%x"`, b[:4], b[4:6], b[6:8], b[8:10], b[10:])
	default:
		return appendJSONString(dst, string(b))
	}
}

func appendJSONString(dst []byte, text string) []byte {
	quoted, _ := json.Marshal(text) // A string always marshals.
	return append(dst, quoted...)
}

func doubleValue(encoded []byte) float64 {
	return math.Float64frombits(binary.BigEndian.Uint64(encoded))
}
