package publish

import (
	"context"
	"errors"
	"io"
)

// Inspect makes and decodes the messages that Publish would send, without a server. Its summary counts them as Sent.
func (in *Inputs) Inspect(ctx context.Context, opts Options) (Summary, error) {
	p, err := in.publisher(ctx, nil, opts)
	if err != nil {
		return Summary{}, err
	}
	for err == nil {
		var r routed
		if r, err = p.next(ctx); err == nil {
			p.progress.Sent++
			p.taken(r)
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return p.finish(err)
}
