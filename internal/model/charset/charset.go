// Package charset turns the bytes of users' files into UTF-8.
package charset

import (
	"bytes"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
	"golang.org/x/text/transform"
)

// Encoding is how a file's text is stored. The zero value is UTF-8.
type Encoding struct {
	// Name is the usual one, whichever alias was given.
	Name    string
	decoder func() transform.Transformer
}

// Named finds an encoding by any name that web browsers know, or as utf-32le or utf-32be.
func Named(name string) (Encoding, error) {
	name = strings.ToLower(name)
	if order, ok := map[string]utf32.Endianness{"utf-32": utf32.LittleEndian, "utf-32le": utf32.LittleEndian, "utf-32be": utf32.BigEndian}[name]; ok {
		return Encoding{name, func() transform.Transformer { return utf32.UTF32(order, utf32.UseBOM).NewDecoder() }}, nil
	}
	found, err := htmlindex.Get(name)
	if err != nil || found == encoding.Replacement {
		return Encoding{}, fmt.Errorf("there is no encoding named %q; write one such as utf-8, windows-1251, iso-8859-2, shift_jis or utf-16le", name)
	}
	name, _ = htmlindex.Name(found) // Whatever Get finds has a name.
	if found == unicode.UTF8 {
		return Encoding{Name: name}, nil
	}
	return Encoding{name, func() transform.Transformer { return unicode.BOMOverride(strict{found.NewDecoder()}) }}, nil
}

// strict gives bytes that are not UTF-8 where a decoder gives the replacement character, so that the row is rejected with its
// place, and two keys with different faults do not become one.
type strict struct{ transform.Transformer }

func (s strict) Transform(dst, src []byte, atEOF bool) (nDst, nSrc int, err error) {
	nDst, nSrc, err = s.Transformer.Transform(dst, src, atEOF)
	copy(dst, bytes.ReplaceAll(dst[:nDst], []byte("\uFFFD"), []byte("\xff\xff\xff")))
	return nDst, nSrc, err
}

// Reader gives the text as UTF-8. A byte-order mark of UTF-8 or UTF-16 decides the encoding, and is dropped. Bytes that
// should be UTF-8 and are not stay as they are, so that the caller can name their place.
func (e Encoding) Reader(r io.Reader) io.Reader {
	if e.decoder == nil {
		return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
	}
	return transform.NewReader(r, e.decoder())
}
