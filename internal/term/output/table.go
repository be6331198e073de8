package output

import (
	"bufio"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/mattn/go-runewidth"

	"github.com/pgjoin/pgjoin/internal/term"
)

// A table is laid out from its first rows, so that the rest need not be held. A wider value shifts only its own row.
const (
	sampleRows  = 1000
	sampleBytes = 1 << 20
	maxWidth    = 100
)

var numberTypes = []uint32{
	pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.NumericOID, pgtype.Float4OID, pgtype.Float8OID,
}

type table struct {
	out     *bufio.Writer
	title   string
	numeric []bool
	held    [][]string // the heading and the sample, until the widths are fixed
	size    int
	widths  []int
	rows    int
}

func newTable(out *bufio.Writer, title string, columns []pgconn.FieldDescription) *table {
	t := &table{out: out, title: title}
	var heading []string
	for _, column := range columns {
		heading = append(heading, term.Printable(column.Name))
		t.numeric = append(t.numeric, slices.Contains(numberTypes, column.DataTypeOID))
	}
	t.held = [][]string{heading}
	return t
}

func (t *table) row(values [][]byte) error {
	t.rows++
	cells := make([]string, len(values))
	for i, value := range values {
		cells[i] = term.Printable(string(value))
		t.size += len(value)
	}
	if t.widths != nil {
		return t.line(cells)
	}
	t.held = append(t.held, cells)
	if t.rows >= sampleRows || t.size >= sampleBytes {
		t.release()
	}
	return nil
}

func (t *table) finish() error {
	if t.widths == nil {
		t.release()
	}
	_, err := fmt.Fprintf(t.out, "(%s)\n", term.Count(int64(t.rows), "row"))
	return err
}

// release fixes the widths and prints what was held. The writer repeats any error on the next write.
func (t *table) release() {
	t.widths = make([]int, len(t.numeric))
	rules := make([]string, len(t.widths))
	for i := range t.widths {
		for _, cells := range t.held {
			t.widths[i] = max(t.widths[i], min(runewidth.StringWidth(cells[i]), maxWidth))
		}
		rules[i] = strings.Repeat("-", t.widths[i]+2)
	}
	if t.title != "" {
		fmt.Fprintln(t.out, t.title)
	}
	_ = t.line(t.held[0])
	fmt.Fprintln(t.out, strings.Join(rules, "+"))
	for _, cells := range t.held[1:] {
		_ = t.line(cells)
	}
	t.held = nil
}

func (t *table) line(cells []string) error {
	for i, cell := range cells {
		switch {
		case t.numeric[i]:
			cells[i] = runewidth.FillLeft(cell, t.widths[i])
		case i < len(cells)-1:
			cells[i] = runewidth.FillRight(cell, t.widths[i])
		}
	}
	_, err := t.out.WriteString(strings.TrimRight(" "+strings.Join(cells, " | "), " ") + "\n")
	return err
}
