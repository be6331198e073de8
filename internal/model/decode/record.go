package decode

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"math/big"
	"slices"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/definition"
)

const (
	// countSize is that of the number of fields, with which a record starts.
	countSize = 4
	// nullLength stands for a null in a record.
	nullLength = math.MaxUint32
)

// appendValue adds a field to a record, in the form that Postgres's record_recv reads. nil is null.
func appendValue(dst []byte, oid uint32, value []byte) []byte {
	if dst = binary.BigEndian.AppendUint32(dst, oid); value == nil {
		return binary.BigEndian.AppendUint32(dst, nullLength)
	}
	return append(binary.BigEndian.AppendUint32(dst, uint32(len(value))), value...)
}

// nextValue cuts a field off what is left of a record. The value is nil for a null.
func nextValue(record []byte) (value, rest []byte) {
	const oidSize, lengthSize = 4, 4
	length, rest := binary.BigEndian.Uint32(record[oidSize:]), record[oidSize+lengthSize:]
	if length == nullLength {
		return nil, rest
	}
	return rest[:length], rest[length:]
}

// Record makes the Fields of an event from the binary form of each.
func Record(input catalog.Input, valueOf func(field string) []byte) []byte {
	record := binary.BigEndian.AppendUint32(nil, uint32(len(input.Event.Fields)))
	for _, f := range input.Event.Fields {
		record = appendValue(record, fieldTypes[f.Type].oid, valueOf(f.Name))
	}
	return record
}

// FieldValue reads one of them back. It is nil for a null.
func FieldValue(input catalog.Input, event catalog.Event, name string) []byte {
	record := event.Fields[countSize:]
	for _, declared := range input.Event.Fields {
		var value []byte
		if value, record = nextValue(record); declared.Name == name {
			return value
		}
	}
	return nil
}

// OnlyValue reads a record of one field, which may be nil.
func OnlyValue(record []byte) (value []byte) {
	if record != nil {
		value, _ = nextValue(record[countSize:])
	}
	return value
}

// RowDigest is equal for the Fields of equal rows, whatever came with them.
func RowDigest(event definition.Event, record []byte) []byte {
	var row []byte
	record = record[countSize:]
	for _, f := range event.Fields {
		var value []byte
		if value, record = nextValue(record); f.InRow() {
			row = appendValue(row, 0, value)
		}
	}
	return Digest(row)
}

// RowID gives the id under which an event is stored, or false if no other event can name its row by one.
func RowID(input catalog.Input, e catalog.Event) ([]byte, bool) {
	isNull := func(name string) bool { return FieldValue(input, e, name) == nil }
	if input.KeyIsIdentity && !slices.ContainsFunc(input.Routes[0].Key, isNull) {
		return []byte{}, true
	}
	return e.ID, e.ID != nil
}

// Version gives an event's, or nil.
func Version(input catalog.Input, e catalog.Event) []byte {
	if input.Event.Version == "" || input.Copies() {
		return nil
	}
	return FieldValue(input, e, input.Event.Version)
}

// CompareVersions orders two of an input's. Texts go by their bytes.
func CompareVersions(input catalog.Input, a, b []byte) int {
	switch f, _ := input.Event.Field(input.Event.Version); f.Type {
	case definition.Text:
		return bytes.Compare(a, b)
	case definition.Double:
		return cmp.Compare(doubleValue(a), doubleValue(b))
	case definition.Numeric:
		x, _ := new(big.Rat).SetString(string(appendTrimmedNumeric(nil, a)))
		y, _ := new(big.Rat).SetString(string(appendTrimmedNumeric(nil, b)))
		return x.Cmp(y)
	}
	// The rest are signed integers, the high byte first.
	return cmp.Or(cmp.Compare(int8(a[0]), int8(b[0])), bytes.Compare(a, b))
}
