package input

import (
	"bytes"
	"errors"
	"io"
)

// row is a row of a table. Its cells are valid until the next is read.
type row struct {
	line     int
	cells    [][]byte
	raw      []byte
	overlong bool
	// fault says why the row has no cells.
	fault string
	// typed marks the cells that hold JSON rather than text. It is nil in CSV.
	typed []bool
}

// rowReader splits RFC 4180 text into rows. Unlike encoding/csv it bounds a row's size, and a quote that is
// never closed costs one line instead of the rest of the file.
type rowReader struct {
	lines     *lineReader
	separator byte
	// padded says that spaces round a cell are layout, not text.
	padded bool

	// The row at hand: its lines, their size, and its cells' text with the offset at which each ends.
	taken []line
	size  int
	text  []byte
	ends  []int
	cells [][]byte
	// bare says that a filled cell has no quotes.
	bare bool
}

var (
	errUnclosedQuote = errors.New("a quoted cell is not closed")
	errAfterQuote    = errors.New(`text follows a cell's closing quote; write a quote inside a cell as ""`)
)

func (r *rowReader) next() (row, error) {
	first, err := r.lines.nextFilled()
	if err != nil {
		return row{}, err
	}
	result := row{line: first.number, raw: first.text(), overlong: first.overlong}
	if first.overlong {
		return result, nil
	}
	r.taken, r.size = append(r.taken[:0], first), len(first.raw)

	err = r.split(first.raw)
	if errors.Is(err, errUnclosedQuote) || errors.Is(err, errAfterQuote) {
		if len(r.taken) > 1 {
			// Most likely the quote that seemed to close the cell opens one in a later row.
			err = errUnclosedQuote
		}
		r.lines.giveBack(r.taken[1:])
		result.fault = err.Error()
		return result, nil
	}
	if err != nil {
		return row{}, err
	}

	if len(r.taken) > 1 {
		var whole line
		for _, l := range r.taken {
			whole.raw = append(whole.raw, l.raw...)
		}
		result.raw = whole.text()
	}
	r.cells = r.cells[:0]
	start := 0
	for _, end := range r.ends {
		r.cells, start = append(r.cells, r.text[start:end]), end
	}
	result.cells = r.cells
	return result, nil
}

// split fills text and ends. A quote inside an unquoted cell is plain text, as in 5" disk.
func (r *rowReader) split(rest []byte) (err error) {
	r.text, r.ends, r.bare = r.text[:0], r.ends[:0], false
	for {
		if unpadded := bytes.TrimLeft(rest, " "); len(unpadded) > 0 && unpadded[0] == '"' && r.padded {
			rest = unpadded
		}
		quoted := len(rest) > 0 && rest[0] == '"'
		if quoted {
			if rest, err = r.quoted(rest[1:]); err != nil {
				return err
			}
		}
		plain, after, more := bytes.Cut(rest, []byte{r.separator})
		if !more {
			plain = line{raw: plain}.text()
		}
		switch {
		case quoted && len(bytes.Trim(plain, " ")) > 0:
			return errAfterQuote
		case quoted:
		case r.padded:
			r.text = append(r.text, bytes.Trim(plain, " ")...)
		default:
			r.text = append(r.text, plain...)
		}
		r.bare = r.bare || !quoted && isFilled(plain)
		r.ends = append(r.ends, len(r.text))
		if !more {
			return nil
		}
		rest = after
	}
}

// quoted reads a cell up to its closing quote, over further lines if need be, and returns what follows.
func (r *rowReader) quoted(rest []byte) ([]byte, error) {
	for {
		part, after, found := bytes.Cut(rest, []byte{'"'})
		r.text = append(r.text, part...)
		switch {
		case !found:
			// A line break in a cell is LF, whichever system saved the file.
			if unbroken := bytes.TrimRight(part, "\r\n"); len(unbroken) < len(part) {
				r.text = append(r.text[:len(r.text)-len(part)+len(unbroken)], '\n')
			}
			var err error
			if rest, err = r.continuation(); err != nil {
				return nil, err
			}
		case len(after) > 0 && after[0] == '"':
			r.text, rest = append(r.text, '"'), after[1:]
		default:
			return after, nil
		}
	}
}

func (r *rowReader) continuation() ([]byte, error) {
	l, err := r.lines.next()
	if errors.Is(err, io.EOF) {
		return nil, errUnclosedQuote
	}
	if err != nil {
		return nil, err
	}
	r.taken = append(r.taken, l)
	if r.size += len(l.raw); r.size > r.lines.limit {
		return nil, errUnclosedQuote
	}
	return l.raw, nil
}

// swallowedRows reports whether the row at hand is more likely several rows of that width between two stray quotes.
// A writer that quotes every cell leaves none stray.
func (r *rowReader) swallowedRows(width int) bool {
	if len(r.taken) < 2 || width < 2 || !r.bare {
		return false
	}
	cells := func(l line) int { return bytes.Count(l.raw, []byte{r.separator}) + 1 }
	var full, others int
	for _, l := range r.taken[1:] {
		if cells(l) == width {
			full++
		} else if !l.blank() {
			others++
		}
	}
	return cells(r.taken[0]) >= width && full > 0 && full >= others
}

func (r *rowReader) lastLine() int { return r.taken[len(r.taken)-1].number }
