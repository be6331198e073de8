package output

import (
	"bufio"
	"bytes"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
)

// csvRows writes what `psql --csv` does. encoding/csv differs: it also quotes a value that starts with a space.
type csvRows struct {
	out         *bufio.Writer
	spreadsheet bool
	quoted      string // the characters that need quotes
	signed      []bool // the columns in which a minus before a digit starts a number
}

func newCSV(out *bufio.Writer, columns []pgconn.FieldDescription, spreadsheet bool) csvRows {
	c := csvRows{out: out, spreadsheet: spreadsheet, quoted: ",\"\r\n", signed: make([]bool, len(columns))}
	if spreadsheet {
		// A spreadsheet that also splits at these would start a cell in the middle of a value.
		c.quoted += ";\t"
	}
	names := make([][]byte, len(columns))
	for i, column := range columns {
		names[i] = []byte(column.Name)
	}
	_ = c.row(names) // the writer repeats its error on the next write
	for i, column := range columns {
		oid := column.DataTypeOID
		c.signed[i] = slices.Contains(numberTypes, oid) || oid == pgtype.JSONOID || oid == pgtype.JSONBOID
	}
	return c
}

func (c csvRows) row(values [][]byte) error {
	line := c.out.AvailableBuffer()
	for i, value := range values {
		if i > 0 {
			line = append(line, ',')
		}
		if c.spreadsheet && likeFormula(value) && (!c.signed[i] || !negative(value)) {
			value = append([]byte{'\''}, value...)
		}
		// COPY would take a bare \. for the end of the data.
		if bytes.ContainsAny(value, c.quoted) || string(value) == `\.` {
			line = fmt.Appendf(line, `"%s"`, bytes.ReplaceAll(value, []byte(`"`), []byte(`""`)))
		} else {
			line = append(line, value...)
		}
	}
	_, err := c.out.Write(append(line, '\n'))
	return err
}

func (csvRows) finish() error { return nil }

// likeFormula looks past spaces, which a spreadsheet may trim, and knows the full-width signs of East Asian locales.
func likeFormula(value []byte) bool {
	first, _ := utf8.DecodeRune(bytes.TrimLeft(value, " "))
	return strings.ContainsRune("=+-@\t\r\n＝＋－＠", first)
}

func negative(value []byte) bool {
	return len(value) > 1 && value[0] == '-' && '0' <= value[1] && value[1] <= '9'
}
