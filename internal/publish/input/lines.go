package input

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"slices"
)

// line is a line of a file, in memory of its own.
type line struct {
	number int
	// raw includes the line break. That of an overlong line is only its start.
	raw      []byte
	overlong bool
}

func (l line) text() []byte {
	return bytes.TrimRight(l.raw, "\r\n")
}

func (l line) blank() bool { return !l.overlong && len(bytes.TrimSpace(l.raw)) == 0 }

// lineReader never holds much more than limit bytes of a line, however long it is.
type lineReader struct {
	text  *bufio.Reader
	limit int
	// ending is LF, or CR in a file whose lines end in that alone.
	ending byte
	number int
	// returned holds the lines given back to be read again, the next one last.
	returned []line
}

func (r *lineReader) next() (line, error) {
	if n := len(r.returned); n > 0 {
		l := r.returned[n-1]
		r.returned = r.returned[:n-1]
		return l, nil
	}
	r.number++
	l := line{number: r.number}
	for {
		chunk, err := r.text.ReadSlice(r.ending)
		if len(l.raw) <= r.limit+len("\r") {
			l.raw = append(l.raw, chunk...)
		} else {
			l.overlong = true
		}
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
		case err == nil, errors.Is(err, io.EOF) && len(l.raw) > 0:
			l.overlong = l.overlong || len(l.text()) > r.limit
			return l, nil
		default:
			return line{}, err
		}
	}
}

func (r *lineReader) nextFilled() (line, error) {
	for {
		if l, err := r.next(); err != nil || !l.blank() {
			return l, err
		}
	}
}

func (r *lineReader) giveBack(lines []line) {
	for _, l := range slices.Backward(lines) {
		r.returned = append(r.returned, l)
	}
}
