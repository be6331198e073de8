package input

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"
)

// parquetTable reads a Parquet file a page of each column at a time.
type parquetTable struct {
	file     *file
	content  *parquet.File
	columns  []*parquet.Column
	rowCount int64

	groups []parquet.RowGroup
	rows   parquet.Rows
	// batch holds the rows read ahead, within buffer.
	buffer, batch []parquet.Row
	row           row
	assembler     assembler
}

func newParquet(f *file, content io.Reader, opts Options) (_ recordReader, err error) {
	defer recoverDamage(&err)
	if f.stored == nil || f.gzipped {
		if err := f.spool(content); err != nil {
			return nil, err
		}
	}
	t := &parquetTable{file: f, buffer: make([]parquet.Row, 64)}
	f.cleanups = append(f.cleanups, t.closeGroup)
	t.content, err = parquet.OpenFile(f.stored, f.size,
		parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true), parquet.FileCompressionCodecs(sparingCodecs()...))
	if err != nil {
		return nil, damaged(err)
	}
	if err := t.checkPages(); err != nil {
		return nil, err
	}
	// Some writers leave the file's own count at 0.
	for _, group := range t.content.RowGroups() {
		t.rowCount += group.NumRows()
	}
	t.rowCount = max(t.rowCount, t.content.NumRows())
	t.columns = append(t.columns, t.content.Root().Columns()...)
	top := len(t.columns)
	var s shape
	for i := 0; i < len(t.columns); i++ {
		c := t.columns[i]
		s.headings = append(s.headings, strings.Join(c.Path(), "."))
		s.typed = append(s.typed, !isTextColumn(c))
		if !c.Repeated() && logicalType(c) == nil {
			t.columns = append(t.columns, c.Columns()...)
		}
	}
	s.nested = len(t.columns) - top
	t.row = row{cells: make([][]byte, len(t.columns)), typed: make([]bool, len(t.columns))}
	leaves := len(t.content.Schema().Columns())
	t.assembler = assembler{values: make([][]parquet.Value, leaves), rest: make([][]parquet.Value, leaves)}
	return newTableRecords(t, s, f, opts)
}

func damaged(cause error) error {
	// Not wrapped, since an io.EOF inside would pass for the end of the rows.
	return errors.New("the Parquet file is damaged or cut short: " + cause.Error())
}

// recoverDamage is needed because levels and offsets in a damaged file lead to indexes out of range.
func recoverDamage(err *error) {
	if cause := recover(); cause != nil {
		*err = damaged(fmt.Errorf("%v", cause))
	}
}

func (t *parquetTable) closeGroup() {
	if t.rows != nil {
		_ = t.rows.Close() // It only returns buffers.
	}
	t.rows = nil
}

func (t *parquetTable) rewind() error {
	t.closeGroup()
	t.groups, t.batch, t.row.line, t.file.read = t.content.RowGroups(), nil, 0, 0
	return nil
}

func (t *parquetTable) fill() error {
	for len(t.batch) == 0 {
		if err := t.file.cancelled(); err != nil {
			return err
		}
		if t.rows == nil {
			if len(t.groups) == 0 {
				return t.end()
			}
			t.rows, t.groups = t.groups[0].Rows(), t.groups[1:]
		}
		n, err := t.rows.ReadRows(t.buffer)
		if err != nil && !errors.Is(err, io.EOF) {
			return damaged(err)
		}
		if t.batch = t.buffer[:n]; n == 0 {
			t.closeGroup()
		}
	}
	return nil
}

func (t *parquetTable) end() error {
	if int64(t.row.line) != t.rowCount {
		return damaged(fmt.Errorf("it holds %d of its %d rows", t.row.line, t.rowCount))
	}
	t.file.read = t.file.size
	return io.EOF
}

func (t *parquetTable) next() (_ row, err error) {
	defer recoverDamage(&err)
	if err := t.fill(); err != nil {
		return row{}, err
	}
	a := &t.assembler
	clear(a.values)
	t.batch[0].Range(func(leaf int, values []parquet.Value) bool {
		a.values[leaf] = values
		return true
	})
	t.batch = t.batch[1:]
	for i, c := range t.columns {
		cell := t.row.cells[i][:0]
		if t.row.typed[i] = !isTextColumn(c) || a.values[c.Index()][0].IsNull(); t.row.typed[i] {
			a.restart(c)
			t.row.cells[i] = a.appendColumn(cell, c)
		} else {
			t.row.cells[i] = append(cell, a.values[c.Index()][0].ByteArray()...)
		}
	}
	t.row.line++
	t.file.read = int64(float64(t.file.size) * min(1, float64(t.row.line)/float64(max(1, t.rowCount))))
	return t.row, nil
}

func logicalType(c *parquet.Column) format.LogicalTypeValue {
	if logical := c.Type().LogicalType(); logical != nil {
		return logical.Value
	}
	return nil
}

func isTextColumn(c *parquet.Column) bool {
	if !c.Leaf() || c.Repeated() {
		return false
	}
	switch logicalType(c).(type) {
	case *format.StringType, *format.EnumType:
		return true
	case nil:
		return c.Type().Kind() == parquet.ByteArray
	}
	return false
}
