package publish

import (
	"context"

	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/internal/publish/records"
)

// Inputs are files of events, read in order. Definition may be nil.
type Inputs struct {
	Reader
	Definition *definition.File
}

// Reader is an *input.Reader that was opened with LeavePipes, since the server decides how long a row may be. It is an interface so
// that a program that publishes only its own values does not link the readers of files.
type Reader interface {
	Limit(ctx context.Context, maxBytes int) error
	Next() (records.Record, error)
	Bytes() (read, total int64)
	Fingerprints(ctx context.Context) ([]string, error)
	Close()
}
