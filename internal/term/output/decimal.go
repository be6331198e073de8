package output

import (
	"context"
	"errors"
	"fmt"
	"math/big"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/parquet-go/parquet-go"
)

// The digits that 8 and 16 bytes hold. Few readers accept a wider DECIMAL.
const narrowDigits, wideDigits = 18, 38

var twoTo128 = new(big.Int).Lsh(big.NewInt(1), 128)

// decimalSize is what a numeric column's values need.
type decimalSize struct {
	whole      int // digits before the point
	scale      int
	leastScale int // without trailing zeros
	finite     bool
}

// measureDecimals runs sql once to size its numeric columns, by position. A Parquet file fixes that before its first row.
func measureDecimals(ctx context.Context, conn *pgconn.PgConn, sql string, fields []pgconn.FieldDescription) (map[int]decimalSize, error) {
	var (
		positions       []int
		names, measures []string
	)
	for i, field := range fields {
		names = append(names, "c"+strconv.Itoa(i))
		if field.DataTypeOID == pgtype.NumericOID {
			positions = append(positions, i)
			measures = append(measures, fmt.Sprintf("concat_ws(' ', trunc(max(abs(c%d))), max(scale(c%[1]d)), max(min_scale(c%[1]d)))", i))
		}
	}
	sizes := map[int]decimalSize{}
	if len(positions) == 0 {
		return sizes, nil
	}
	sql = fmt.Sprintf("SELECT %s FROM (%s) _row (%s)", strings.Join(measures, ", "), sql, strings.Join(names, ", "))
	result := conn.ExecParams(ctx, sql, nil, nil, nil, nil).Read()
	if result.Err != nil {
		return nil, result.Err
	}
	for i, measured := range result.Rows[0] {
		size := decimalSize{finite: true}
		var largest string // NaN and Infinity sort above every number
		if _, err := fmt.Sscan(string(measured), &largest, &size.scale, &size.leastScale); largest == "NaN" || largest == "Infinity" {
			size.finite = false
		} else if err != nil && len(measured) > 0 {
			return nil, fmt.Errorf("measure column %q: %w", fields[positions[i]].Name, err)
		}
		size.whole = len(strings.TrimLeft(largest, "0"))
		sizes[positions[i]] = size
	}
	return sizes, nil
}

// column returns the DECIMAL that holds every value exactly, or why there is none.
// Precision comes in two steps, so that exports of growing data mostly share a schema.
func (s decimalSize) column() (parquetColumn, error) {
	if !s.finite {
		return parquetColumn{}, errors.New("a DECIMAL holds no NaN or Infinity")
	}
	if digits := s.whole + s.leastScale; digits > wideDigits {
		return parquetColumn{}, fmt.Errorf("it needs %d digits, and a DECIMAL holds %d", digits, wideDigits)
	}
	scale := min(s.scale, wideDigits-s.whole)
	precision, stored := wideDigits, parquet.FixedLenByteArrayType(16)
	if s.whole+scale <= narrowDigits {
		precision, stored = narrowDigits, parquet.Int64Type
	}
	return parquetColumn{node: parquet.Decimal(scale, precision, stored), convert: func(raw []byte) (parquet.Value, error) {
		n, err := unscaled(string(raw), precision, scale)
		if err != nil {
			return parquet.Value{}, err
		}
		if precision == narrowDigits {
			return parquet.Int64Value(n.Int64()), nil
		}
		// The remainder is the two's complement of a negative number.
		return parquet.FixedLenByteArrayValue(n.Mod(n, twoTo128).FillBytes(make([]byte, 16))), nil
	}}, nil
}

// unscaled moves the point of text by scale places.
func unscaled(text string, precision, scale int) (*big.Int, error) {
	whole, fraction, _ := strings.Cut(text, ".")
	fraction = strings.TrimRight(fraction, "0")
	if len(fraction) <= scale && len(strings.TrimLeft(whole, "-0"))+scale <= precision {
		if n, ok := new(big.Int).SetString(whole+fraction+strings.Repeat("0", scale-len(fraction)), 10); ok {
			return n, nil
		}
	}
	return nil, fmt.Errorf("%s does not fit the DECIMAL(%d, %d) that a first run of the query needed: round it", text, precision, scale)
}
