package input

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
)

// Fingerprints identifies each file by its bytes and how they are read, but not its name, which differs between machines.
// A pipe's is empty.
func (r *Reader) Fingerprints(ctx context.Context) ([]string, error) {
	sums, copies := make([]string, len(r.args)), map[string]int{}
	for i, arg := range r.args {
		if IsPipe(arg) {
			continue
		}
		_, path := Split(arg)
		reading := strings.TrimSuffix(arg, path)
		// A mark that changes nothing in this file must not have it sent twice.
		if r.markOverrides(i) {
			reading += r.opts.DecimalMark
		}
		// In another encoding, the same bytes are other text. These two are what is taken without the flag.
		if name := r.opts.Encoding.Name; name != "utf-8" && name != "windows-1252" {
			reading += name
		}
		sum, err := fingerprint(ctx, reading, path)
		if err != nil {
			return nil, err
		}
		// Equal files in one command are all sent, as equal rows are.
		if copies[sum]++; copies[sum] > 1 {
			sum = fmt.Sprintf("%s-%d", sum, copies[sum])
		}
		sums[i] = sum
	}
	return sums, nil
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
