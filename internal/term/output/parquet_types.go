package output

import (
	"encoding/binary"
	"errors"
	"math"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/parquet-go/parquet-go"
)

// Postgres counts from 2000 and Parquet from 1970.
const (
	epochDays   = 10957
	epochMicros = epochDays * 86400 * 1_000_000
)

// parquetColumn converts a value from the form, text or binary, that wire asks of Postgres.
type parquetColumn struct {
	name    string
	node    parquet.Node
	wire    int16
	convert func(raw []byte) (parquet.Value, error)
}

// columnOf falls back on Postgres's text for a type that Parquet lacks.
func columnOf(oid uint32) parquetColumn {
	const text, bin = pgtype.TextFormatCode, pgtype.BinaryFormatCode
	switch oid {
	case pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID:
		return infallible(parquet.Int(64), bin, func(raw []byte) parquet.Value { return parquet.Int64Value(signed(raw)) })
	case pgtype.Float4OID, pgtype.Float8OID:
		return infallible(parquet.Leaf(parquet.DoubleType), bin, double)
	case pgtype.BoolOID:
		return infallible(parquet.Leaf(parquet.BooleanType), bin, func(raw []byte) parquet.Value { return parquet.BooleanValue(raw[0] != 0) })
	case pgtype.TimestamptzOID, pgtype.TimestampOID:
		node := parquet.TimestampAdjusted(parquet.Microsecond, oid == pgtype.TimestamptzOID)
		return parquetColumn{node: node, wire: bin, convert: timestamp}
	case pgtype.DateOID:
		return infallible(parquet.Date(), bin, date)
	case pgtype.UUIDOID:
		return infallible(parquet.UUID(), bin, parquet.FixedLenByteArrayValue)
	case pgtype.ByteaOID:
		return infallible(parquet.Leaf(parquet.ByteArrayType), bin, parquet.ByteArrayValue)
	case pgtype.JSONOID, pgtype.JSONBOID:
		return infallible(parquet.JSON(), text, parquet.ByteArrayValue)
	}
	return infallible(parquet.String(), text, parquet.ByteArrayValue)
}

func infallible(node parquet.Node, wire int16, convert func([]byte) parquet.Value) parquetColumn {
	return parquetColumn{node: node, wire: wire, convert: func(raw []byte) (parquet.Value, error) { return convert(raw), nil }}
}

// signed reads a big-endian integer of up to 8 bytes.
func signed(raw []byte) int64 {
	n := int64(int8(raw[0]))
	for _, b := range raw[1:] {
		n = n<<8 | int64(b)
	}
	return n
}

func double(raw []byte) parquet.Value {
	if len(raw) == 4 {
		return parquet.DoubleValue(float64(math.Float32frombits(binary.BigEndian.Uint32(raw))))
	}
	return parquet.DoubleValue(math.Float64frombits(binary.BigEndian.Uint64(raw)))
}

// timestamp writes ±infinity, which Parquet lacks, as ± the largest value. So does date.
func timestamp(raw []byte) (parquet.Value, error) {
	switch micros := signed(raw); {
	case micros == math.MaxInt64:
		return parquet.Int64Value(math.MaxInt64), nil
	case micros == math.MinInt64:
		return parquet.Int64Value(-math.MaxInt64), nil
	case micros >= math.MaxInt64-epochMicros:
		return parquet.Value{}, errors.New("a time is past the year 294246, where Parquet's timestamps end")
	default:
		return parquet.Int64Value(micros + epochMicros), nil
	}
}

func date(raw []byte) parquet.Value {
	switch days := int32(signed(raw)); days {
	case math.MaxInt32:
		return parquet.Int32Value(math.MaxInt32)
	case math.MinInt32:
		return parquet.Int32Value(-math.MaxInt32)
	default:
		return parquet.Int32Value(days + epochDays)
	}
}
