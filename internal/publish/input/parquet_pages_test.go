package input

import (
	"bytes"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"
	"github.com/parquet-go/parquet-go/format"
)

// columnFile writes a file of one column, v, with a row for each list of values.
func columnFile(t *testing.T, node parquet.Node, rows ...parquet.Row) []byte {
	var content bytes.Buffer
	w := parquet.NewWriter(&content, parquet.NewSchema("test", parquet.Group{"v": node}), parquet.DataPageVersion(2))
	if _, err := w.WriteRows(rows); err != nil {
		t.Fatal(err)
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return content.Bytes()
}

// The library writes none of these three on its own.
type (
	halfType    struct{ parquet.Type }
	keysOnly    struct{ parquet.Group }
	sparkSnappy struct{ compress.Codec }
)

func (halfType) LogicalType() *format.LogicalType {
	return &format.LogicalType{Value: new(format.Float16Type)}
}

func (keysOnly) Type() parquet.Type { return parquet.Map(parquet.String(), parquet.String()).Type() }

func (c sparkSnappy) Encode(dst, src []byte) ([]byte, error) {
	if len(src) == 0 {
		return dst[:0], nil
	}
	return c.Codec.Encode(dst, src)
}

func TestParquetIsReadAsOtherWritersLeaveIt(t *testing.T) {
	var halves []parquet.Row
	for _, bits := range []uint16{0x3e00, 0xc000, 0x7bff, 0x0200, 0x7e00, 0xfc00} {
		halves = append(halves, parquet.Row{parquet.FixedLenByteArrayValue([]byte{byte(bits), byte(bits >> 8)}).Level(0, 0, 0)})
	}
	set := keysOnly{parquet.Group{"key_value": parquet.Repeated(parquet.Group{"key": parquet.Int(32)})}}
	nulls := parquet.Compressed(parquet.Optional(parquet.Leaf(parquet.FloatType)), sparkSnappy{&parquet.Snappy})
	for want, content := range map[string][]byte{
		`1.5 -2 65504 0.000030517578 "NaN" "-Inf"`: columnFile(t, parquet.Leaf(halfType{parquet.FixedLenByteArrayType(2)}), halves...),
		`[1,2]`: columnFile(t, set, parquet.Row{parquet.Int32Value(1).Level(0, 1, 0), parquet.Int32Value(2).Level(1, 1, 0)}),
		`null`:  columnFile(t, nulls, parquet.Row{parquet.NullValue().Level(0, 0, 0)}),
	} {
		got := strings.NewReplacer(`{"v":`, "", "}", "", "\n", " ").Replace(readAll(t, bytes.NewReader(content), Options{}))
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestABadChecksumStopsAParquetFileBeforeItsFirstRow(t *testing.T) {
	for _, node := range []parquet.Node{parquet.Encoded(parquet.String(), &parquet.RLEDictionary), parquet.String()} {
		content := columnFile(t, node, parquet.Row{parquet.ValueOf("a").Level(0, 0, 0)},
			parquet.Row{parquet.ValueOf("middle").Level(0, 0, 0)}, parquet.Row{parquet.ValueOf("z").Level(0, 0, 0)})
		damaged := bytes.NewReader(bytes.Replace(content, []byte("middle"), []byte("muddle"), 1))
		if _, err := Open(t.Context(), []string{"e=-"}, Options{Stdin: damaged}); err == nil || !strings.Contains(err.Error(), "checksum") {
			t.Errorf("%s: got %v", node, err)
		}
	}
}
