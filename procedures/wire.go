package procedures

import (
	"encoding/binary"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
)

// userType stands for any composite type: Postgres compares OIDs in binary input only between built-in types.
const userType = 0

// postgresEpoch is 2000-01-01 in Unix microseconds.
const postgresEpoch = 946_684_800_000_000

// wire writes records and arrays in Postgres's binary format. pgx could, but only by reflection,
// and only after a round trip for each join's types.
type wire struct{ buf []byte }

func (w *wire) word(n int) { w.buf = binary.BigEndian.AppendUint32(w.buf, uint32(n)) }

// open leaves room for the length of what is written before close.
func (w *wire) open() int {
	w.word(0)
	return len(w.buf)
}

func (w *wire) close(start int) {
	binary.BigEndian.PutUint32(w.buf[start-4:], uint32(len(w.buf)-start))
}

func (w *wire) field(oid int, value []byte) {
	w.word(oid)
	w.value(value)
}

// value writes nil as null.
func (w *wire) value(value []byte) {
	if value == nil {
		w.word(-1)
		return
	}
	w.word(len(value))
	w.buf = append(w.buf, value...)
}

func (w *wire) eight(n int64) {
	w.word(8)
	w.buf = binary.BigEndian.AppendUint64(w.buf, uint64(n))
}

func (w *wire) four(n int) {
	w.word(4)
	w.word(n)
}

func (w *wire) int4(n int) {
	w.word(pgtype.Int4OID)
	w.four(n)
}

func (w *wire) int8(n int64) {
	w.word(pgtype.Int8OID)
	w.eight(n)
}

func boolBytes(b bool) []byte {
	if b {
		return []byte{1}
	}
	return []byte{0}
}

func (w *wire) bool(b bool) { w.field(pgtype.BoolOID, boolBytes(b)) }

func (w *wire) bytea(b []byte) { w.field(pgtype.ByteaOID, b) }

// text writes "" as null.
func (w *wire) text(s string) {
	var value []byte
	if s != "" {
		value = []byte(storable(s))
	}
	w.field(pgtype.TextOID, value)
}

func (w *wire) jsonb(text []byte) {
	const version = 1
	if text != nil {
		text = append([]byte{version}, text...)
	}
	w.field(pgtype.JSONBOID, text)
}

// timeBytes gives nil for the zero time.
func timeBytes(t time.Time) []byte {
	if t.IsZero() {
		return nil
	}
	return binary.BigEndian.AppendUint64(nil, uint64(t.UnixMicro()-postgresEpoch))
}

// time writes the zero time as null.
func (w *wire) time(t time.Time) {
	if t.IsZero() {
		w.field(pgtype.TimestamptzOID, nil)
		return
	}
	w.word(pgtype.TimestamptzOID)
	w.eight(t.UnixMicro() - postgresEpoch)
}

func (w *wire) arrayHead(element, length int) {
	const dimensions, hasNulls, lowerBound = 1, 0, 1
	for _, n := range []int{dimensions, hasNulls, element, length, lowerBound} {
		w.word(n)
	}
}

func (w *wire) int8s(values []int64) {
	w.word(pgtype.Int8ArrayOID)
	start := w.open()
	w.arrayHead(pgtype.Int8OID, len(values))
	for _, n := range values {
		w.eight(n)
	}
	w.close(start)
}

// records writes a field that is an array of records, each with the given number of fields.
func (w *wire) records(length, fields int, write func(i int)) {
	w.word(userType)
	array := w.open()
	w.arrayHead(userType, length)
	for i := range length {
		record := w.open()
		w.word(fields)
		write(i)
		w.close(record)
	}
	w.close(array)
}
