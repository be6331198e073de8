// Package records holds what passes from the readers of files to the publisher, so that neither needs the other.
package records

import (
	"bytes"
	"fmt"

	"github.com/pgjoin/pgjoin/internal/model/decode"
)

// DefaultMaxBytes is what a NATS server takes unless it is set otherwise.
const DefaultMaxBytes = 1 << 20

// excerptBytes is how much of an oversized row is kept for its dead letter.
const excerptBytes = 4096

// Place is where a record starts.
type Place struct {
	File string
	// Line counts from 1. In Parquet it is the row.
	Line int
}

func (p Place) String() string { return fmt.Sprintf("%s:%d", p.File, p.Line) }

// Record is a line or a row, ready to be a message. Its Body and Header are its own.
type Record struct {
	Place Place
	// Input is the index of its argument, and Number counts that argument's records from 1.
	Input  int
	Number uint64
	// Event is the name that the argument or the row gives, declared or not. It is empty if neither gives one.
	Event  string
	Body   []byte
	Header map[string][]string
}

// Shortened returns what stands for a record that does not fit a message of limit bytes: its start, and the cause.
func (r Record) Shortened(limit int) Record {
	r.Body = bytes.Clone(r.Body[:min(len(r.Body), excerptBytes, limit/4)])
	if _, unreadable := r.Header[decode.ErrorHeader]; unreadable {
		return r
	}
	return r.Failed(fmt.Sprintf("the row does not fit a NATS message of %d bytes, so only its start was sent", limit))
}

// Failed returns the record marked as unreadable.
func (r Record) Failed(cause string) Record {
	r.Header = map[string][]string{decode.ErrorHeader: {cause}}
	return r
}
