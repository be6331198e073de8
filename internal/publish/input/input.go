// Package input streams the files named on a command line as records, in bounded memory.
package input

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/pgjoin/pgjoin/internal/model/charset"
	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/internal/publish/records"
)

// Options say how inputs are read.
type Options struct {
	// Definition, if not nil, is checked against the event names and the headings.
	Definition *definition.File
	Stdin      io.Reader
	// MaxBytes bounds a record's body. It defaults to records.DefaultMaxBytes.
	MaxBytes int
	// LeavePipes has Open leave the pipes to Reader.Limit, which must then be called before anything is read.
	LeavePipes bool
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

// recordReader is one file format. It returns io.EOF at the end, and leaves Place.File, Input and Number to its caller.
type recordReader interface {
	next() (records.Record, error)
}

// Reader yields the records of several inputs, in the order given.
type Reader struct {
	args []string
	opts Options
	// files has one for each argument, which is nil until it is opened.
	files []*file
	// The last record came from files[current], and had this number.
	current int
	number  uint64
}

// Open opens every input and checks its format, headings and spellings, so that a mistake in the last one is found before
// anything is published. An argument is FILE or EVENT=FILE, and the file "-" is standard input, which is read
// until ctx ends.
func Open(ctx context.Context, args []string, opts Options) (*Reader, error) {
	isStdin := func(arg string) bool { _, path := Split(arg); return path == "-" }
	if i := slices.IndexFunc(args, isStdin); i >= 0 && slices.ContainsFunc(args[i+1:], isStdin) {
		return nil, errors.New("standard input is given twice, but can be read only once")
	}
	opts.MaxBytes = cmp.Or(opts.MaxBytes, records.DefaultMaxBytes)
	// A real definition has events, so an empty one can stand for none.
	opts.Definition = cmp.Or(opts.Definition, &definition.File{})
	r := &Reader{args: args, opts: opts, files: make([]*file, len(args))}
	for i, arg := range args {
		if opts.LeavePipes && IsPipe(arg) {
			continue
		}
		if err := r.open(ctx, i, opts); err != nil {
			r.Close()
			return nil, err
		}
	}
	return r, nil
}

// Limit opens the pipes that were left, and the files again if a body may have another size than Open assumed.
func (r *Reader) Limit(ctx context.Context, maxBytes int) error {
	for i, f := range r.files {
		opts := r.opts
		if opts.MaxBytes = maxBytes; f != nil {
			if maxBytes == r.opts.MaxBytes {
				continue
			}
			f.close()
			opts.Warn = nil // It has been told.
		}
		if err := r.open(ctx, i, opts); err != nil {
			return err
		}
	}
	return nil
}

func (r *Reader) open(ctx context.Context, i int, opts Options) error {
	if !slices.Contains([]string{"", ".", ","}, opts.DecimalMark) {
		return fmt.Errorf(`--decimal-mark is %q; write "." or ","`, opts.DecimalMark)
	}
	f, err := parseArgument(r.args[i], opts.Definition)
	if err != nil {
		return err
	}
	f.encoding, r.files[i] = opts.Encoding, f
	if err := f.open(ctx, opts.Stdin); err != nil {
		return err
	}
	if f.records, err = newRecordReader(f, opts); err != nil {
		return fmt.Errorf("%s: %w", f.name(), err)
	}
	return nil
}

// Next returns the next record, or io.EOF after the last. A row that cannot be read is a record too, with
// the header decode.ErrorHeader; an error means that the file itself could not be read.
func (r *Reader) Next() (records.Record, error) {
	for ; r.current < len(r.files); r.current, r.number = r.current+1, 0 {
		f := r.files[r.current]
		record, err := f.records.next()
		if errors.Is(err, io.EOF) {
			continue
		}
		if err != nil {
			return records.Record{}, fmt.Errorf("%s: %w", f.name(), err)
		}
		r.number++
		record.Place.File, record.Input, record.Number = f.name(), r.current, r.number
		return record, nil
	}
	return records.Record{}, io.EOF
}

// Bytes says how much has been read, and how much there is. The total is 0 if a pipe hides it.
func (r *Reader) Bytes() (read, total int64) {
	for _, f := range r.files {
		read, total = read+f.read, total+f.size
	}
	if slices.ContainsFunc(r.args, IsPipe) {
		return read, 0
	}
	return read, total
}

// markOverrides reports whether Options.DecimalMark has a column of the i-th input read otherwise than its own values would.
func (r *Reader) markOverrides(i int) bool {
	table, ok := r.files[i].records.(*tableRecords)
	return ok && table.markOverrides()
}

// Close closes the files, but not standard input.
func (r *Reader) Close() {
	for _, f := range r.files {
		if f != nil {
			f.close()
		}
	}
}
