// Package input streams the files named on a command line as records, in bounded memory.
package input

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/pgjoin/pgjoin/internal/model/charset"
	"github.com/pgjoin/pgjoin/internal/model/definition"
)

const defaultMaxBytes = 1 << 20

// Options say how inputs are read.
type Options struct {
	// Definition, if not nil, is checked against the event names and the headings.
	Definition *definition.File
	Stdin      io.Reader
	// MaxBytes bounds a record's body. The default is NATS's, 1 MiB.
	MaxBytes int
	// DecimalMark is "." or ",". If it is empty, each column's values decide.
	DecimalMark string
	// Encoding is that of text files without a byte-order mark.
	Encoding charset.Encoding
	// Warn, if not nil, is told of each guess.
	Warn func(string)
}

func (o Options) warn(text string) {
	if o.Warn != nil {
		o.Warn(text)
	}
}

// recordReader is one file format. It returns io.EOF at the end, and leaves Place.File to its caller.
type recordReader interface {
	next() (Record, error)
}

// Reader yields the records of several inputs, in the order given.
type Reader struct {
	files   []*file
	current int
}

// Open opens every input and checks its format, headings and spellings, so that a mistake in the last one is found before
// anything is published. An argument is FILE or EVENT=FILE, and the file "-" is standard input, which is read
// until ctx ends.
func Open(ctx context.Context, args []string, opts Options) (*Reader, error) {
	if opts.MaxBytes <= 0 {
		opts.MaxBytes = defaultMaxBytes
	}
	if !slices.Contains([]string{"", ".", ","}, opts.DecimalMark) {
		return nil, fmt.Errorf(`--decimal-mark is %q; write "." or ","`, opts.DecimalMark)
	}
	r := &Reader{}
	for _, arg := range args {
		if err := r.add(ctx, arg, opts); err != nil {
			r.Close()
			return nil, err
		}
	}
	return r, nil
}

func (r *Reader) add(ctx context.Context, arg string, opts Options) error {
	f, err := parseArgument(arg, opts.Definition)
	if err != nil {
		return err
	}
	if f.isStdin() && slices.ContainsFunc(r.files, (*file).isStdin) {
		return errors.New("standard input is given twice, but can be read only once")
	}
	f.encoding = opts.Encoding
	if err := f.open(ctx, opts.Stdin); err != nil {
		return err
	}
	r.files = append(r.files, f)
	if f.records, err = newRecordReader(f, opts); err != nil {
		return fmt.Errorf("%s: %w", f.name(), err)
	}
	return nil
}

// Next returns the next record, or io.EOF after the last. A row that cannot be read is a record too, with
// the header decode.ErrorHeader; an error means that the file itself could not be read.
func (r *Reader) Next() (Record, error) {
	for ; r.current < len(r.files); r.current++ {
		f := r.files[r.current]
		record, err := f.records.next()
		if errors.Is(err, io.EOF) {
			continue
		}
		if err != nil {
			return Record{}, fmt.Errorf("%s: %w", f.name(), err)
		}
		record.Place.File = f.name()
		return record, nil
	}
	return Record{}, io.EOF
}

// Bytes says how much has been read, and how much there is. The total is 0 if an input's size is unknown.
func (r *Reader) Bytes() (read, total int64) {
	known := true
	for _, f := range r.files {
		read += f.read
		total += f.size
		known = known && f.stored != nil
	}
	if !known {
		return read, 0
	}
	return read, total
}

// MarkOverrides reports whether Options.DecimalMark has a column read otherwise than its own values would.
func (r *Reader) MarkOverrides() bool {
	return slices.ContainsFunc(r.files, func(f *file) bool {
		table, ok := f.records.(*tableRecords)
		return ok && table.markOverrides()
	})
}

// Close closes the files, but not standard input.
func (r *Reader) Close() {
	for _, f := range r.files {
		f.close()
	}
}
