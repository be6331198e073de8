package publish

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/pgjoin/pgjoin/internal/publish/input"
)

// IsPipe reports whether an INPUT argument can be read only once.
func IsPipe(arg string) bool {
	_, path := input.Split(arg)
	info, err := os.Stat(path)
	return path == "-" || err == nil && !info.Mode().IsRegular() && !info.IsDir()
}

// Inputs are INPUT arguments, read in order. The records of each are numbered.
type Inputs struct {
	args    []string
	opts    input.Options
	readers []*input.Reader
	// fingerprints has one for each argument, which is empty if its messages are not to be marked.
	fingerprints []string
	// The last record came from args[current], and had this number.
	current int
	number  uint64
}

// Open finds missing files and wrong headings before any server is needed. It leaves pipes for later, since the server
// decides how long a row may be, and they can be read only once. The caller closes the result.
func Open(ctx context.Context, args []string, opts input.Options) (*Inputs, error) {
	isStdin := func(arg string) bool { _, path := input.Split(arg); return path == "-" }
	if i := slices.IndexFunc(args, isStdin); i >= 0 && slices.ContainsFunc(args[i+1:], isStdin) {
		return nil, errors.New("standard input is given twice, but can be read only once")
	}
	opts.MaxBytes = defaultMaxPayload
	in := &Inputs{args: args, opts: opts, readers: make([]*input.Reader, len(args)), fingerprints: make([]string, len(args))}
	for i, arg := range args {
		if IsPipe(arg) {
			continue
		}
		var err error
		if in.readers[i], err = input.Open(ctx, []string{arg}, opts); err != nil {
			in.Close()
			return nil, err
		}
	}
	return in, nil
}

// limit opens the pipes, and the files again if a message may have another size than Open assumed.
func (in *Inputs) limit(ctx context.Context, maxBytes int) (err error) {
	for i, reader := range in.readers {
		opts := in.opts
		if opts.MaxBytes = maxBytes; reader != nil {
			if maxBytes == in.opts.MaxBytes {
				continue
			}
			reader.Close()
			opts.Warn = nil // It has been told.
		}
		if in.readers[i], err = input.Open(ctx, in.args[i:i+1], opts); err != nil {
			return err
		}
	}
	return nil
}

func (in *Inputs) next() (input.Record, error) {
	for ; in.current < len(in.readers); in.current, in.number = in.current+1, 0 {
		if record, err := in.readers[in.current].Next(); !errors.Is(err, io.EOF) {
			in.number++
			return record, err
		}
	}
	return input.Record{}, io.EOF
}

func (in *Inputs) bytes() (read, total int64) {
	for _, reader := range in.readers {
		r, t := reader.Bytes()
		read, total = read+r, total+t
	}
	if slices.ContainsFunc(in.args, IsPipe) {
		return read, 0
	}
	return read, total
}

// Close closes the files, but not standard input.
func (in *Inputs) Close() {
	for _, reader := range in.readers {
		if reader != nil {
			reader.Close()
		}
	}
}

// identify fingerprints each file by its bytes and how they are read, but not its name, which differs between machines.
func (in *Inputs) identify(ctx context.Context) error {
	copies := map[string]int{}
	for i, arg := range in.args {
		if IsPipe(arg) {
			continue
		}
		_, path := input.Split(arg)
		reading := strings.TrimSuffix(arg, path)
		// A mark that changes nothing in this file must not have it sent twice.
		if in.readers[i].MarkOverrides() {
			reading += in.opts.DecimalMark
		}
		// In another encoding, the same bytes are other text. These two are what is taken without the flag.
		if name := in.opts.Encoding.Name; name != "utf-8" && name != "windows-1252" {
			reading += name
		}
		sum, err := fingerprint(ctx, reading, path)
		if err != nil {
			return err
		}
		// Equal files in one command are all sent, as equal rows are.
		if copies[sum]++; copies[sum] > 1 {
			sum = fmt.Sprintf("%s-%d", sum, copies[sum])
		}
		in.fingerprints[i] = sum
	}
	return nil
}

func fingerprint(ctx context.Context, reading, path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	hash := sha256.New()
	hash.Write([]byte(reading + "\n"))
	for err == nil {
		if err = ctx.Err(); err == nil {
			_, err = io.CopyN(hash, file, 16<<20)
		}
	}
	if !errors.Is(err, io.EOF) {
		return "", err
	}
	return hex.EncodeToString(hash.Sum(nil)[:12]), nil
}
