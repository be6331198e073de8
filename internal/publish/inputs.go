package publish

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/pgjoin/pgjoin/internal/publish/input"
)

// IsPipe reports whether an INPUT argument can be read only once.
func IsPipe(arg string) bool { return input.IsPipe(arg) }

// Inputs are INPUT arguments, read in order.
type Inputs struct {
	args   []string
	opts   input.Options
	reader *input.Reader
	// fingerprints has one for each argument, which is empty if its messages are not to be marked.
	fingerprints []string
}

// Open finds missing files and wrong headings before any server is needed. It leaves pipes for later, since the server
// decides how long a row may be, and they can be read only once. The caller closes the result.
func Open(ctx context.Context, args []string, opts input.Options) (*Inputs, error) {
	opts.LeavePipes = true
	reader, err := input.Open(ctx, args, opts)
	if err != nil {
		return nil, err
	}
	return &Inputs{args: args, opts: opts, reader: reader, fingerprints: make([]string, len(args))}, nil
}

// Close closes the files, but not standard input.
func (in *Inputs) Close() { in.reader.Close() }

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
		if in.reader.MarkOverrides(i) {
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
