package output

import (
	"fmt"
	"io"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/parquet-go/parquet-go"
)

// rowGroupBytes bounds memory, since a row group is held until it is complete.
const rowGroupBytes = 32 << 20

type parquetRows struct {
	writer  *parquet.GenericWriter[any] // the schema is known only at run time
	columns []parquetColumn
	batch   [1]parquet.Row
	held    int
}

// orderedGroup keeps columns in the query's order, where parquet.Group sorts them by name.
type orderedGroup struct {
	parquet.Group
	fields []parquet.Field
}

func (g orderedGroup) Fields() []parquet.Field { return g.fields }

func newParquet(out io.Writer, columns []parquetColumn) *parquetRows {
	root := orderedGroup{Group: parquet.Group{}}
	for _, column := range columns {
		node := parquet.Optional(column.node)
		root.Group[column.name] = node
		root.fields = append(root.fields, parquet.Group{column.name: node}.Fields()...)
	}
	// Snappy and version 1 pages are what every reader understands.
	writer := parquet.NewGenericWriter[any](out, parquet.NewSchema("row", root), parquet.Compression(&parquet.Snappy),
		parquet.DataPageVersion(1), parquet.DefaultEncodingFor(parquet.ByteArray, &parquet.Plain))
	return &parquetRows{writer: writer, columns: columns}
}

func (p *parquetRows) row(values [][]byte) error {
	row := p.batch[0][:0]
	for i, raw := range values {
		p.held += len(raw) + 4
		if raw == nil {
			row = append(row, parquet.NullValue().Level(0, 0, i))
			continue
		}
		value, err := p.columns[i].convert(raw)
		if err != nil {
			return fmt.Errorf("column %q: %w", p.columns[i].name, err)
		}
		row = append(row, value.Level(0, 1, i))
	}
	p.batch[0] = row
	if _, err := p.writer.WriteRows(p.batch[:]); err != nil || p.held < rowGroupBytes {
		return err
	}
	p.held = 0
	return p.writer.Flush()
}

func (p *parquetRows) finish() error { return p.writer.Close() }

// wireFormats tells Postgres in which form to send each column.
func (p *parquetRows) wireFormats() []int16 {
	formats := make([]int16, len(p.columns))
	for i, column := range p.columns {
		formats[i] = column.wire
	}
	return formats
}

// parquetColumns chooses the types, and tells notes of any numeric column that no DECIMAL can hold.
func parquetColumns(fields []pgconn.FieldDescription, sizes map[int]decimalSize, notes io.Writer) []parquetColumn {
	columns := make([]parquetColumn, len(fields))
	for i, field := range fields {
		columns[i] = columnOf(field.DataTypeOID)
		if size, numeric := sizes[i]; numeric {
			if column, err := size.column(); err == nil {
				columns[i] = column
			} else {
				fmt.Fprintf(notes, "column %q is written as text, with every digit: %v\n", field.Name, err)
			}
		}
		columns[i].name = field.Name
	}
	return columns
}
