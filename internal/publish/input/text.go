package input

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"unicode/utf8"
)

const (
	byteOrderMark = "\xef\xbb\xbf"
	bufferBytes   = 64 << 10
)

// peek returns fewer than n bytes only at the end of the input or of the buffer.
func peek(r *bufio.Reader, n int) ([]byte, error) {
	start, err := r.Peek(n)
	if errors.Is(err, io.EOF) || errors.Is(err, bufio.ErrBufferFull) {
		err = nil
	}
	return start, err
}

// text gives the content of a pass as UTF-8.
func (f *file) text(content io.Reader) *bufio.Reader {
	return bufio.NewReaderSize(f.encoding.Reader(content), bufferBytes)
}

// isWindows1252 reports whether text has bytes beyond ASCII and none of them form UTF-8. If some do, the file is
// damaged UTF-8, and only the damaged values are rejected.
func isWindows1252(text *bufio.Reader) (found bool, err error) {
	for {
		chunk, err := peek(text, bufferBytes)
		if err != nil || len(chunk) == 0 {
			return found, err
		}
		end, i := len(chunk), 0
		if end == bufferBytes {
			end -= utf8.UTFMax
		}
		for ; i < end; i++ {
			if chunk[i] < utf8.RuneSelf {
				continue
			}
			if _, size := utf8.DecodeRune(chunk[i:]); size > 1 {
				return false, nil
			}
			found = true
		}
		if _, err := text.Discard(i); err != nil {
			return false, err
		}
	}
}

// firstLine returns the first line that is not blank, trimmed, and the byte that ends it. It waits for no more
// than that line, so a slow pipe is not held up, and its answer does not depend on how the bytes arrive.
func firstLine(text *bufio.Reader) (first []byte, ending byte, err error) {
	for n := 1; ; {
		seen, err := peek(text, max(n, text.Buffered()))
		if err != nil {
			return nil, 0, err
		}
		first, ending = bytes.TrimLeft(seen, " \t\r\n"), '\n'
		if i := bytes.IndexAny(first, "\r\n"); i >= 0 {
			after := bytes.TrimLeft(first[i:], "\r")
			if len(after) > 0 && after[0] != '\n' {
				ending = '\r'
			}
			if first = first[:i]; len(after) > 0 {
				n = len(seen) + 1
			}
		}
		if len(seen) < n {
			return bytes.Clone(bytes.TrimSpace(first)), ending, nil
		}
		n = len(seen) + 1
	}
}
